"""Times `judge-ray reduce` on a simulated judge, from the user's Parquet files to the report.

From the repository's root: python -m benchmarks.reduce --items 1000000 [--task pairwise]
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import log_expit

from judge_ray.commands.reduce import reduce
from judge_ray.commands.resolve import resolve
from judge_ray.prompts.variants import ARRANGEMENTS
from tests.simulate_pairwise import BIASED
from tests.simulate_pointwise import RANGES, Pair, rows, text

GROUP = 16
GROUPS_PER_FILE = 1000
RESPONSES = pa.array(["word " * words for words in range(5, 50)])


def pairs(groups: int, seed: int, first: int) -> tuple[pa.Table, pa.Table]:
    odds, human = BIASED["both"].sample(groups * GROUP, seed)
    row = np.arange(groups * GROUP) + first * GROUP
    tables = [
        rows(text(row), "overall", arrangement.name, "main", log_expit(np.c_[column, -column]), ["A", "B"])
        for arrangement, column in zip(ARRANGEMENTS, odds.T, strict=True)
    ]
    systems = {"system_a": text(row % GROUP), "system_b": text(row // GROUP % GROUP)}
    items = {"id": text(row), "group": text(row // GROUP), **systems, "human.overall": np.where(human, "a", "b")}
    return pa.concat_tables(tables), pa.table(items)


def simulate(args: argparse.Namespace, folder: Path) -> None:
    pair = Pair(ranges=tuple(args.ranges), criteria=tuple(f"criterion{number}" for number in range(args.criteria)))
    total = -(-args.items // GROUP)
    for seed, first in enumerate(range(0, total, GROUPS_PER_FILE)):
        groups = min(GROUPS_PER_FILE, total - first)
        table, items = (
            pairs(groups, seed, first) if args.task == "pairwise" else pair.sample(groups, GROUP, seed, first)
        )
        unlabelled = np.arange(len(items)) >= args.labelled * len(items)
        for name in [name for name in items.column_names if name.startswith("human.")]:
            labels = pa.array(items[name].to_numpy(), mask=unlabelled)
            items = items.drop_columns(name).append_column(name.removeprefix("human."), labels)
        lengths = np.random.default_rng([seed, 1])
        for name in ("response_a", "response_b") if args.task == "pairwise" else ("response",):
            items = items.append_column(name, RESPONSES.take(lengths.integers(len(RESPONSES), size=len(items))))
        for name, content in (("logprobs", table), ("items", items)):
            (folder / name).mkdir(exist_ok=True)
            pq.write_table(content, folder / name / f"{seed}.parquet")


def measure(folder: Path) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    paths = {"logprobs": "logprobs", "data.path": "items", "output": "run"}
    reduce(resolve("reduce", [f"{key}={folder / name}" for key, name in paths.items()]))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    report = (folder / "run" / "report.html").stat().st_size
    return f"{wall:.1f} s, {cpu:.1f} CPU s, {peak / 1e9:.2f} GB at the peak, a report of {report / 1e6:.2f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=["pointwise", "pairwise"], default="pointwise")
    parser.add_argument("--items", type=int, default=1600)
    parser.add_argument("--criteria", type=int, default=1, help="for pointwise; each has two roles")
    parser.add_argument("--ranges", nargs="+", default=RANGES, help="for pointwise")
    parser.add_argument("--labelled", type=float, default=1.0, help="the share of items with a human label")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # In another process, so that the peak memory is that of reducing.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(simulate, (args, Path(folder)))
        print(f"{args.task}, {args.items:,} items:", measure(Path(folder)))


if __name__ == "__main__":
    main()
