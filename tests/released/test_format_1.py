"""Folders that release c9f36cf wrote open whole: the same judgments, with no prompt computed again."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import judge_ray
from judge_ray.cli import main
from tests.released.make_format_1 import MAIN, PAIR, SCORES

REDUCED = ["scores", "scores/method.lam=0.1", "pairs", "table", "given", "verdicts", "sweep/task.template=paper"]
REDUCED += ["real", "endpoint"]


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format_1.tar.gz")) as archive:
        for folder in ("now", "then"):
            archive.extractall(tmp_path / folder, filter="data")
    monkeypatch.chdir(tmp_path / "now")


def run(*arguments, code=0):
    assert main(list(arguments)) == code


def record(folder):
    return json.loads(Path(folder, "run.json").read_text())


def assert_same(folder, name, earlier=None):
    now, then = (pd.read_parquet(path) for path in (f"{folder}/{name}", f"../then/{earlier or folder}/{name}"))
    order = [column for column in then if column in ("id", "criterion", "variant", "method", "split", "metric", "role")]
    now, then = (table.sort_values(order, ignore_index=True) for table in (now, then))
    pd.testing.assert_frame_equal(now, then, atol=1e-7, rtol=1e-6)


def test_every_folder_opens_and_opening_changes_nothing():
    records = sorted(Path().rglob("run.json"))
    assert len(records) == 18
    for file in records:
        opened, then = judge_ray.Run.open(file.parent), json.loads(Path("../then", file).read_text())
        assert opened.recommended_method == then.get("recommended_method")
        assert all(opened.record[key] == then[key] for key in ("items", "details", "models") if key in then)
        assert file.read_bytes() == Path("../then", file).read_bytes()


@pytest.mark.parametrize("folder", REDUCED)
def test_reduce_gives_the_same_results(folder):
    for _ in range(2):  # From format 1, and then from what that has become.
        run("reduce", f"output='{folder}'")
        for name in ("judgments.parquet", "metrics.parquet"):
            assert_same(folder, name)


@pytest.mark.parametrize(
    ("folder", "line"),
    [
        ("scores", [*PAIR, *SCORES]),
        ("pairs", [*MAIN, "task=pairwise", "data.path=pairs.jsonl", "data.human_path=later.csv"]),
        ("endpoint", ["engine=openai", "engine.args.base_url=http://127.0.0.1:8931/v1", "judge.main=large", *SCORES]),
    ],
)
def test_the_same_audit_computes_no_prompt(folder, line):
    run("audit", *line, f"output={folder}")
    assert record(folder)["prompts_computed"] == 0
    for name in ("judgments.parquet", "logprobs"):
        assert_same(folder, name)


def test_a_real_models_work_is_found():
    line = ["judge.main=HuggingFaceTB/SmolLM2-135M-Instruct", *SCORES, "data.path=few.jsonl", "output=real"]
    run("score", *line, f"judge.main_revision={record('real')['models']['main']['revision']}")
    assert record("real")["prompts_computed"] == 0


def test_labels_that_came_later_stay_through_a_new_audit():
    run("audit", *MAIN, "task=pairwise", "data.path=pairs.jsonl", "output=pairs")
    assert_same("pairs", "metrics.parquet")


@pytest.mark.parametrize(("audit", "data"), [("scores", "new.jsonl"), ("pairs", "new_pairs.jsonl")])
def test_apply_follows_the_calibrators(audit, data):
    line = ["apply", f"audit={audit}", f"data.path={data}", f"output=applied_{audit}"]
    run(*line, "judge.chat_kwargs.date=today", code=2)
    run(*line)
    assert record(f"applied_{audit}")["prompts_computed"] == 0
    for name in ("results.parquet", "judgments.parquet"):
        assert_same(f"applied_{audit}", name)


def test_an_unfinished_run_says_what_it_lacks_and_resumes(ray_running, capsys):
    run("reduce", "output=unfinished", code=1)
    assert "28 items lack 56 prompts" in capsys.readouterr().err
    run("audit", *MAIN, *SCORES, "output=unfinished")
    assert (record("unfinished")["prompts_computed"], record("unfinished")["prompts_reused"]) == (56, 40)
    assert_same("unfinished", "judgments.parquet", "sweep/task.template=range_last")
    assert not Path("unfinished/unfinished").exists()


def test_a_sweep_a_comparison_and_a_plan_are_run_again_in_their_folders():
    run("audit", "-m", *MAIN, *SCORES, "task.template=range_last,paper", "output=sweep")
    assert [record(file.parent)["prompts_computed"] for file in Path("sweep").glob("task*/run.json")] == [0, 0]
    run("compare", "scores", "sweep/task.template=paper", "--output", "comparison")
    run("plan", *MAIN, "data.path=few.jsonl", "output=planned")
    for folder, name in (("sweep", "sweep"), ("comparison", "comparison"), ("planned", "prompts")):
        assert_same(folder, f"{name}.parquet")


def test_a_scored_run_is_reduced():
    (folder,) = Path("runs").iterdir()
    run("reduce", f"output={folder}")
    assert_same(folder, "judgments.parquet", "sweep/task.template=range_last")


def test_a_users_file_in_a_released_folder_is_not_taken_for_the_runs():
    Path("planned/items.parquet").write_text("mine")
    run("audit", *MAIN, *SCORES, "output=planned", code=2)
    assert Path("planned/items.parquet").read_text() == "mine"


def test_labels_that_came_later_are_a_round_that_can_be_withdrawn():
    run("reduce", "output=pairs", "data.withdraw_labels=[1]")
    assert pd.read_parquet("pairs/roster.parquet")["human.overall"].count() == 40


def test_a_tables_later_labels_stay():
    """The folder is given what the release left of a second file: the labels in its index, and the file's name."""
    config = Path("table/config.yaml")
    config.write_text(config.read_text().replace("human_path: null", "human_path: gone.csv"))
    items = pd.read_json("items.jsonl", lines=True)
    items.assign(coherence=items["coherence"][:10]).to_json("items.jsonl", orient="records", lines=True)
    run("reduce", "output=table")
    assert_same("table", "metrics.parquet")
