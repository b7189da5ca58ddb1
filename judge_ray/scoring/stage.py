"""The scoring stage's main path: compute what the cache lacks, and write `logprobs/` and `errors.parquet`."""

from dataclasses import dataclass

from judge_ray.config import Config
from judge_ray.errors import AllFailed
from judge_ray.runs.folder import Folder
from judge_ray.scoring import cluster
from judge_ray.scoring.backlog import Backlog, find_backlog, walk
from judge_ray.scoring.job import Job
from judge_ray.scoring.store import Store
from judge_ray.scoring.tally import Tally
from judge_ray.scoring.view import ERRORS, logprob_rows


@dataclass(frozen=True)
class Scored:
    items_failed: int
    prompts_computed: int
    prompts_reused: int
    tokens_computed: dict[str, int]
    items_by_actor: dict[str, int]


def score(job: Job, out: Folder, cache: Folder, logs: Folder, config: Config) -> Scored:
    """Scores the items that `ingest` put in `out`."""
    store = Store(cache)
    backlog = find_backlog(job, out, store)
    work = _compute(job, backlog, config, out, logs, store) if backlog.pieces else Tally()
    tokens = {role: work.tokens[role] for role in job.models}
    return Scored(_publish(job, out, store), work.prompts, backlog.reused, tokens, dict(work.by_actor))


def missing_work(job: Job, out: Folder, cache: Folder) -> Backlog:
    """What `score` has yet to compute."""
    return find_backlog(job, out, Store(cache))


def _compute(job: Job, backlog: Backlog, config: Config, out: Folder, logs: Folder, store: Store) -> Tally:
    if stop := backlog.finished.hopeless(backlog.documents, config.max_failed):
        raise AllFailed(f"{stop} They failed in an earlier run; retry_failed=true tries them again.")
    from judge_ray.scoring.pipeline import run_pool

    return run_pool(job, backlog, config, logs, out, store)


def _publish(job: Job, out: Folder, store: Store) -> int:
    failed = 0
    with out.table_writer("errors.parquet", ERRORS) as errors:
        for number, (_, lookup) in enumerate(walk(job, out, store)):
            if lookup.missing.any():
                raise cluster.not_shared(store.folder)
            (out / "logprobs").write_table(f"part-{number:05}.parquet", logprob_rows(lookup))
            errors.write_table(lookup.errors())
            failed += int(lookup.failed.sum())
    return failed
