"""The main path: `plan`, `score`, `reduce` and `audit`, each as its stages in order."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from typing import Any

from judge_ray.config import Config
from judge_ray.config.compose import stored_config
from judge_ray.data import Need
from judge_ray.engines import Model
from judge_ray.errors import InputError, JudgeRayError, RunError
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.questions import Question, Reads, questions, reads
from judge_ray.runs.folder import Folder
from judge_ray.runs.run import AUDIT, SCORED, UNFINISHED, Run, save_config, versions, writing
from judge_ray.scoring import cluster, stage
from judge_ray.scoring.ingest import Input, ingest
from judge_ray.scoring.job import Job, make_job
from judge_ray.scoring.stage import missing_work

Source = Any
"""A table in memory that stands in for `data.path`, or None."""


def audit(config: Config, source: Source = None) -> Run:
    from judge_ray.commands.reduce import check_settings, reduce_run

    check_settings(config)
    with scored(config, questions(config.task), source) as (run, _):
        if run.record["items_failed"] < run.record["items"]:
            reduce_run(run, run, config)
    return run


def score(config: Config, source: Source = None) -> Run:
    with scored(config, questions(config.task), source) as (run, _):
        return run


def plan(config: Config, source: Source = None) -> Run:
    from judge_ray.scoring.plan import describe_plan, make_plan

    asked = questions(config.task)
    job = make_job(config, asked, gpus=0)
    with writing(config.output or "", None) as run:
        run.summary = describe_plan(make_plan(job, input_for(config, reads(asked), source), run.folder), job)
    return run


def reduce(config: Config, source: Source = None) -> Run:
    from judge_ray.commands.reduce import check_settings, reduce_foreign, reduce_run

    check_settings(config)
    if config.reduces_a_table:
        return reduce_foreign(config, source)
    Run.open(config.audit or config.output or "")
    with writing(config.output or "", AUDIT) as run:
        scored_run = Run.open(config.audit) if config.audit else run
        _require_scored(scored_run)
        needed = reads(questions(stored_config(scored_run.folder).task))
        fresh = None
        if config.data.path or source is not None:
            # The run's own items decide which rows count; the file only brings their labels, groups and columns.
            whole = replace(config.data, limit=None, sample=None)
            fresh = input_for(replace(config, data=whole, task=replace(config.task, extras=[])), needed, source).items()
        reduce_run(scored_run, run, config, fresh)
    return run


def scored(config: Config, asked: Sequence[Question], source: Source) -> AbstractContextManager[tuple[Run, Job]]:
    items = input_for(config, reads(asked), source)
    return scoring(config, items, lambda: make_job(config, asked, cluster.gpus_per_actor(config)), AUDIT)


def input_for(config: Config, needed: Reads, source: Source) -> Input:
    task = config.task
    columns = tuple(dict.fromkeys([*needed.columns, *config.report.by]))  # Only those in `needed` shape the keys.
    need = Need(task.kind, tuple(task.criteria), needed.required, needed.optional, columns)
    probes = [extra for extra in task.extras if extra in PROBES]
    return Input(config.data, need, needed, config.seed, source, probes)


@contextmanager
def scoring(
    config: Config,
    given: Input,
    make_job: Callable[[], Job],
    purpose: str,
    then: Callable[[Folder, Folder], None] | None = None,
) -> Iterator[tuple[Run, Job]]:
    began = time.monotonic()
    with writing(config.output or "", purpose) as run:
        out, logs, cache = run.folder / UNFINISHED, run.folder / "logs", cache_of(config, run.folder)
        if run.folder.has(UNFINISHED):
            out.filesystem.delete_dir(out.path)
        ingested, job = ingest(given, out, logs, config.cluster), make_job()
        save_config(out, config)
        run.note(status=UNFINISHED, unfinished={"models": {role: asdict(model) for role, model in job.models.items()}})
        scored = stage.score(job, out, cache, logs, config)
        if then:
            then(out, cache)
        run.forget_results()
        for name in out.names():
            if name == "logprobs":
                (run.folder / name).clear()
                (run.folder / name).write_text(".keep", "")
                for part in (out / name).names():
                    (out / name).move(part, run.folder / name)
            else:
                out.move(name, run.folder)
        out.filesystem.delete_dir(out.path)
        del run.record["unfinished"]
        run.note(
            status=SCORED,
            **asdict(ingested),
            **asdict(scored),
            seconds=round(time.monotonic() - began, 2),
            models={role: {"name": m.name, "revision": m.revision, "dtype": m.dtype} for role, m in job.models.items()},
            provenance=asdict(job.provenance),
            versions=versions(),
        )
        run.problems += too_many_failures(run, config.max_failed)
        run.summary = _summary(run)
        yield run, job


def cache_of(config: Config, folder: Folder) -> Folder:
    return Folder.at(config.cache) if config.cache else folder / "cache"


def too_many_failures(run: Run, max_failed: float) -> list[JudgeRayError]:
    """Failed items are rarely a random sample, so the figures for the rest may mislead."""
    failed, items = run.record["items_failed"], run.record["items"]
    if failed <= max_failed * items and failed < items:
        return []
    first = run.folder.read_table("errors.parquet").slice(0, 1).to_pylist()[0]
    return [
        RunError(
            f"{failed:,} of {items:,} items failed, and max_failed allows {max_failed:.1%}. For {first['id']!r}, "
            f"{first['reason']}. All are listed in {run.folder}/errors.parquet; the other items' results are kept."
        )
    ]


def _summary(run: Run) -> str:
    record = run.record
    tokens = ", ".join(f"{role} {count:,}" for role, count in record["tokens_computed"].items())
    return (
        f"{record['items']:,} items, {record['items_failed']:,} failed. "
        f"Prompts: {record['prompts_computed']:,} computed, {record['prompts_reused']:,} reused. Tokens: {tokens}.\n"
        f"Fields that the judge read: {', '.join(record['fields']) or 'none'}."
    )


def _require_scored(run: Run) -> None:
    if "status" not in run.record or ("provenance" not in run.record and run.record["status"] != UNFINISHED):
        raise InputError(f"{run.folder} has no log-probabilities of its own. Run `judge-ray score` or `audit` first.")
    if run.record["status"] != UNFINISHED:
        return
    waiting, detail = run.folder / UNFINISHED, ""
    if waiting.has("items.parquet") and "unfinished" in run.record:
        config = stored_config(waiting)
        models = {role: Model(**model) for role, model in run.record["unfinished"]["models"].items()}
        job = Job.of(config, questions(config.task), models)
        backlog = missing_work(job, waiting, cache_of(config, run.folder))
        kinds = ", ".join(f"{name}: {count:,}" for name, count in backlog.prompts.items())
        detail = f" {backlog.items:,} items lack {backlog.prompts.total():,} prompts" + (
            f" ({kinds})." if kinds else "."
        )
    raise RunError(
        f"The run in {run.folder} is unfinished.{detail} Run its `audit` or `score` command again to resume."
    )
