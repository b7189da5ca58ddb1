"""Where a pass over fragments or partitions runs: in this process, or as Ray Data tasks."""

import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from judge_ray.config.cluster import ClusterConfig
from judge_ray.errors import JudgeRayError, RunError
from judge_ray.runs.folder import Folder
from judge_ray.scoring import cluster, growth
from judge_ray.scoring.log_capture import logged

A = TypeVar("A")
T = TypeVar("T")
RETRIES = 3
"""Of a task whose process or node died. Ray Data would try for ever."""


class NotHere(RunError):
    """A task's input is on the driver's disk alone, so the driver runs that task."""


@dataclass(frozen=True)
class Workers:
    check_folders: Callable[[], None] | None = None
    """What a Ray task does first. With none, the work is done in this process."""

    def map(self, work: Callable[[A], T], tasks: Sequence[A]) -> list[T]:
        """The results pass through the driver, so they must be small. Any task's error is raised as it is."""
        if not self.check_folders or not tasks:
            return list(map(work, tasks))
        import ray.data

        dataset = ray.data.range(len(tasks), override_num_blocks=len(tasks))
        quieten(dataset.context)
        dataset = dataset.map_batches(
            _run, fn_args=(self.check_folders, work, tasks), batch_format="pyarrow", max_retries=RETRIES
        )
        results: dict[int, T] = {}
        with closing(streamed(dataset)) as outcomes:
            for number, result in outcomes:
                if isinstance(result, NotHere):
                    result = work(tasks[number])
                elif isinstance(result, Exception):
                    raise result
                results[number] = result
        return [results[number] for number in range(len(tasks))]


@contextmanager
def workers(large: bool, folders: Sequence[Folder], logs: Folder, config: ClusterConfig) -> Iterator[Workers]:
    """Ray's for large work, which writes to `folders`. Small work starts no Ray."""
    if not large:
        yield Workers()
        return
    with logged(logs) as (_, log):
        cluster.connect(config)
        import ray

        with cluster.shared(folders) as check_folders:
            try:
                has_cpus = ray.cluster_resources().get("CPU", 0) >= 1 or config.autoscaling or growth.has_autoscaler()
                yield Workers(check_folders if has_cpus else None)
            except ray.exceptions.RayError as error:
                raise RunError(f"{error}\nThe log is {log}.") from error


def quieten(context: Any) -> None:
    context.enable_progress_bars = context.enable_rich_progress_bars = context.print_on_execution_start = False
    # A large model can take longer than Ray's limit to download, and a large file to read.
    context.execution_no_progress_timeout_s = -1
    # Tasks and results are a few bytes, so all of the cluster may go to the work.
    context.op_resource_reservation_enabled = False


def streamed(dataset: Any) -> Generator[Any, None, None]:
    """The pickled values in a data set's column `outcome`, as they come. Closing this ends the tasks."""
    with closing(iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))) as batches:
        for batch in batches:
            yield from map(pickle.loads, batch["outcome"].to_pylist())


def _run(batch: pa.Table, check_folders: Callable[[], None], work: Callable[[A], T], tasks: Sequence[A]) -> pa.Table:
    outcomes: list[tuple[int, object]] = []
    for number in batch["id"].to_pylist():
        try:
            check_folders()
            outcomes.append((number, work(tasks[number])))
        except (JudgeRayError, OSError) as error:
            outcomes.append((number, error))
    return pa.table({"outcome": pa.array(map(pickle.dumps, outcomes), pa.large_binary())})
