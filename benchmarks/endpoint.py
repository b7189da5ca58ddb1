"""How busy `engine=openai` keeps a mock endpoint on loopback that takes 200 ms for each reply.

From the repository's root: python -m benchmarks.endpoint [--seconds 15]
"""

import argparse
import tempfile
from typing import NamedTuple

import pandas as pd

import judge_ray
from judge_ray.config.cluster import ClusterConfig
from judge_ray.scoring import cluster
from tests.endpoint.mock import Mock
from tests.scripted import summaries

LATENCY = 0.2
RANGES = ["1-5", "0-4", "2-6", "3-7"]


class Case(NamedTuple):
    concurrency: int
    actors: int
    ranges: int
    characters: int
    """Of each item's source text."""


CASES = [Case(16, 1, 4, 50), Case(16, 1, 1, 5000), Case(16, 2, 4, 50), Case(64, 1, 4, 50)]


def measure(case: Case, seconds: float) -> str:
    items = pd.DataFrame(summaries(round(seconds * case.concurrency / LATENCY / case.ranges)))
    items["context"] += " Text." * (case.characters // 6)
    with Mock(LATENCY) as mock, tempfile.TemporaryDirectory() as folder:
        settings = {"engine": {"args": {"concurrency": case.concurrency}}, "task": {"ranges": RANGES[: case.ranges]}}
        judge_ray.command("score", items, *mock.overrides, **settings, actors=case.actors, output=folder)
    span = max(request.ended for request in mock.requests) - mock.requests[0].began
    # By the nominal latency, so that a slow mock can't make itself look busy.
    busy = len(mock.requests) * LATENCY / span / case.concurrency
    return f"{len(mock.requests):,} requests in {span:.1f} s, {busy:.1%} of the limit, at most {mock.peak()} at once"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="of work in each case, at the full limit")
    parser.add_argument("--case", type=int, nargs=4, metavar=Case._fields, help="in place of the usual ones")
    args = parser.parse_args()
    with cluster.session():
        cluster.connect(ClusterConfig())
        for case in [Case(*args.case)] if args.case else CASES:
            print(f"{case}: {measure(case, args.seconds)}", flush=True)


if __name__ == "__main__":
    main()
