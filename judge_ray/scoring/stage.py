"""The scoring stage's main path: order the items, compute what the cache lacks, and publish `logprobs/`."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

import pyarrow as pa

from judge_ray.config import Config
from judge_ray.data.spill import sorted_by
from judge_ray.errors import JudgeRayError, RunError
from judge_ray.prompts.questions import TEXT_FIELDS
from judge_ray.runs.folder import Folder
from judge_ray.runs.run import CONFIG, SCORED, UNFINISHED, Run, save_config, versions, writing
from judge_ray.scoring import cluster
from judge_ray.scoring.backlog import Backlog, find_backlog, walk
from judge_ray.scoring.items import ITEMS, write_items
from judge_ray.scoring.job import Job
from judge_ray.scoring.store import Store
from judge_ray.scoring.tally import Tally
from judge_ray.scoring.view import ERRORS, logprob_rows


@contextmanager
def scoring(
    config: Config, items: Iterable[pa.Table], make_job: Callable[[], Job], purpose: str
) -> Iterator[tuple[Run, Job]]:
    """Scores keyed items, and goes on holding the run folder.

    An earlier run's results stay as they are until this one has everything. Its own files wait in `unfinished/`.
    """
    began = time.monotonic()
    with ExitStack() as held:
        with sorted_by("order", items) as (count, ordered):
            job = make_job()
            run = held.enter_context(writing(config.output or "", purpose))
            waiting = run.folder / UNFINISHED
            waiting.sweep_drafts()
            write_items(waiting, count, ordered)
        save_config(waiting, config)
        run.note(status=UNFINISHED, unfinished={"models": {role: asdict(model) for role, model in job.models.items()}})
        store = store_of(config, run.folder)
        backlog = find_backlog(job, waiting, store)
        work = _compute(job, backlog, config, run.folder, store) if backlog.pieces else Tally()
        _publish(job, run, store)
        run.problems += too_many_failures(run, config.max_failed)
        del run.record["unfinished"]
        run.note(
            status=SCORED,
            prompts_computed=work.prompts,
            prompts_reused=backlog.reused,
            tokens_computed={role: work.tokens[role] for role in job.models},
            items_by_actor=dict(work.by_actor),
            seconds=round(time.monotonic() - began, 2),
            models={role: {"name": m.name, "revision": m.revision, "dtype": m.dtype} for role, m in job.models.items()},
            provenance=asdict(job.provenance),
            versions=versions(),
        )
        run.summary = _summary(run)
        yield run, job


def store_of(config: Config, folder: Folder) -> Store:
    return Store(Folder.at(config.cache) if config.cache else folder / "cache")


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


def _compute(job: Job, backlog: Backlog, config: Config, folder: Folder, store: Store) -> Tally:
    if stop := backlog.finished.hopeless(backlog.documents, config.max_failed):
        raise RunError(f"{stop} They failed in an earlier run; retry_failed=true tries them again.")
    from judge_ray.scoring.pipeline import run_pool

    return run_pool(job, backlog, config, folder, folder / UNFINISHED, store)


def _publish(job: Job, run: Run, store: Store) -> None:
    waiting, view = run.folder / UNFINISHED, run.folder / "logprobs"
    run.forget_results()
    view.sweep_drafts()
    view.clear()
    items = failed = 0
    with run.folder.table_writer("errors.parquet", ERRORS) as errors:
        for number, (_, known) in enumerate(walk(job, waiting, store)):
            if known.missing.any():
                raise cluster.not_shared(store.folder)
            view.write_table(f"part-{number:05}.parquet", logprob_rows(known))
            errors.write_table(known.errors())
            items += known.items["probe"].null_count
            failed += int(known.failed.sum())
    with waiting.open_table(ITEMS) as file:
        run.record["fields"] = [name for name in file.schema_arrow.names if name in TEXT_FIELDS]
    waiting.move(ITEMS, run.folder)
    waiting.move(CONFIG, run.folder)
    if waiting.is_local:
        waiting.filesystem.delete_dir(waiting.path)
    run.record.update(items=items, items_failed=failed)


def _summary(run: Run) -> str:
    record = run.record
    tokens = ", ".join(f"{role} {count:,}" for role, count in record["tokens_computed"].items())
    return (
        f"{record['items']:,} items, {record['items_failed']:,} failed. "
        f"Prompts: {record['prompts_computed']:,} computed, {record['prompts_reused']:,} reused. Tokens: {tokens}.\n"
        f"Fields that the judge read: {', '.join(record['fields']) or 'none'}."
    )
