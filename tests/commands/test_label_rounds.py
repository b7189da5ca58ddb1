"""Human labels live in the run folder, and add up over rounds."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import judge_ray
from tests import scripted
from tests.commands.conftest import PAIRS, SCORES, contents


def labels(folder, column="human.overall"):
    return pd.read_parquet(f"{folder}/roster.parquet").set_index("id")[column].dropna()


def test_labels_join_an_audit_of_a_data_frame(run):
    judge_ray.audit(pd.read_json("pairs.jsonl", lines=True), *PAIRS[:-1], output="F")
    assert "absent.csv" in run("reduce", "output=F", "data.human_path=absent.csv", code=2)
    assert "200 from round 1 (first.csv)" in run("reduce", "output=F", "data.human_path=first.csv")
    assert "accuracy" in set(pd.read_parquet("F/metrics.parquet").dropna(subset="value")["metric"])


@pytest.mark.parametrize("folder", ["P", "table"])
def test_late_labels_need_neither_the_data_nor_the_first_working_folder(run, monkeypatch, folder):
    run("reduce", "logprobs=P/logprobs", "data.path=pairs.jsonl", "output=table")
    Path("pairs.jsonl").unlink()
    Path("elsewhere").mkdir()
    pd.read_csv("first.csv").set_axis(["key", "vote"], axis=1).to_csv("elsewhere/votes.csv", index=False)
    monkeypatch.chdir("elsewhere")
    run("reduce", f"output=../{folder}", "data.human_path=votes.csv", "data.columns.id=key", "data.columns.human=vote")
    run("reduce", f"output=../{folder}", "data.human_path=../second.csv")
    assert len(labels(f"../{folder}")) == 230


def test_a_filled_in_export_adds_to_the_earlier_labels(run):
    run("reduce", "output=P", "data.human_path=first.csv", "report.agreement=0.85")
    export = pd.read_csv("P/to_label.csv", dtype=str)
    export.loc[:9, "overall"] = "a"
    export.to_csv("P/to_label.csv", index=False)
    printed = run("reduce", "output=P", "data.human_path=P/to_label.csv")
    assert (len(labels("P")), len(labels("P", "escalated.overall"))) == (200, 10)
    assert "200 from round 1 (first.csv)" in printed and "10 from round 2 (P/to_label.csv)" in printed


def test_a_later_label_replaces_an_earlier_one_until_its_round_is_withdrawn(run):
    run("reduce", "output=P", "data.human_path=first.csv")
    first, metrics = labels("P"), pd.read_parquet("P/metrics.parquet")
    pd.read_csv("first.csv")[:7].assign(human="tie").to_csv("corrections.csv", index=False)
    assert "7 replace an earlier label" in run("reduce", "output=P", "data.human_path=corrections.csv")
    # The audit's own line, which names the first file again, takes no correction back.
    run("audit", *PAIRS, "data.human_path=first.csv", "output=P")
    run("reduce", "audit=P", "output=B")
    assert (labels("P") == 0.5).sum() == (labels("B") == 0.5).sum() == 7
    assert "no round 3" in run("reduce", "output=P", "data.withdraw_labels=[3]", code=2)
    assert "withdrawn" in run("reduce", "output=P", "data.withdraw_labels=[2]")
    for folder in ("P", "B"):
        run("reduce", f"output={folder}")
        pd.testing.assert_series_equal(labels(folder), first)
        pd.testing.assert_frame_equal(pd.read_parquet(f"{folder}/metrics.parquet"), metrics)


def test_withdrawing_a_round_restores_the_datas_own_labels(run):
    own = labels("A", "human.coherence")
    Path("later.csv").write_bytes("Notes\r\nID;Human;Note\r\ns0-1;4,5;très bien\r\ns0-2;;\r\n".encode("cp1252"))
    printed = run("reduce", "output=A", "data.human_path=later.csv", "data.human_encoding=cp1252")
    assert "48 from the data" in printed and "1 replace an earlier label" in printed
    assert labels("A", "human.coherence").to_dict() == own.to_dict() | {"s0-1": 4.5}
    run("reduce", "output=A", "data.withdraw_labels=[1]")
    pd.testing.assert_series_equal(labels("A", "human.coherence"), own)


def test_each_file_of_a_folder_must_give_labels(run):
    Path("rounds").mkdir()
    shutil.copy("first.csv", "rounds")
    pd.read_csv("second.csv").rename(columns={"human": "verdict"}).to_csv("rounds/second.csv", index=False)
    assert "rounds/second.csv" in run("reduce", "output=P", "data.human_path=rounds", code=2)
    pd.read_csv("second.csv").rename(columns={"human": "overall"}).to_csv("rounds/second.csv", index=False)
    run("reduce", "output=P", "data.human_path=rounds")
    assert len(labels("P")) == 230


def test_a_label_does_not_follow_its_id_to_another_response(run, ray_on):
    run("reduce", "output=P", "data.human_path=first.csv")
    pairs = pd.read_json("pairs.jsonl", lines=True)
    pairs.loc[:2, ["response_a", "response_b"]] = pairs.loc[:2, ["response_b", "response_a"]].to_numpy()
    pairs.to_json("pairs.jsonl", orient="records", lines=True)
    assert "3 more are not used" in run("audit", *PAIRS, "output=P")
    assert len(labels("P")) == 197


def test_a_sample_keeps_the_labelled_items_and_a_limit_says_which_it_lacks(run):
    for given in (["data.human_path=second.csv"], []):
        run("audit", *PAIRS, "data.sample=20", *given, "output=S")
        assert len(labels("S")) == 30
    printed = run("audit", *PAIRS, "data.limit=150", "data.human_path=first.csv", "output=L")
    assert "150 from round 1 (first.csv); 50 more are for items that are not in this run" in printed


def test_labels_join_on_derived_ids(run):
    scripted.write_jsonl(Path("bare.jsonl"), ({**row, "id": None, "coherence": None} for row in scripted.summaries(48)))
    run("audit", *SCORES, "data.path=bare.jsonl", "data.columns.id=null", "output=D")
    derived = pd.read_parquet("D/roster.parquet")["id"][5]
    Path("later.csv").write_text(f"id,human\n{derived},2\n")
    run("reduce", "output=D", "data.human_path=later.csv")
    assert labels("D", "human.coherence").to_dict() == {derived: 2}


@pytest.mark.parametrize("command", [["reduce"], ["audit", *SCORES, "data.limit=3"]], ids=lambda line: line[0])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,human\ns0-1,3\n7,3\n", "line 3: no item has the id '7'"),
        ("id,human\ns0-1,3\ns0-1,4\n", "another label at labels.csv, line 2"),
        ("id,human\n,3\n", "line 2: this label has no id"),
        ("key,human\ns0-1,3\n", "no column 'id'"),
        ("id,grade\ns0-1,3\n", "data.columns.human=COLUMN"),
        ("id,human\ns0-1,\n", "gives no label"),
    ],
)
def test_no_label_is_lost_silently(run, command, content, message):
    Path("labels.csv").write_text(content)
    before = contents("A")
    assert message in run(*command, "output=A", "data.human_path=labels.csv", code=2)
    assert contents("A") == before


def test_a_reductions_own_labels_reach_its_sweep(run):
    run("reduce", "output=P", "data.human_path=first.csv")
    run("reduce", "audit=P", "output=B", "data.human_path=second.csv")
    run("reduce", "-m", "output=B", "seed=1,2")
    assert (len(labels("P")), len(labels("B/seed=1"))) == (200, 230)


def test_a_glob_takes_a_filled_in_export(run):
    run("reduce", "output=P", "data.human_path=first.csv", "report.agreement=0.85")
    pd.read_csv("P/to_label.csv", dtype=str)[:5].assign(overall="a").to_csv("P/to_label.csv", index=False)
    run("reduce", "output=P", "data.human_path=P/*.csv")
    assert len(labels("P", "escalated.overall")) == 5


def test_more_rows_take_no_correction_back(run):
    line = ["audit", *PAIRS, "data.human_path=first.csv", "output=L"]
    run(*line, "data.limit=150")
    pd.read_csv("first.csv")[:7].assign(human="tie").to_csv("corrections.csv", index=False)
    run("reduce", "output=L", "data.human_path=corrections.csv")
    run(*line)
    assert (len(labels("L")), (labels("L") == 0.5).sum()) == (200, 7)


def test_a_deleted_table_of_labels_is_said_to_be_gone(run):
    run("reduce", "output=P", "data.human_path=first.csv")
    Path("P/labels.parquet").unlink()
    assert "labels.parquet has been deleted" in run("audit", *PAIRS, "output=P")


def test_a_label_files_spelling_leaves_the_datas_own_labels_alone(run):
    pairs = pd.read_json("pairs.jsonl", lines=True).merge(pd.read_csv("first.csv"), how="left")
    pairs.assign(human=pairs["human"].map({"a": 0, "b": 1})).to_csv("numbered.csv", index=False)
    run("reduce", "logprobs=P/logprobs", "data.path=numbered.csv", "data.labels.a=0", "data.labels.b=1", "output=T")
    own = labels("T").to_dict()
    Path("votes.csv").write_text("id,vote\np0-399,1\n")
    spelling = ["data.columns.human=vote", "data.labels.a=1", "data.labels.b=0"]
    for more in (["data.human_path=votes.csv", *spelling], []):
        run("reduce", "output=T", *more)
        assert labels("T").to_dict() == own | {"p0-399": 1}


def test_a_sheet_that_returns_after_its_pairs_have_changed_is_left_out(run, ray_on):
    run("reduce", "output=P", "data.human_path=first.csv", "report.agreement=0.85")
    sheet = pd.read_csv("P/to_label.csv", dtype=str)[:5].assign(overall="a")
    sheet.to_csv("sheet.csv", index=False)
    pairs = pd.read_json("pairs.jsonl", lines=True).set_index("id")
    swapped = sheet["id"][:2]
    pairs.loc[swapped, ["response_a", "response_b"]] = pairs.loc[swapped, ["response_b", "response_a"]].to_numpy()
    pairs.reset_index().to_json("pairs.jsonl", orient="records", lines=True)
    assert "3 from round 2 (sheet.csv); 2 more are not used" in run(
        "audit", *PAIRS, "output=P", "data.human_path=sheet.csv"
    )
    sheet[2:][["id"]].assign(overall="b").to_csv("corrections.csv", index=False)
    run("reduce", "output=P", "data.human_path=corrections.csv")
    assert (len(labels("P")), labels("P", "escalated.overall").tolist()) == (200, [0, 0, 0])


def test_a_withdrawn_file_stays_so_in_its_folder_and_an_edit_back_counts(run):
    Path("rounds").mkdir()
    for label, expected in (("a", 1), ("b", 0), ("a", 1)):
        Path("rounds/1.csv").write_text(f"id,human\np0-1,{label}\n")
        run("reduce", "output=P", "data.human_path=rounds")
        assert labels("P").tolist() == [expected]
    shutil.copy("second.csv", "rounds")
    for override, count in (
        ("data.human_path=rounds", 31),
        ("data.withdraw_labels=[4]", 1),
        ("data.human_path=rounds", 1),
        ("data.human_path=rounds/second.csv", 31),
    ):
        run("reduce", "output=P", override)
        assert len(labels("P")) == count


def test_every_run_of_a_sweep_has_the_same_rounds(run):
    run("reduce", "-m", "output=P", "data.human_path=first.csv", "seed=1,2")
    run("reduce", "output=P", "data.human_path=second.csv")
    run("reduce", "-m", "output=P", "seed=1,3", "data.withdraw_labels=[2]")
    assert [len(labels(folder)) for folder in ("P", "P/seed=1", "P/seed=3")] == [200] * 3
