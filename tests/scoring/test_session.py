"""A private Ray leaves nothing behind in the process or on the disk."""

import os
import subprocess
import sys

from tests.running import ROOT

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
