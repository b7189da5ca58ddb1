"""Every use of a name that Ray keeps private. Each has a test that fails when Ray changes it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def start_private(folder: str) -> None:
    """Starts a Ray of one node, which keeps its own files in `folder`."""
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, Ray starts a process that asks cloud metadata addresses
    # what machine this is. Nothing here needs that process, or the autoscaler.
    with (
        _replaced(Node, "start_api_server", lambda *_, **__: None),
        _replaced(Node, "start_monitor", lambda *_: None),
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        ray.init("local", include_dashboard=False, object_store_memory=256 << 20, _temp_dir=folder)


def no_uv_upload() -> AbstractContextManager[None]:
    """Under `uv run`, Ray would upload the working folder and rebuild the environment."""
    from ray._private import ray_constants

    return _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


def relaying_only(when: Callable[[], bool]) -> AbstractContextManager[None]:
    """Drops what workers print at other times."""
    from ray._private import worker

    relay = worker.print_worker_logs
    return _replaced(worker, "print_worker_logs", lambda *lines, **options: when() and relay(*lines, **options))


def has_local_gpus() -> bool:
    """Whether a Ray that started here would find any."""
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as Gpus

    return bool(Gpus.get_current_process_visible_accelerator_ids() != [] and Gpus.get_current_node_num_accelerators())


def instance_ids() -> list[str]:
    """By node. Empty for one that no autoscaler started."""
    return [node.instance_id for node in _gcs().get_all_node_info().values()]


def infeasible_requests() -> list[tuple[float, float]]:
    """The CPUs and GPUs of each request that the autoscaler can never meet."""
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    state = GetClusterStatusReply.FromString(_gcs().get_cluster_status()).autoscaling_state
    bundles = [request.resources_bundle for request in state.infeasible_resource_requests]
    return [(bundle.get("CPU", 0), bundle.get("GPU", 0)) for bundle in bundles]


def with_own_settings(dataset: Any) -> Any:
    """A copy of a Ray data set, whose context can be changed without changing the original's."""
    return type(dataset).copy(dataset, _deep_copy=True)


def _gcs() -> Any:
    from ray._private.worker import global_worker

    return global_worker.gcs_client


@contextmanager
def _replaced(owner: Any, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
