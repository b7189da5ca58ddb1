"""Times each feature through the command, on a Parquet file, and through Python, on a DataFrame of the same rows.

The judge is a mock endpoint that answers at once, so no model's time hides an interface's. By default both run in this
process on one Ray, which leaves out the start-up that they have in common; --cold gives each a process of its own.

From the repository's root: python -m benchmarks.interfaces [--features table plan] [--repeats 3] [--cold]
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import judge_ray
from judge_ray import cli
from judge_ray.config.cluster import ClusterConfig
from judge_ray.scoring import cluster
from tests.endpoint.mock import Mock
from tests.scripted import judge, summaries

SMALL = 32
TEMPLATE = "{% set system %}You grade {{ system_name }}.{% endset %}From {{ low }} to {{ high }}:\n{{ response }}"
THROUGH_PYTHON = """
import sys, pandas, judge_ray
command, table, path, *overrides = sys.argv[1:]
judge_ray.command(command, pandas.read_parquet(path), *overrides).table(table)
"""


class Feature(NamedTuple):
    command: str
    overrides: list[str]
    large: int
    table: str
    """What Python then takes as a DataFrame."""


def features(folder: Path, mock: Mock) -> dict[str, Feature]:
    (folder / "mine.jinja").write_text(TEMPLATE)
    own = [f"task.template={folder / 'mine.jinja'}", "task.ranges=[0-4,1-5]"]
    served = [*mock.overrides, "task.ranges=[1-5]"]
    return {
        "endpoint": Feature("audit", [*mock.overrides, *own], 500, "metrics"),
        "reasoning": Feature("audit", [*served, "task.reasoning_tokens=32"], 1000, "metrics"),
        "apply": Feature("apply", [f"audit={folder / 'audit'}"], 1000, "results"),
        "plan": Feature("plan", [*judge(folder / "judge", assistant=False), *own], 20_000, "prompts"),
        "table": Feature("reduce", ["data.scores.coherence=given"], 20_000, "metrics"),
    }


def make_items(count: int) -> pd.DataFrame:
    items = pd.DataFrame(summaries(count))
    return items.assign(system_name=items["system"], given=items["response"].str[-4:].astype(float))


def timed(feature: Feature, items: pd.DataFrame, python: bool, cold: bool) -> tuple[float, float]:
    """Seconds, and the driver's CPU seconds: the actors' work is the same through either interface."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        path, overrides = f"{folder}/items.parquet", [*feature.overrides, f"output={folder}/run"]
        items.to_parquet(path)
        line = [feature.command, f"data.path={path}", *overrides]
        wall, cpu = time.perf_counter(), _cpu()
        if cold:
            script = ["-c", THROUGH_PYTHON, feature.command, feature.table, path, *overrides]
            arguments = script if python else ["-m", "judge_ray", *line]
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        elif python:
            judge_ray.command(feature.command, items, *overrides).table(feature.table)
        elif cli.main(line):
            raise SystemExit(1)
        return time.perf_counter() - wall, _cpu() - cpu


def _cpu() -> float:
    return sum(os.times()[:4])


def compare(feature: Feature, count: int, repeats: int, cold: bool) -> str:
    """The best of each, run in turn."""
    items = make_items(count)
    runs = [[timed(feature, items, python, cold) for python in (False, True)] for _ in range(repeats)]
    (wall, cpu), (python_wall, python_cpu) = (map(min, zip(*side, strict=True)) for side in zip(*runs, strict=True))
    return (
        f"{count:7,} items: command {wall:5.2f} s, Python {python_wall:5.2f} s ({python_wall / wall - 1:+.1%}); "
        f"driver's CPU {cpu:5.2f} s, {python_cpu:5.2f} s ({python_cpu / cpu - 1:+.1%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=["endpoint", "reasoning", "apply", "plan", "table"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the large inputs")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--cold", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Mock() as mock, cluster.session():
        folder = Path(scratch)
        every = features(folder, mock)
        # For `apply`, and so that no timed run pays for a first import.
        cluster.connect(ClusterConfig())
        judge_ray.audit(make_items(SMALL), *every["endpoint"].overrides, output=folder / "audit")
        timed(every["plan"], make_items(SMALL), python=True, cold=False)
        for name in args.features or every:
            for count in (SMALL, round(every[name].large * args.scale)):
                print(f"{name:10}{compare(every[name], count, args.repeats, args.cold)}", flush=True)


if __name__ == "__main__":
    main()
