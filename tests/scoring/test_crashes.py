"""Real processes, killed at seeded points. `--full` runs every point, and three runs long enough to lose a minute."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
import ray

from judge_ray.cli import main
from tests import scripted
from tests.running import ROOT, logprobs

ITEMS = 240
PROMPTS = ITEMS * 4 * 2
CALLS, DRIVER_WRITES = 24, 11
"""A run makes at least this many."""
QUICK, SLOW = 0.002, 0.1
KEYS, DEAL, COLLECT = 1, 3, 4
"""The passes of a large ingest that write."""
DRAW = random.Random(0)
POINTS = [
    *(("actor", call, QUICK) for call in DRAW.sample(range(1, CALLS), 5)),
    *(("driver", call, QUICK) for call in DRAW.sample(range(1, CALLS), 4)),
    *((f"actor {when}", write, QUICK) for when in ("during", "after") for write in DRAW.sample(range(12), 2)),
    *((f"driver {when}", n, QUICK) for when in ("during", "after") for n in DRAW.sample(range(DRIVER_WRITES), 4)),
    *((f"driver ingest {when}", number, QUICK) for when in ("during", "after") for number in (KEYS, DEAL, COLLECT)),
    *((f"actor compacting {when}", write, QUICK) for when in ("during", "after") for write in (0, 1)),
    ("actor compacting deleting", 4, QUICK),
    ("interrupt", 9, QUICK),
    ("actor full", 3, QUICK),
    ("actor", 11, SLOW),
    ("driver", 7, SLOW),
    ("actor during", 3, SLOW),
]
ALWAYS = [POINTS[0], POINTS[9], POINTS[-5]]
"""The last two start a private Ray, which must go with them. The others join one that outlives them."""


def arguments(home, **faults):
    path = scripted.write_jsonl(home / "items.jsonl", scripted.summaries(ITEMS))
    return ["audit", *scripted.judge(home, log=home / "calls", **faults), f"data.path={path}", f"output={home / 'run'}"]


def calls(home):
    lines = (home / "calls").read_text().splitlines() if (home / "calls").exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == "call"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, ray_running):
    home = tmp_path_factory.mktemp("undisturbed")
    assert main(arguments(home)) == 0
    return home / "run"


def disturb(home, kind, point, sleep, private):
    """Runs the command until the fault has had its effect. Returns its exit code and what it printed."""
    victim, _, when = kind.partition(" ")
    faults = {"write": [point, when]} if when and victim == "actor" else {}
    own = [point, when] if when and victim == "driver" else [-1, "none"]
    command = [sys.executable, "-m", "tests.sabotage", *map(str, own), *arguments(home, sleep=sleep, **faults)]
    if not private:
        command.append(f"cluster.address={ray.get_runtime_context().gcs_address}")
    with (home / "printed").open("w") as printed:
        process = subprocess.Popen(
            command,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            stdout=printed,
            stderr=printed,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        )
    (home / "driver").write_text(str(process.pid))
    children, struck = set(), bool(when)
    while process.poll() is None:
        children.update(psutil.Process(process.pid).children(recursive=True))
        if not struck and len(made := calls(home)) >= point:
            struck = True
            if kind == "interrupt":
                os.killpg(process.pid, signal.SIGINT)
            else:
                os.kill(made[-1]["pid"] if kind == "actor" else process.pid, signal.SIGKILL)
        time.sleep(0.2)
    assert struck
    deadline = time.monotonic() + 240
    while (alive := [child for child in children if _running(child)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not alive, "the private Ray outlived its driver"
    return process.returncode, (home / "printed").read_text()


def _running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("kind", "point", "sleep"), POINTS)
def test_a_rerun_ends_as_an_undisturbed_run(request, tmp_path, full, kind, point, sleep):
    if not full and (kind, point, sleep) not in ALWAYS:
        pytest.skip("runs with --full")
    undisturbed = request.getfixturevalue("undisturbed")
    code, printed = disturb(tmp_path, kind, point, sleep, private=(kind, point, sleep) in ALWAYS[1:])
    assert code == {"actor": 0, "interrupt": 130, "actor full": 1}.get(kind, -signal.SIGKILL), printed
    if code > 0:
        assert "the same command resumes" in printed
    assert not any(noise in printed for noise in ("Traceback", "INFO", "WARNING", "pid=")), printed
    assert main(arguments(tmp_path)) == 0

    table, expected = logprobs(tmp_path / "run"), logprobs(undisturbed)
    assert table.index.is_unique
    pd.testing.assert_frame_equal(table, expected)
    metrics = [pd.read_parquet(folder / "metrics.parquet") for folder in (tmp_path / "run", undisturbed)]
    pd.testing.assert_frame_equal(*metrics, check_exact=True)
    assert len(list((tmp_path / "run" / "cache").rglob("*.parquet"))) == 2
    assert not list((tmp_path / "run").rglob("*.arrow"))
    redone = sum(call["count"] for call in calls(tmp_path)) - PROMPTS
    print(f"{kind} at {point}: {redone} prompts redone, {redone * sleep:.1f} s of {PROMPTS * sleep:.0f} s")
    assert 0 <= redone <= min(PROMPTS / 3, 60 / sleep)
