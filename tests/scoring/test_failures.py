"""Items that can't be judged, and actors that die of them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import judge_ray
from judge_ray.runs.folder import Folder
from judge_ray.runs.lock import exclusive
from tests import scripted
from tests.running import logprobs, record

pytestmark = pytest.mark.usefixtures("ray_running")


def audit(tmp_path, rows, *overrides, **faults):
    judge = scripted.judge(tmp_path, assistant=False, log=tmp_path / "calls", **faults)
    path = scripted.write_jsonl(tmp_path / "items.jsonl", rows)
    return judge_ray.audit(path, *judge, *overrides, output=tmp_path / "run")


def events(tmp_path, kind):
    lines = map(json.loads, (tmp_path / "calls").read_text().splitlines())
    return [line for line in lines if line["event"] == kind]


def test_failed_items_are_listed_and_the_rest_finish(tmp_path):
    rows = list(scripted.summaries(40))
    rows[3]["response"] = "very long " * 5000
    rows[11]["response"] = "UNANSWERABLE"
    rows[22]["response"] = "LETHAL"
    with pytest.raises(judge_ray.RunError, match="3 of 40 items failed") as failure:
        audit(tmp_path, rows, nan="UNANSWERABLE", poison="LETHAL", oom_above=6)
    run = failure.value.run
    reasons = run.table("errors").set_index("id")["reason"]
    assert "context is 4,096" in reasons["s0-3"]
    assert "not finite" in reasons["s0-11"]
    assert "died" in reasons["s0-22"]
    judged = {row["id"] for row in rows} - set(reasons.index)
    assert set(run.judgments["id"]) == judged
    assert len(logprobs(tmp_path / "run")) == len(judged) * 4
    assert "3 failed" in run.summary

    loads = len(events(tmp_path, "load"))
    assert audit(tmp_path, rows, "max_failed=0.1").record["items_failed"] == 3
    assert len(events(tmp_path, "load")) == loads


def test_probabilities_that_add_up_to_more_than_one_are_an_error_and_are_asked_again(tmp_path):
    rows = list(scripted.summaries(40))
    run = audit(tmp_path, rows, "max_failed=0.1", excess="Summary 7,")
    assert run.table("errors").values.tolist() == [["s0-7", "main: the labels' probabilities add up to more than 1"]]

    part = max((tmp_path / "run" / "cache").rglob("*.parquet"), key=lambda path: path.stat().st_size)
    stored = pq.read_table(part)
    edited = stored.to_pylist()
    next(row for row in edited if not row["error"])["logprobs"] = [-0.5] * 5
    pq.write_table(pa.Table.from_pylist(edited, stored.schema), part)
    run = audit(tmp_path, rows)
    assert (run.record["items_failed"], run.record["prompts_computed"]) == (0, 4 + 1)


def test_a_run_in_which_all_fail_stops_early_and_reduce_says_what_is_missing(tmp_path):
    with pytest.raises(judge_ray.RunError, match=r"Stopped early.*not finite"):
        audit(tmp_path, scripted.summaries(4000), nan="Summary")
    assert sum(event["count"] for event in events(tmp_path, "call")) < 4000
    with pytest.raises(judge_ray.RunError, match=r"unfinished\. [\d,]+ items lack [\d,]+ prompts \(coherence 0-4 main"):
        judge_ray.command("reduce", output=tmp_path / "run")


@pytest.mark.parametrize("per_document", [1, 10_000])
def test_two_actors_on_two_cpus_share_the_work(tmp_path, per_document):
    audit(tmp_path, scripted.summaries(600, per_document), "actors=2", sleep=0.004)
    shares = record(tmp_path / "run")["items_by_actor"].values()
    assert len(shares) == 2
    assert sum(shares) == 600
    assert min(shares) > 60  # One actor may start seconds before the other. benchmarks/scale.py has the balance.


def test_gpus_that_the_cluster_can_never_have_are_refused(tmp_path):
    with pytest.raises(judge_ray.InputError, match="can never hold"):
        audit(tmp_path, scripted.summaries(8), "cluster.gpus_per_actor=64")


def test_a_second_run_stays_out_of_a_folder_in_use(tmp_path):
    with exclusive(Folder.at(str(tmp_path / "run"))), pytest.raises(judge_ray.RunError, match="Another run"):
        audit(tmp_path, scripted.summaries(8))
