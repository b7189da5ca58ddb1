"""The Ray Data pipeline: the backlog as tasks, mapped over a pool of actors."""

import pickle
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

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
from judge_ray.scoring.store import Store
from judge_ray.scoring.tally import Tally
from judge_ray.scoring.workers import quieten, streamed

MAX_TASK_ITEMS = 4096
MAX_TASK_PIECES = 64
GROWTH_STEP = 8
"""Actors asked for at a time. The pool asks for more only once most of them have work."""
LARGEST_TASK, SMALLEST_TASK = 4, 48
"""A task is a quarter of a lane's share of what is left, down to a 48th of its whole, so actors end together."""


def run_pool(job: Job, backlog: Backlog, config: Config, logs: Folder, out: Folder, store: Store) -> Tally:
    with logged(logs) as (terminal, log), ExitStack() as held:
        cluster.connect(config.cluster)
        pool = cluster.size_pool(config, job.models[MAIN].gpus, partial(print, file=terminal, flush=True))
        check_folders = held.enter_context(cluster.shared([out, store.folder]))
        lanes = 4 if job.served else 2 if pool.gpus else 1  # On a CPU there is nothing to overlap with.
        fewest = job.open_requests / pool.most * backlog.items / backlog.prompts.total()
        tasks = _tasks(backlog.pieces, min(pool.most, 8 * pool.size) * lanes, fewest)
        pool = replace(pool, size=min(pool.size, len(tasks)), most=min(pool.most, len(tasks)))

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        ledger = ray.remote(Ledger).options(num_cpus=0, scheduling_strategy=here)
        ledger = ledger.remote(
            backlog.finished, len(backlog.documents), config.max_failed, str(logs).removesuffix("/logs"), backlog.items
        )
        dataset = ray.data.from_items([{"task": pickle.dumps(task)} for task in tasks], override_num_blocks=len(tasks))
        _configure(dataset.context)
        dataset = dataset.map_batches(
            Scorer,
            fn_constructor_args=(job, out, store, ledger, lanes, pool, check_folders),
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


def _tasks(pieces: Sequence[Piece], lanes: int, fewest: float = 0) -> list[Task]:
    """`fewest` items fill an actor's share of an endpoint."""
    tasks: list[Task] = []
    left = sum(piece.items for piece in pieces)
    least = max(left / (SMALLEST_TASK * lanes), fewest)
    for partition, own in groupby(pieces, lambda piece: piece.partition):
        taken, size = list[list[int]](), 0
        for piece in own:
            if not size:
                taken.append([])
            taken[-1].append(piece.row_group)
            size += piece.items
            if (
                size >= min(max(left / (LARGEST_TASK * lanes), least), MAX_TASK_ITEMS)
                or len(taken[-1]) == MAX_TASK_PIECES
            ):
                left, size = left - size, 0
        left -= size
        numbers = range(len(tasks), len(tasks) + len(taken))
        tasks += [Task(number, partition, groups, numbers) for number, groups in zip(numbers, taken, strict=True)]
    return tasks


def _configure(context: DataContext) -> None:
    quieten(context)
    context.autoscaling_config.actor_pool_max_upscaling_delta = GROWTH_STEP
    context.max_consecutive_actor_init_deaths = 6


def _drain(dataset: Any, log: str) -> None:
    try:
        with closing(streamed(dataset)) as outcomes:
            for stop in filter(None, outcomes):
                print(*getattr(stop, "__notes__", ()))  # The actor's traceback, for the log.
                raise stop
    except (RunError, ray.exceptions.RayError) as error:
        kind = type(error) if isinstance(error, RunError) else RunError
        raise kind(f"{error}\nFinished work is kept, and the same command resumes. The log is {log}.") from error
