"""A private Ray leaves nothing behind in the process or on the disk."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests import scripted
from tests.running import ROOT, start

OPENING = """
import os
from judge_ray.config.cluster import ClusterConfig
from judge_ray.scoring import cluster
"""


def run(script, **environment):
    options = {"env": {**os.environ, **environment}, "cwd": ROOT, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-c", OPENING + script], **options)


def test_the_callers_environment_is_left_as_it_was():
    script = """
before = dict(os.environ)
with cluster.session():
    cluster.connect(ClusterConfig())
assert dict(os.environ) == before, set(os.environ.items()) ^ set(before.items())
"""
    ended = run(script, RAY_CLOUD_INSTANCE_ID="a pod")
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("ending", ["KeyboardInterrupt", "SystemExit(143)"])
def test_rays_temporary_folder_goes_however_the_process_ends(ending):
    script = f"""
with cluster.session():
    cluster.connect(ClusterConfig())
    print(len(os.listdir(os.environ["TMPDIR"])), flush=True)
    raise {ending}
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        assert run(script, TMPDIR=short).stdout.strip() == "1"
        assert not list(Path(short).iterdir())


def test_sigterm_ends_a_run_as_ctrl_c_does_while_ray_is_up(tmp_path):
    judge = scripted.judge(tmp_path, assistant=False, sleep=0.05, log=tmp_path / "calls")
    items = scripted.write_jsonl(tmp_path / "items.jsonl", scripted.summaries(400))
    process = start("score", *judge, f"data.path={items}", f"output={tmp_path / 'run'}")
    while not (tmp_path / "calls").exists() and process.poll() is None:
        time.sleep(0.1)
    process.terminate()
    assert "the same command resumes" in process.communicate()[0]
    assert process.returncode == 143
