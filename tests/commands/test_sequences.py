"""Random commands, in folders that also hold the user's own files under a run's names."""

import json
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

from judge_ray.cli import main
from tests import scripted
from tests.commands.conftest import SCORES, config

NAMES = [
    *("config.yaml", "items.parquet", "metrics.parquet", "judgments.parquet", "results.parquet", "errors.parquet"),
    *("report.html", "to_label.csv", "labels.parquet", "roster.parquet", "prompts.parquet", "sweep.parquet", ".lock"),
    *("comparison.html", "logprobs/x.parquet", "logprobs/part-00000.parquet", "calibrators/notes.txt", "run.json"),
    *("calibrators/coherence.json", "all_judgments/x.parquet", "unfinished/items.parquet", "logs/x.log", "cache/x"),
]
OVERRIDES = [
    *("judge.main=second", "task.ranges=[1-5]", "data.limit=24", "data.sample=20", "data.filter.system='system 1'"),
    *("seed=3", "method.tune_share=0.4", "task.min_label_mass=0.99", "task.criteria=[wit]", "task=pairwise"),
    *("data.human_path=later.csv", "data.withdraw_labels=[1]", "gate.spearman.min=0.999", "report.by=[system]"),
    *("method.use=expected", "task.rubrics.coherence=[]", "data.path=absent.csv", "data.path=more.jsonl"),
]
FOLDERS = ["A", "B", "C"]


def random_command(draw):
    source, output = draw.choice(FOLDERS), f"output={draw.choice(FOLDERS)}"
    overrides = draw.sample(OVERRIDES, draw.choice([0, 0, 1, 1, 2]))
    return draw.choice(
        [
            *[["audit", *SCORES, output, *overrides]] * 3,
            ["audit", "-m", *SCORES, output, "task.ranges=[0-4],[1-5]"],
            ["score", *SCORES, output, *overrides],
            ["plan", *SCORES, output, *overrides],
            *[["reduce", output, *overrides]] * 2,
            ["reduce", f"audit={source}", output, *overrides],
            ["reduce", "-m", output, "method.fit_items=10,20", *overrides],
            ["reduce", "logprobs=other/logprobs", "data.path=items.jsonl", output],
            ["apply", f"audit={source}", "data.path=new.jsonl", "cache=cache", output, *overrides],
            ["compare", source, "other", "--output", draw.choice(FOLDERS)],
        ]
    )


def check_config_states_what_was_judged(folder, theirs):
    """The oracle: a new `score`, with nothing but the folder's config, gives the same judge, items and answers."""
    record = json.loads((folder / "run.json").read_text()) if folder / "run.json" not in theirs else {}
    if "models" not in record or folder / "config.yaml" in theirs or record["purpose"] == "apply":
        return 0
    stated = config(folder)
    stated["data"] |= {"human_path": None, "withdraw_labels": []}
    kept = {key: stated[key] for key in ("task", "data", "judge", "engine", "seed")}
    Path("oracle/experiment").mkdir(parents=True, exist_ok=True)
    Path("oracle/experiment/stated.yaml").write_text(f"# @package _global_\n{json.dumps(kept)}")
    shutil.rmtree("fresh", ignore_errors=True)
    assert main(["score", "--config-dir=oracle", "experiment=stated", "cache=cache", "output=fresh"]) in (0, 1)
    fresh = json.loads(Path("fresh/run.json").read_text())
    assert fresh["items"] == record["items"]
    assert all(fresh["provenance"][keys] == record["provenance"][keys] for keys in ("model_keys", "question_keys"))
    if "details" in record and folder / "judgments.parquet" not in theirs:
        judged, asked = pd.read_parquet(folder / "judgments.parquet"), pd.read_parquet("fresh/logprobs")
        for column in ("id", "criterion", "variant"):
            assert set(judged[column]) - {"all"} == set(asked[column])
    return 1


@pytest.mark.parametrize("seed", range(40))
def test_no_file_of_the_users_changes_and_the_config_states_what_was_judged(request, full, seed):
    if seed >= 2 and not full:
        pytest.skip("runs with --full")
    run, draw, theirs, checked = request.getfixturevalue("run"), random.Random(seed), {}, 0
    scripted.write_jsonl(
        Path("more.jsonl"),
        [*scripted.summaries(48), *({**row, "id": f"again-{row['id']}"} for row in scripted.summaries(4))],
    )
    Path("later.csv").write_text("id,human\ns0-1,2\ns0-5,4\n")
    for step in range(20):
        if step and draw.random() < 0.25:
            file = Path(draw.choice(FOLDERS), draw.choice(NAMES))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(theirs.setdefault(file, f"the user's own, from step {step}"))
        elif theirs and draw.random() < 0.3:  # The user follows the advice, and moves a file away.
            file = draw.choice(sorted(theirs))
            del theirs[file]
            file.unlink()
        line = random_command(draw)
        run(*line, code=None)
        assert {file: file.read_text() for file in theirs} == theirs, line
        for folder in [file.parent for name in FOLDERS for file in Path(name).glob("**/run.json")]:
            if (folder / "config.yaml").exists() and (step == 19 or f"output={folder.parts[0]}" in line):
                checked += check_config_states_what_was_judged(folder, theirs)
    assert checked
