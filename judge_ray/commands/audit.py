"""The main path: `plan`, `score`, `reduce` and `audit`, each as its stages in order."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from judge_ray.config import Config
from judge_ray.config.compose import stored_config
from judge_ray.data import Need, read_items
from judge_ray.data.spill import sorted_by
from judge_ray.engines import Model
from judge_ray.errors import InputError, RunError
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.questions import Question, Reads, questions, reads
from judge_ray.runs.run import AUDIT, UNFINISHED, Run, writing
from judge_ray.scoring import cluster
from judge_ray.scoring.backlog import find_backlog
from judge_ray.scoring.items import keyed
from judge_ray.scoring.job import Job, make_job
from judge_ray.scoring.stage import scoring, store_of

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
    with sorted_by("order", items_for(config, reads(asked), source)) as (count, ordered):
        job = make_job(config, asked, gpus=0)
        with writing(config.output or "", None) as run:
            run.summary = describe_plan(make_plan(job, count, ordered, run.folder), job)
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
            fresh = items_for(replace(config, data=whole, task=replace(config.task, extras=[])), needed, source)
        reduce_run(scored_run, run, config, fresh)
    return run


def scored(config: Config, asked: Sequence[Question], source: Source) -> AbstractContextManager[tuple[Run, Job]]:
    items = items_for(config, reads(asked), source)
    return scoring(config, items, lambda: make_job(config, asked, cluster.gpus_per_actor(config)), AUDIT)


def items_for(config: Config, needed: Reads, source: Source) -> Iterator[pa.Table]:
    task = config.task
    columns = tuple(dict.fromkeys([*needed.columns, *config.report.by]))  # Only those in `needed` shape the keys.
    need = Need(task.kind, tuple(task.criteria), needed.required, needed.optional, columns)
    probes = [extra for extra in task.extras if extra in PROBES]
    return keyed(read_items(config.data, need, config.seed, source), needed, probes, config.seed)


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
        backlog = find_backlog(job, waiting, store_of(config, run.folder))
        kinds = ", ".join(f"{name}: {count:,}" for name, count in backlog.prompts.items())
        detail = f" {backlog.items:,} items lack {backlog.prompts.total():,} prompts" + (
            f" ({kinds})." if kinds else "."
        )
    raise RunError(
        f"The run in {run.folder} is unfinished.{detail} Run its `audit` or `score` command again to resume."
    )
