"""A run replaces or deletes only files that it wrote, and never good results with none."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import scripted
from tests.commands.conftest import PAIRS, SCORES, config, contents
from tests.running import ROOT, judge_ray


def test_an_input_in_the_run_folder_is_not_overwritten(run):
    run("plan", *SCORES, "output=D")
    pd.read_json("items.jsonl", lines=True).to_parquet("D/items.parquet")
    before = contents("D")
    assert "items.parquet" in run("audit", *SCORES, "data.path=D/items.parquet", "output=D", code=2)
    assert contents("D") == before


def test_a_runs_own_table_is_no_input_for_the_same_folder(run):
    before = contents("A")
    assert "lies where the run writes" in run("audit", *SCORES, "data.path=A/items.parquet", "output=A", code=2)
    assert contents("A") == before


@pytest.mark.parametrize("name", ["config.yaml", "logprobs/x.parquet", "report.html", "calibrators/coherence.json"])
@pytest.mark.parametrize("folder", ["D", "A"])
def test_a_users_file_under_a_runs_name_stops_the_run(run, folder, name):
    run("plan", *SCORES, "output=D")
    Path(folder, name).parent.mkdir(exist_ok=True)
    Path(folder, name).write_text("mine")
    assert name in run("audit", *SCORES, f"output={folder}", code=2)
    assert Path(folder, name).read_text() == "mine"


def test_notes_beside_the_calibrators_stay_and_are_not_read(run):
    for name in ("notes.txt", "mine.json"):
        Path("A/calibrators", name).write_text("mine")
    run("audit", *SCORES, "output=A")
    run("apply", "audit=A", "data.path=new.jsonl", "cache=cache", "output=applied")
    assert [Path("A/calibrators", name).read_text() for name in ("notes.txt", "mine.json")] == ["mine"] * 2


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("comparison.html", ["compare", "A", "other", "--output", "D"]),
        ("sweep.parquet", ["audit", "-m", *SCORES, "seed=0,1", "output=D"]),
        ("prompts.parquet", ["plan", *SCORES, "output=D"]),
    ],
)
def test_comparisons_sweeps_and_plans_replace_only_their_own(run, name, command):
    run(*command)
    run(*command)
    Path("D", name).write_text("mine")
    assert name in run(*command, code=2)
    assert Path("D", name).read_text() == "mine"


@pytest.mark.parametrize("rows", ["data.limit=null", "data.limit=8"], ids=["stopped early", "to the end"])
def test_a_rerun_in_which_every_item_fails_leaves_the_results(run, rows):
    before = contents("A")
    assert "of the probability" in run("audit", *SCORES, "output=A", rows, "task.min_label_mass=0.99", code=1)
    assert contents("A") == before
    run("reduce", "output=A")


@pytest.mark.parametrize("change", ["data.filter.system='system 1'", "task.ranges=[1-5]"])
def test_other_work_gets_a_default_folder_of_its_own(run, change):
    run("audit", *SCORES)
    (first,) = Path("runs").iterdir()
    before = contents(first)
    run("audit", *SCORES, change)
    run("audit", *SCORES, change)
    assert contents(first) == before
    assert len(list(Path("runs").iterdir())) == 2
    assert str(first.absolute()) + "\n" in run("audit", *SCORES)


def test_other_work_in_a_named_folder_says_what_it_replaces(run):
    assert "replaces" not in run("audit", *SCORES, "output=A")
    assert "earlier results, which had other task.ranges" in run("audit", *SCORES, "task.ranges=[1-5]", "output=A")


def test_a_reduction_is_not_written_over_another_audit(run):
    before = contents("other")
    assert "holds an audit" in run("reduce", "audit=A", "output=other", code=2)
    assert contents("other") == before


@pytest.mark.parametrize("afresh", ["judge.main=second", "data.limit=40", "task.ranges=[1-5]"])
def test_a_reduction_refuses_a_source_that_has_changed(run, afresh):
    run("reduce", "audit=A", "output=B")
    run("audit", *SCORES, afresh, "output=A")
    before = contents("B")
    assert "audit=DIR" in run("reduce", "output=B", code=2)
    assert contents("B") == before
    run("reduce", "audit=A", "output=B")
    assert config("B")["judge"] == config("A")["judge"]


def test_a_sweep_of_reductions_moves_with_its_audit(run):
    run("reduce", "-m", "output=A", "seed=1,2")
    metrics = pd.read_parquet("A/seed=1/metrics.parquet")
    shutil.move("A", "moved")
    run("reduce", "output=moved/seed=1")
    pd.testing.assert_frame_equal(pd.read_parquet("moved/seed=1/metrics.parquet"), metrics)


def test_an_untouched_export_is_rewritten(run):
    run("audit", *PAIRS, "data.human_path=first.csv", "report.agreement=0.85", "output=P")
    for limit in (5, 30):
        assert "edited" not in run("reduce", "audit=P", "output=B", f"report.export_limit={limit}")
        assert len(pd.read_csv("B/to_label.csv")) == limit


def test_run_folders_are_not_data(run, monkeypatch):
    Path("folder").mkdir()
    shutil.copy("items.jsonl", "folder")
    shutil.copytree("cache", "folder/cache")
    monkeypatch.chdir("folder")
    line = ["audit", *SCORES, "data.path=.", "judge.main=../main"]
    assert all("48 items, 0 failed" in run(*line, *more) for more in ([], [], ["output=."], ["output=."]))


def test_a_commit_that_was_cut_short_is_completed_by_the_next_reader(run, monkeypatch):
    from judge_ray.runs.folder import Folder

    run("audit", *SCORES, "task.ranges=[1-5]", "output=whole")
    move, moves = Folder.move, []

    def dying(*arguments):
        moves.append(arguments)
        if len(moves) == 4:
            raise KeyboardInterrupt
        move(*arguments)

    monkeypatch.setattr(Folder, "move", dying)
    run("audit", *SCORES, "task.ranges=[1-5]", "output=A", code=130)
    run("compare", "A", "other")
    for name in ("metrics.parquet", "logprobs"):
        pd.testing.assert_frame_equal(pd.read_parquet(f"A/{name}"), pd.read_parquet(f"whole/{name}"))
    assert contents("A").keys() - {name for name in contents("A") if "logs/" in name} == contents("whole").keys()


def test_a_record_cannot_claim_a_file_outside_its_folder(run):
    record = json.loads(Path("A/run.json").read_text())
    Path("A/run.json").write_text(json.dumps(record | {"files": record["files"] | {"logprobs/../../items.jsonl": ""}}))
    assert "damaged" in run("audit", *SCORES, "output=A", code=2)
    assert Path("items.jsonl").exists()


def test_reduce_names_a_folder_of_apply(run):
    run("apply", "audit=A", "data.path=new.jsonl", "cache=cache", "output=applied")
    assert "results of `apply`" in run("reduce", "audit=applied", "output=z", code=2)
    assert not Path("z").exists()


def given_scores(name):
    rows = [
        {**row, "system": name if index % 2 else "plain", "given": 1 + 3 * (index % 2) + index % 3}
        for index, row in enumerate(scripted.summaries(200))
    ]
    scripted.write_jsonl(Path("given.jsonl"), rows)
    return ["reduce", "data.path=given.jsonl", "data.scores.coherence=given", "output=given"]


def test_a_name_outside_ascii_is_printed_in_an_ascii_locale(run):
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "mod\\xe8le" in judge_ray(*given_scores("modèle"), env=ascii_only)


def test_a_terminals_codes_in_a_name_are_shown_as_text(run):
    printed = run(*given_scores("bad\x1b[2J\x1b]0;title\x07\u202e"))
    assert "bad\\x1b[2J" in printed
    assert not set(printed) & set("\x1b\x07\u202e")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_reading_leaves_no_copy_of_the_text(run, tmp_path, number):
    """A reader that signals its own process, once it has read some rows."""
    (scratch := tmp_path / "scratch").mkdir()
    script = f"""
import os, sys
from judge_ray import cli
from judge_ray.data.batch import Batch
read = Batch.read
def signalling(*arguments):
    os.kill(os.getpid(), {int(number)})
    return read(*arguments)
Batch.read = signalling
sys.exit(cli.main())
"""
    line = [sys.executable, "-c", script, "audit", *SCORES, "output=new"]
    ended = subprocess.run(
        line, env={"PYTHONPATH": str(ROOT), "TMPDIR": str(scratch)}, capture_output=True, check=False
    )
    assert ended.returncode == 128 + number, ended.stderr
    assert not list(scratch.iterdir())
    assert not Path("new").exists()


def test_a_pending_commit_follows_no_link_out_of_its_folder(run):
    Path("mine").mkdir()
    Path("A/unfinished/link").mkdir(parents=True)
    Path("A/link").symlink_to("../mine")
    for name in ("mine/old.txt", "A/unfinished/link/new.txt"):
        Path(name).write_text("text")
    record = json.loads(Path("A/run.json").read_text())
    record["files"]["link/new.txt"] = ""
    record["commit"] = {"folder": "unfinished", "replaced": {"link/old.txt": ""}}
    Path("A/run.json").write_text(json.dumps(record))
    run("compare", "A", "other")
    assert [file.name for file in Path("mine").iterdir()] == ["old.txt"]
