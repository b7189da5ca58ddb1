"""How format_1.tar.gz was made. It runs only in a checkout of release c9f36cf, and the archive is never made again.

Usage: python -m tests.released.make_format_1 EMPTY_FOLDER
"""

import os
import socket
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from judge_ray.cli import main
from tests import scripted
from tests.endpoint.mock import Mock
from tests.users_ray import running_ray

MAIN = ["engine.module=tests.scripted", "judge.main=models/main"]
PAIR = [*MAIN, "judge.assistant=models/assistant"]
SCORES = ["data.path=items.jsonl", "task.ranges=[0-4,1-5]"]


def run(*arguments, code=0):
    assert main(arguments) == code, arguments


def write_inputs():
    for role in ("main", "assistant"):
        scripted.make_model(Path("models", role), note=role)
    scripted.write_jsonl(Path("items.jsonl"), scripted.summaries(48))
    scripted.write_jsonl(Path("few.jsonl"), scripted.summaries(4, per_document=1))
    scripted.write_jsonl(Path("new.jsonl"), scripted.summaries(12, seed=1))
    scripted.write_jsonl(Path("new_pairs.jsonl"), scripted.pairs(20, seed=1))
    pairs = pd.DataFrame(scripted.pairs(120))
    pairs.assign(human=pairs["human"][:40]).to_json("pairs.jsonl", orient="records", lines=True)
    pairs[40:60][["id", "human"]].to_csv("later.csv", index=False)
    pairs.assign(verdict_ab=pairs["human"], verdict_ba=["a", "b", "b"] * 40).to_csv("verdicts.csv", index=False)
    items = pd.DataFrame(scripted.summaries(48))
    items.assign(given=items["response"].str[-4:]).to_csv("given.csv", index=False)


def write_runs():
    run("audit", *PAIR, *SCORES, "output=scores")
    run("reduce", "-m", "output=scores", "method.lam=0.1,1")
    run("audit", *MAIN, "task=pairwise", "data.path=pairs.jsonl", "output=pairs")
    run("reduce", "output=pairs", "data.human_path=later.csv")
    run("apply", "audit=scores", "data.path=new.jsonl", "output=applied_scores")
    run("apply", "audit=pairs", "data.path=new_pairs.jsonl", "output=applied_pairs")
    pd.read_parquet("scores/logprobs").to_parquet("table.parquet")
    run("reduce", "logprobs=table.parquet", "data.path=items.jsonl", "output=table")
    run("reduce", "data.path=given.csv", "data.scores.coherence=given", "output=given")
    run("reduce", "task=pairwise", "data.path=verdicts.csv", "output=verdicts")
    run("audit", "-m", *MAIN, *SCORES, "task.template=range_last,paper", "output=sweep")
    run("compare", "scores", "sweep/task.template=paper", "--output", "comparison")
    run("plan", *MAIN, "data.path=few.jsonl", "output=planned")
    run("score", *MAIN, *SCORES)
    run("audit", "judge.main=HuggingFaceTB/SmolLM2-135M-Instruct", *SCORES, "data.path=few.jsonl", "output=real")

    run("score", *MAIN, *SCORES, "data.limit=20", "output=begun", "cache=unfinished/cache")
    with patch("judge_ray.scoring.stage._compute", side_effect=KeyboardInterrupt):
        run("audit", *MAIN, *SCORES, "output=unfinished", code=130)

    listener = socket.create_server(("127.0.0.1", 8931))
    with patch("socket.create_server", return_value=listener), Mock() as mock:
        run("audit", *mock.overrides, *SCORES, "output=endpoint")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    write_inputs()
    with running_ray():
        write_runs()
