"""The scoring stage's main path: compute what the cache lacks, and write `logprobs/` and `errors.parquet`."""

from dataclasses import dataclass
from functools import partial

from judge_ray.config import Config
from judge_ray.errors import AllFailed, RunError
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import LOGPROBS
from judge_ray.scoring.backlog import Backlog, look_up_keys
from judge_ray.scoring.job import Job
from judge_ray.scoring.partitions import SMALL_RUN, stored_partitions
from judge_ray.scoring.store import Store
from judge_ray.scoring.tally import Tally
from judge_ray.scoring.view import join_errors, publish_if_done
from judge_ray.scoring.workers import workers


@dataclass(frozen=True)
class Scored:
    items_failed: int
    prompts_computed: int
    prompts_reused: int
    tokens_computed: dict[str, int]
    items_by_actor: dict[str, int]


def score(job: Job, out: Folder, cache: Folder, logs: Folder, config: Config) -> Scored:
    """Scores the items that `ingest` put in `out`."""
    store, partitions = Store(cache, job.model_keys.values()), stored_partitions(out)
    with workers(len(partitions) > SMALL_RUN, [out, store.folder], logs, config.cluster) as pool:
        backlog = Backlog.total(pool.map(partial(publish_if_done, job, store, out), partitions))
    work = _compute(job, backlog, config, out, logs, store) if backlog.pieces else Tally()
    if len((out / LOGPROBS).names()) < len(partitions):
        raise RunError(f"Finished work went missing from {cache} during the run. The same command resumes.")
    tokens = {role: work.tokens[role] for role in job.models}
    return Scored(join_errors(out), work.prompts, backlog.reused, tokens, dict(work.by_actor))


def missing_work(job: Job, out: Folder, cache: Folder) -> Backlog:
    """What `score` has yet to compute. Reads keys alone, in this process, and writes nothing."""
    store = Store(cache, job.model_keys.values())
    return Backlog.total(Backlog.of(each, look_up_keys(job, store, each)) for each in stored_partitions(out))


def _compute(job: Job, backlog: Backlog, config: Config, out: Folder, logs: Folder, store: Store) -> Tally:
    if stop := backlog.finished.hopeless(len(backlog.documents), config.max_failed):
        raise AllFailed(f"{stop} They failed in an earlier run; retry_failed=true tries them again.")
    from judge_ray.scoring.pipeline import run_pool

    return run_pool(job, backlog, config, logs, out, store)
