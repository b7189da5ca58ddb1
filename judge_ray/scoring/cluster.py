"""Getting a Ray to run on, and deciding how many actors of what size it can hold."""

import os
import signal
import socket
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

from judge_ray.config import Config
from judge_ray.config.cluster import ClusterConfig
from judge_ray.errors import InputError, RunError
from judge_ray.runs.folder import Folder
from judge_ray.scoring import growth, ray_internals
from judge_ray.scoring.log_capture import diverted, late_lines_dropped

UNBOUNDED = 1024
MAX_TEMPORARY_PATH = 24
SHARE_IT = "Set `output`, and any `cache`, to an s3:// or gs:// folder, or to a path that every node mounts."
_while_connected = ExitStack()
Node = dict[str, float]


@dataclass(frozen=True)
class Pool:
    size: int
    """Actors to start with."""
    most: int
    cpus: float
    gpus: float
    accelerator: str | None


@contextmanager
def session() -> Iterator[None]:
    """Disconnects from any Ray that the block connects to, and leaves alone one that was running before.

    The environment, which Ray and its settings change, is put back as it was.
    """
    running, environment = _connected(), dict(os.environ)
    try:
        yield
    finally:
        if not running:
            _while_connected.close()
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def connect(cluster: ClusterConfig) -> None:
    if _connected():
        return
    address = _address(cluster)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    on_termination = signal.getsignal(signal.SIGTERM)
    _join(address) if address else _start_private()
    if callable(on_termination) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination)  # Ray puts a handler of its own in its place.


def gpus_per_actor(config: Config) -> float:
    """Known before any work is looked up, as it decides the numeric precision. Starts no private Ray."""
    if config.cluster.gpus_per_actor is not None:
        return config.cluster.gpus_per_actor
    if config.engine.served:
        return 0
    if config.engine.needs_gpu:
        return 0 if os.environ.get("VLLM_TARGET_DEVICE") == "cpu" else config.judge.tensor_parallel
    if _address(config.cluster) or _connected():
        with diverted(Path(os.devnull)):
            connect(config.cluster)
        found = any(node.get("GPU") for node in _live_nodes())
    else:
        found = ray_internals.has_local_gpus()
    return config.judge.tensor_parallel if found else 0


def size_pool(config: Config, gpus: float, say: Callable[[str], None]) -> Pool:
    """By default one actor for each set of GPUs or, with none, for each node."""
    cluster, live = config.cluster, _live_nodes()
    grows = growth.has_autoscaler() if cluster.autoscaling is None else cluster.autoscaling
    cpus, now = _fit(config, gpus, live, grows)
    if grows and not now:
        say(f"Waiting for a node with {gpus:g} GPU(s) and {cpus:g} CPU(s)")
        growth.await_node(cpus, gpus, cluster.accelerator, trust_refusal=cluster.autoscaling is None)
        live = _live_nodes()
        cpus, now = _fit(config, gpus, live, grows)
    most = UNBOUNDED if grows and now else now
    if most < min(config.actors or 1, UNBOUNDED):
        totals = {name: sum(node.get(name, 0) for node in live) for name in ("CPU", "GPU")}
        kind = f" of type {cluster.accelerator}" if cluster.accelerator else ""
        raise InputError(
            f"The run needs {config.actors or 1} actor(s), each with {gpus:g} GPU(s){kind} and {cpus:g} CPU(s). "
            f"This Ray has {totals['GPU']:g} GPU(s) and {totals['CPU']:g} CPU(s), and can never hold more than {most}. "
            "Change `actors`, cluster.gpus_per_actor or judge.tensor_parallel; use engine=transformers with no GPU; "
            "or set cluster.autoscaling=true if such nodes will be added."
        )
    most = min(config.actors or (1 if config.engine.served else most), UNBOUNDED)
    return Pool(min(now, most), most, cpus, gpus, cluster.accelerator)


def _fit(config: Config, gpus: float, live: list[Node], grows: bool) -> tuple[float, int]:
    """An actor's CPUs, and how many such actors the nodes hold."""
    cluster = config.cluster
    kind = f"accelerator_type:{cluster.accelerator}"
    nodes = [node for node in live if node.get("GPU", 0) >= gpus and (not cluster.accelerator or kind in node)]
    cpus = _even_cpus(config, gpus, nodes, grows) if cluster.cpus_per_actor is None else cluster.cpus_per_actor
    needs = {name: need for name, need in (("CPU", cpus), ("GPU", gpus)) if need}
    held = (min((node.get(name, 0) / need + 1e-9 for name, need in needs.items()), default=UNBOUNDED) for node in nodes)
    return cpus, sum(map(int, held))


def _even_cpus(config: Config, gpus: float, nodes: list[Node], grows: bool) -> float:
    """Where no more nodes will come, `actors` are spread over those that there are."""
    nodes = [node for node in nodes if node.get("CPU")]
    if not nodes:
        return 1.0
    each = 1 if grows else -(-(config.actors or 1) // len(nodes))
    cpus = min(node["CPU"] / max(each, node["GPU"] // gpus if gpus else 1) for node in nodes)
    if cpus < 1:
        return cpus * 100 // 1 / 100  # Ray allows fractions only below one.
    return 1.0 if gpus or config.engine.served else cpus // 1


@contextmanager
def shared(folders: Sequence[Folder]) -> Iterator[Callable[[], None]]:
    """Refuses a folder that some node would find on a disk of its own. Gives the check, for nodes that join later."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    local = [folder for folder in folders if folder.is_local]
    for folder in local:
        if "/runtime_resources/working_dir_files/" in folder.path:
            raise InputError(f"{folder} is in the job's working folder, which Ray deletes. {SHARE_IT}")
    mark = f".{uuid.uuid4().hex}.tmp"

    def unseen() -> list[Folder]:
        return [folder for folder in local if not folder.has(mark)]

    def check() -> None:
        for folder in unseen():
            raise not_shared(folder)

    here = ray.get_runtime_context().get_node_id()
    others = [node["NodeID"] for node in ray.nodes() if local and node["Alive"] and node["NodeID"] != here]
    try:
        for folder in local:
            folder.write_text(mark, "")
        look = ray.remote(num_cpus=0)(unseen)
        placed = [NodeAffinitySchedulingStrategy(node, soft=True) for node in others]
        for folder in chain(*ray.get([look.options(scheduling_strategy=node).remote() for node in placed])):
            raise not_shared(folder)
        yield check
    finally:
        for folder in local:
            folder.delete(mark)


def not_shared(folder: Folder) -> InputError:
    return InputError(f"{folder} is on one node's own disk, and other nodes can't see it. {SHARE_IT}")


def _connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def _address(cluster: ClusterConfig) -> str | None:
    """Ray Jobs names the cluster in RAY_ADDRESS."""
    address = cluster.address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address


def _start_private() -> None:
    # On loopback only, and so with no look-up of this machine's address through a public server.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.pop("RAY_CLOUD_INSTANCE_ID", None)  # This Ray can't grow, even if it is in a pod of one that can.
    os.environ.setdefault("RAY_worker_niceness", "0")  # By default any other work on the machine starves the actors.
    scratch = _while_connected.enter_context(_short_temporary_folder())
    _hold_connection()
    try:
        ray_internals.start_private(scratch)
    except Exception as error:  # Ray raises nothing narrower.
        raise RunError(f"Ray did not start, as can happen on a very busy machine. Try again. ({error})") from error


def _short_temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray puts sockets deep inside it, and a socket's path can have only about a hundred bytes."""
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    parent = Path(usual if len(os.fsencode(usual)) <= MAX_TEMPORARY_PATH else "/tmp").absolute()
    parent.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True)


def _hold_connection() -> None:
    """Called before Ray connects, so that the session also ends a connection that was interrupted halfway."""
    import ray

    _while_connected.enter_context(ray_internals.no_uv_upload())
    _while_connected.enter_context(late_lines_dropped())
    _while_connected.callback(ray.shutdown, wait_for_processes=True)


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise InputError(
            f"{address} is not the address of a cluster's head, such as head:6379 or auto. "
            "To send a run to a dashboard's address, use `judge-ray submit`."
        )
    try:
        if address != "auto":  # Ray itself would retry for minutes.
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port or 6379), timeout=10).close()
        _hold_connection()
        ray.init(address)
    except (OSError, ValueError) as error:
        raise RunError(f"The Ray cluster at {address} does not answer: {error}") from error


def _live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
