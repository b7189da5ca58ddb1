"""How many actors of what size a cluster gets, and their growth under Ray's own autoscaler."""

import json
import os
import subprocess
import sys

import pytest

from judge_ray.config import Config
from judge_ray.config.cluster import ClusterConfig
from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder
from judge_ray.scoring import cluster, growth
from tests.cluster.engine import held, judge
from tests.cluster.servers import Cluster, free_ports, until
from tests.running import ROOT, judge_ray, logprobs, record, start
from tests.scripted import summaries, write_jsonl

HEAD = {"memory": 1}
L4, H100 = {"CPU": 8, "GPU": 1, "accelerator_type:L4": 1}, {"CPU": 32, "GPU": 4, "accelerator_type:H100": 1}


@pytest.fixture
def sized(monkeypatch):
    def size(live, coming, gpus, actors=None, **settings):
        """`coming` is what an autoscaler adds when asked, or None where there is no autoscaler."""
        monkeypatch.setattr(cluster, "_live_nodes", lambda: list(live))
        monkeypatch.setattr(growth, "has_autoscaler", lambda: coming is not None)
        monkeypatch.setattr(growth, "await_node", lambda *_, **__: live.extend(coming))
        pool = cluster.size_pool(Config(cluster=ClusterConfig(**settings), actors=actors), gpus, print)
        return pool.size, pool.most, pool.cpus

    return size


def test_a_pool_fills_the_gpus_that_there_are_and_can_be(sized):
    assert sized([HEAD, L4, H100], None, 1) == (5, 5, 1)
    assert sized([HEAD, L4, H100], None, 0.5) == (10, 10, 1)
    assert sized([HEAD, L4, H100], None, 4) == (1, 1, 1)
    assert sized([HEAD, L4, H100], None, 1, accelerator="H100") == (4, 4, 1)
    assert sized([HEAD], [H100], 1) == (4, cluster.UNBOUNDED, 1)
    assert sized([HEAD, L4, L4], [L4], 1, actors=3) == (2, 3, 1)
    assert sized([HEAD, L4], [L4], 1, autoscaling=False) == (1, 1, 1)
    assert sized([{"CPU": 2, "GPU": 8}], None, 1) == (8, 8, 0.25)


def test_without_gpus_each_node_gets_one_actor_with_all_its_cpus(sized):
    assert sized([HEAD], [{"CPU": 4}], 0, actors=3) == (1, 3, 4)
    assert sized([{"CPU": 2}], None, 0, actors=4) == (4, 4, 0.5)


@pytest.mark.parametrize(
    ("coming", "gpus", "settings"), [([], 2, {}), (None, 1, {"accelerator": "H100"}), (None, 1, {"actors": 2})]
)
def test_what_can_never_be_scheduled_is_refused(sized, coming, gpus, settings):
    with pytest.raises(InputError, match="can never hold"):
        sized([HEAD, L4], coming, gpus, **settings)


def test_a_folder_that_ray_will_delete_with_the_job_is_refused(tmp_path):
    folder = Folder.at(f"{tmp_path}/session/runtime_resources/working_dir_files/_ray_pkg_1/runs/mine")
    with pytest.raises(InputError, match="which Ray deletes"), cluster.shared([folder]):
        pass


@pytest.fixture
def autoscaling(tmp_path):
    """Ray's real autoscaler, with the provider from its own tests, which starts nodes on this machine."""
    head_id, (port,) = "f" * 51 + "00000", free_ports(1)
    worker = {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 100 << 20}, "max_workers": 2, "min_workers": 0}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": {
            "type": "external",  # Ray's wheel lacks the defaults that the type `fake_multinode` reads.
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": f"127.0.0.1:{port}",
            "head_node_id": head_id,
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {**worker, "node_config": {}},
        },
        "head_node_type": "ray.head.default",
        "idle_timeout_minutes": 10,
        "upscaling_speed": 1.0,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{step}_commands": [] for step in ("setup", "head_setup", "worker_setup", "worker_start_ray")},
    }
    (tmp_path / "autoscaler.json").write_text(json.dumps(config))
    env = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    env |= {"RAY_CLOUD_INSTANCE_ID": head_id, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id}
    ray = Cluster({})
    try:
        ray.start(
            f"--autoscaling-config={tmp_path / 'autoscaler.json'}", "--include-dashboard=false", env=env, port=port
        )
        yield ray
    finally:
        ray.remove()


@pytest.mark.usefixtures("full_only")
def test_the_pool_grows_from_no_workers_to_the_autoscalers_limit(autoscaling, tmp_path):
    ray, hold = autoscaling, tmp_path / "hold"
    command = [
        *("score", f"cluster.address={ray.address}", *judge(tmp_path, hold=hold, hold_after=0, log=tmp_path / "log")),
        f"data.path={write_jsonl(tmp_path / 'items.jsonl', summaries(200))}",
    ]
    too_many = ["cluster.gpus_per_actor=2", f"output={tmp_path / 'refused'}"]
    assert "can never hold" in judge_ray(*command, *too_many, env=ray.client_env, code=2)
    command.append("cluster.gpus_per_actor=1")
    # There is no worker to ask yet, so the run waits for one, and finds that the cache is not shared.
    unshared = ["cache=/proc/self/cwd/cache", f"output={tmp_path / 'refused'}", "actors=1"]
    assert "one node's own disk" in judge_ray(*command, *unshared, cwd=tmp_path, env=ray.client_env, code=2)
    assert not (tmp_path / "log").exists()

    hold.touch()
    process = start(*command, f"output={tmp_path / 'run'}", env=ray.client_env)
    until(lambda: len({actor["node"] for actor in held(hold)}) == 2, process)
    hold.unlink()
    output, _ = process.communicate()
    assert process.returncode == 0, output
    assert len(record(tmp_path / "run")["items_by_actor"]) == 2


def test_two_actors_share_a_logical_gpu(tmp_path):
    ray, hold = Cluster({}), tmp_path / "hold"
    hold.touch()
    try:
        ray.start("--include-dashboard=false", "--num-cpus=1", "--num-gpus=1")
        process = start(
            *("score", f"cluster.address={ray.address}", "cluster.gpus_per_actor=0.5", f"output={tmp_path / 'run'}"),
            *judge(tmp_path, hold=hold, hold_after=0),
            f"data.path={write_jsonl(tmp_path / 'items.jsonl', summaries(200))}",
            env=ray.client_env,
        )
        until(lambda: len(held(hold)) == 2, process)
        hold.unlink()
        output, _ = process.communicate()
    finally:
        ray.remove()
    assert process.returncode == 0, output
    assert len(record(tmp_path / "run")["items_by_actor"]) == 2


READ_ON_TWO_NODES = """
import os, sys, time
from pathlib import Path

import ray

from judge_ray.cli import main
from judge_ray.scoring import ingest
from judge_ray.scoring.workers import Workers

notes, plain = Path(sys.argv[1]), Workers.map


def noted(workers, work, tasks):
    def read(task):
        (notes / ray.get_runtime_context().get_node_id()).touch()
        deadline = time.monotonic() + 60  # Else the node that is ready first could do all of so little work.
        while len(os.listdir(notes)) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        return work(task)

    return plain(workers, read if getattr(work, "__name__", "") == "write_keys" else work, tasks)


ingest.SMALL_BYTES, ingest.FRAGMENT_BYTES, Workers.map = 0, 4000, noted
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.usefixtures("full_only")
def test_both_workers_of_a_cluster_read_a_file_in_a_bucket(request, bucket, tmp_path):
    ray = request.getfixturevalue("cluster")
    (notes := tmp_path / "readers").mkdir()
    path = bucket.put("shared/items.jsonl", write_jsonl(tmp_path / "items.jsonl", summaries(120)).read_bytes())
    command = ["score", f"cluster.address={ray.address}", *judge(tmp_path), f"data.path={path}"]
    command = [sys.executable, "-c", READ_ON_TWO_NODES, notes, *command, f"output={bucket.uri('both read')}"]
    ended = subprocess.run(command, env=os.environ | ray.client_env, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "120 items, 0 failed" in ended.stdout
    assert len(list(notes.iterdir())) == 2
    run = bucket.fetch("both read", tmp_path / "run")
    assert len(logprobs(run)) == 120 * 4 * 2
    assert len(list((run / "cache").rglob("*.parquet"))) == 2
    assert not list(run.rglob("*.arrow"))
