"""The Ray Data pipeline: the backlog as tasks, mapped over a pool of actors."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import ray
from ray.data import ActorPoolStrategy, DataContext
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from judge_ray.arrays import MAIN
from judge_ray.config import Config
from judge_ray.errors import RunError
from judge_ray.runs.folder import Folder
from judge_ray.scoring import cluster
from judge_ray.scoring.actor import Scorer, Task
from judge_ray.scoring.backlog import Backlog, Piece
from judge_ray.scoring.job import Job
from judge_ray.scoring.ledger import Ledger
from judge_ray.scoring.log_capture import logged
from judge_ray.scoring.progress import showing
from judge_ray.scoring.store import Parts, Store
from judge_ray.scoring.tally import Tally

MAX_TASK_ITEMS = 4096
MAX_TASK_PIECES = 64
GROWTH_STEP = 8
"""Actors asked for at a time. The pool asks for more only once most of them have work."""
LARGEST_TASK, SMALLEST_TASK = 4, 48
"""A task is a quarter of a lane's share of what is left, down to a 48th of its whole, so actors end together."""


class CheckedScorer(Scorer):
    """A node that joins during the run must see the run's folders too, and finds out before it loads a model."""

    def __init__(self, check_folders: Callable[[], None], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._check_folders = check_folders

    def read_items(self, task: Task) -> pa.Table:
        self._check_folders()
        return super().read_items(task)


def run_pool(job: Job, backlog: Backlog, config: Config, logs: Folder, items: Folder, store: Store) -> Tally:
    with logged(logs) as (terminal, log), ExitStack() as held:
        cluster.connect(config.cluster)
        pool = cluster.size_pool(config, job.models[MAIN].gpus, partial(print, file=terminal, flush=True))
        check_folders = held.enter_context(cluster.shared([items, store.folder]))
        lanes = 4 if job.served else 2 if pool.gpus else 1  # On a CPU there is nothing to overlap with.
        fewest = job.open_requests / pool.most * backlog.items / backlog.prompts.total()
        parts = store.parts(job.model_keys.values())
        tasks = _tasks(backlog.pieces, parts, min(pool.most, 8 * pool.size) * lanes, fewest)
        pool = replace(pool, size=min(pool.size, len(tasks)), most=min(pool.most, len(tasks)))

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        ledger = ray.remote(Ledger).options(num_cpus=0, scheduling_strategy=here)
        ledger = ledger.remote(
            backlog.finished, backlog.documents, config.max_failed, str(logs).removesuffix("/logs"), backlog.items
        )
        dataset = ray.data.from_items([{"task": pickle.dumps(task)} for task in tasks], override_num_blocks=len(tasks))
        _configure(dataset.context)
        dataset = dataset.map_batches(
            CheckedScorer,
            fn_constructor_args=(check_folders, job, items, store, ledger, lanes, pool),
            batch_format="pyarrow",
            batch_size=1,  # A row is a task.
            compute=_strategy(pool, lanes),
            num_cpus=pool.cpus,
            num_gpus=pool.gpus,
            accelerator_type=pool.accelerator,
        )
        try:
            with showing(terminal, backlog.items, lambda: ray.get(ledger.progress.remote())):
                _drain(dataset, log)
            tally: Tally = ray.get(ledger.progress.remote())[1]
        finally:
            ray.kill(ledger)
    return tally


def _strategy(pool: cluster.Pool, lanes: int) -> ActorPoolStrategy:
    return ActorPoolStrategy(
        min_size=1,  # So that lost nodes never stall the pool.
        initial_size=pool.size,
        max_size=pool.most,
        max_concurrent_calls_per_actor=lanes,
        # Ray adds actors only when the present ones have tasks waiting.
        max_tasks_in_flight_per_actor=2 * lanes,
        enable_true_multi_threading=lanes > 1,
    )


def _tasks(pieces: Sequence[Piece], parts: Parts, lanes: int, fewest: float = 0) -> list[Task]:
    """`fewest` items fill an actor's share of an endpoint."""
    tasks: list[Task] = []
    left, taken, size = sum(piece.items for piece in pieces), [], 0
    least = max(left / (SMALLEST_TASK * lanes), fewest)
    for piece in pieces:
        taken.append(piece)
        size += piece.items
        wanted = min(max(left / (LARGEST_TASK * lanes), least), MAX_TASK_ITEMS, left)
        if size >= wanted or len(taken) == MAX_TASK_PIECES:
            tasks.append(Task(len(tasks), [each.row_group for each in taken], parts.between(taken[0].low, piece.high)))
            left, taken, size = left - size, [], 0
    return tasks


def _configure(context: DataContext) -> None:
    context.enable_progress_bars = context.enable_rich_progress_bars = context.print_on_execution_start = False
    # A large model can take longer than Ray's limit to download, and the ledger bounds the retries.
    context.execution_no_progress_timeout_s = -1
    context.autoscaling_config.actor_pool_max_upscaling_delta = GROWTH_STEP
    context.max_consecutive_actor_init_deaths = 6
    # Tasks and results are a few bytes, so all of the cluster may go to the pool.
    context.op_resource_reservation_enabled = False


def _drain(dataset: Any, log: str) -> None:
    try:
        with closing(
            iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
        ) as results:
            for result in results:
                if stop := pickle.loads(result["stop"][0].as_py()):
                    print(*getattr(stop, "__notes__", ()))  # The actor's traceback, for the log.
                    raise stop
    except (RunError, ray.exceptions.RayError) as error:
        kind = type(error) if isinstance(error, RunError) else RunError
        raise kind(f"{error}\nFinished work is kept, and the same command resumes. The log is {log}.") from error
