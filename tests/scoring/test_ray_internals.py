"""Ray's private names still exist, and still do what judge-ray relies on."""

import inspect
import os
import re
import time
from pathlib import Path

import psutil
import pytest
import ray
from ray._private import ray_constants, services, worker

from judge_ray.scoring import ray_internals
from judge_ray.scoring.log_capture import diverted
from tests.running import ROOT


def test_no_other_file_uses_a_private_name_or_a_mock():
    private = re.compile(r"\bray\.(\w+\.)*_[a-z]|ray\.core\.|_deep_copy|_temp_dir")
    files = {file.name: file.read_text() for file in (ROOT / "judge_ray" / "scoring").glob("*.py")}
    assert [name for name, text in files.items() if private.search(text)] == ["ray_internals.py"]
    assert not [name for name, text in files.items() if "unittest" in text]


@pytest.mark.usefixtures("ray_running")
def test_the_private_ray_is_on_loopback_in_its_own_folder_with_no_dashboard_or_autoscaler():
    commands = " ".join(" ".join(child.cmdline()) for child in psutil.Process().children())
    assert "raylet" in commands and "dashboard.py" not in commands and "/monitor.py" not in commands
    assert ray.get_runtime_context().gcs_address.startswith("127.0.0.1:")
    assert Path(ray.nodes()[0]["RayletSocketName"]).parents[2].name.startswith("ray-")
    assert "ENABLE_RAY_CLUSTER" in inspect.getsource(services)


def test_ray_reads_the_uv_switch_as_it_connects():
    assert "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV" in inspect.getsource(worker)
    with ray_internals.no_uv_upload():
        assert not ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV


@pytest.mark.usefixtures("ray_running")
def test_what_a_worker_prints_is_relayed_only_into_a_log(tmp_path, capfd):
    say = ray.remote(lambda word: print(word, flush=True))
    ray.get(say.remote("too late"))
    time.sleep(2)
    assert "too late" not in "".join(capfd.readouterr())
    with diverted(log := tmp_path / "log"):
        ray.get(say.remote("in time"))
        deadline = time.monotonic() + 60
        while "in time" not in log.read_text() and time.monotonic() < deadline:
            time.sleep(0.1)
    assert "in time" in log.read_text()


@pytest.mark.parametrize(("present", "visible", "found"), [(0, None, False), (2, None, True), (2, "", False)])
def test_local_gpus_are_those_that_ray_would_count(monkeypatch, present, visible, found):
    counter = "ray._private.accelerators.NvidiaGPUAcceleratorManager.get_current_node_num_accelerators"
    monkeypatch.setattr(counter, lambda: present)
    monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert ray_internals.has_local_gpus() == found


@pytest.mark.usefixtures("ray_running")
def test_a_cluster_with_no_autoscaler_has_no_instance_ids_and_refuses_nothing():
    from ray.core.generated.autoscaler_pb2 import ResourceRequest

    assert ray_internals.instance_ids() == [""]
    assert ray_internals.infeasible_requests() == []
    assert ResourceRequest(resources_bundle={"GPU": 2}).resources_bundle["GPU"] == 2


@pytest.mark.usefixtures("ray_running")
def test_a_copy_of_a_data_set_has_settings_of_its_own():
    dataset = ray.data.range(1)
    ray_internals.with_own_settings(dataset).context.execution_options.preserve_order = True
    assert not dataset.context.execution_options.preserve_order
