"""A run of many partitions, whose tasks write its parts, gives what a small run does."""

import json
import random
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import judge_ray
from judge_ray.config.data import DataConfig
from judge_ray.data.fragments import split
from judge_ray.data.sources import open_path
from judge_ray.engines.tree import size_of_tree
from judge_ray.reduce.distributed import LargeTable
from judge_ray.runs.folder import Folder
from judge_ray.scoring import ingest, partitions, results
from judge_ray.scoring.workers import Workers
from tests import scripted
from tests.running import logprobs

pytestmark = pytest.mark.usefixtures("ray_running")
ROWS = random.Random(0).sample(list(scripted.summaries(200)), 200)
NEW = random.Random(0).sample([*scripted.summaries(150, seed=1), {"id": "broken", "context": "Alone."}], 151)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("partitions")


@pytest.fixture(scope="module")
def judge(home):
    return [*scripted.judge(home, assistant=False, log=home / "calls"), "task.ranges=[1-5,2-6]"]


@pytest.fixture(scope="module")
def audited(home, judge, ray_running):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitions, "PARTITION_ROWS", 16)
        return judge_ray.audit(scripted.write_jsonl(home / "items.jsonl", ROWS), *judge, output=home / "large")


def test_each_partition_has_one_cache_file_and_its_own_items_logprobs(audited, home):
    items = [pd.read_parquet(file) for file in sorted((home / "large" / "items.parquet").iterdir())]
    parts = [pd.read_parquet(file) for file in sorted((home / "large" / "logprobs").iterdir())]
    assert len(items) > partitions.SMALL_RUN
    assert [set(part["id"]) for part in parts] == [set(each["id"]) for each in items]
    assert sum(each["context"].nunique() for each in items) == 50
    assert [len(list(folder.iterdir())) for folder in home.glob("large/cache/v2/*/*")] == [1] * len(items)


def test_a_small_run_reuses_all_its_work_and_has_the_same_metrics(audited, home, judge):
    small = judge_ray.audit(home / "items.jsonl", *judge, output=home / "small", cache=home / "large" / "cache")
    assert (home / "small" / "items.parquet").is_file()
    assert (small.record["prompts_computed"], small.record["prompts_reused"]) == (0, 400)
    pd.testing.assert_frame_equal(logprobs(home / "small"), logprobs(home / "large"))
    pd.testing.assert_frame_equal(small.metrics, audited.metrics, check_exact=True)
    calls = map(json.loads, (home / "calls").read_text().splitlines())
    assert sum(call["count"] for call in calls) == 400


def test_a_large_apply_writes_parts_that_read_as_the_small_ones_file(audited, home, monkeypatch):
    path, output = scripted.write_jsonl(home / "new.jsonl", NEW), home / "applied"

    def tables():
        judge_ray.apply(audited, path, output=output)
        results, judgments, errors = (
            pd.read_parquet(output / f"{n}.parquet") for n in ("results", "judgments", "errors")
        )
        return results, judgments.sort_values(["id", "variant", "method"], ignore_index=True), errors

    with monkeypatch.context() as patch:
        patch.setattr(partitions, "PARTITION_ROWS", 16)
        large = tables()
    assert len(list((output / "results.parquet").iterdir())) > 1
    assert large[0]["id"].tolist() == [row["id"] for row in NEW]
    assert large[2]["id"].tolist() == ["broken"]
    for parts, file in zip(large, tables(), strict=True):
        pd.testing.assert_frame_equal(parts, file)
    assert (output / "results.parquet").is_file()


def test_the_audited_judge_explodes_lists_as_apply_does(audited, home):
    rows = [
        {"context": f"Article {count}.", "response": [f"Summary {at}, q=0.{count}{at}" for at in range(count)]}
        for count in (2, 0, 3)
    ]
    table, explode = pa.Table.from_pylist(rows), "data.explode=[response]"
    applied = judge_ray.apply(audited, table, explode, output=home / "exploded").results
    stage = judge_ray.AuditedJudge(audited, explode)
    assert len(applied) == 5
    pd.testing.assert_frame_equal(stage(table).to_pandas(), applied.drop(columns="id"))
    assert len(stage(table[1:2])) == 0


def test_shuffled_rows_in_many_files_cost_little_more_than_their_prefix_tree(tmp_path, monkeypatch, full):
    if not full:
        pytest.skip("runs with --full")
    draw = random.Random(0)
    rows = [{**row, "context": f"{row['context']} {'It goes on. ' * 60}"} for row in scripted.summaries(640, 8)]
    draw.shuffle(rows)
    (folder := tmp_path / "items").mkdir()
    for number in range(16):
        scripted.write_jsonl(folder / f"{number}.jsonl", rows[number::16])
    settings = [*scripted.judge(tmp_path, assistant=False, free=True, tree=True), "task.ranges=[1-5,2-6]"]
    prompts = judge_ray.command("plan", folder, *settings, output=tmp_path / "plan").table("prompts")
    monkeypatch.setattr(ingest, "SMALL_BYTES", 0)
    monkeypatch.setattr(ingest, "FRAGMENT_BYTES", 100_000)
    computed = judge_ray.command("score", folder, *settings, output=tmp_path / "run").record["tokens_computed"]["main"]
    print(f"{computed / size_of_tree(list(prompts['token_ids'])):.3f} times the tree")
    assert 1 <= computed / size_of_tree(list(prompts["token_ids"])) <= 1.1


def test_parts_of_results_are_even_when_the_input_is_sorted_by_document(tmp_path):
    out, lows = Folder.at(str(tmp_path)), [index << 56 for index in range(40)]
    for partition in partitions.partitions_at(out, lows):
        order = pa.array([partition.low] * 1000, pa.uint64())
        partition.write(pa.table({"order": order, "row": np.arange(1000) + partition.number * 1000}), 40_000)
    starts = results._first_rows(partitions.stored_partitions(out), Workers())
    assert np.diff([*starts, 40_000]).max() < 4400


def test_apply_stops_if_its_work_leaves_the_cache_before_the_results_are_written(audited, home, monkeypatch):
    def cleared(job, policy, out, cache, *rest):
        shutil.rmtree(cache.path)
        results.write_results(job, policy, out, cache, *rest)

    shutil.copytree(home / "large" / "cache", home / "lost" / "cache")
    monkeypatch.setattr("judge_ray.commands.apply.write_results", cleared)
    with pytest.raises(judge_ray.RunError, match="went missing"):
        judge_ray.apply(audited, home / "items.jsonl", output=home / "lost")


def test_a_partition_whose_items_all_failed_leaves_the_others_judgments(judge, home, monkeypatch):
    rows = [*ROWS, *({"id": f"broken {index}", "context": "Alone."} for index in range(150))]
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 16)
    monkeypatch.setattr(LargeTable, "shard_rows", 1)
    settings = ["method.max_rows=100", "max_failed=1", f"cache={home}/large/cache", f"output={home}/holes"]
    judge_ray.audit(scripted.write_jsonl(home / "holes.jsonl", rows), *judge, *settings)
    assert set(pd.read_parquet(home / "holes" / "all_judgments")["id"]) == {row["id"] for row in ROWS}


def test_a_parquet_file_is_split_by_the_size_of_its_text_and_not_of_its_dictionary(tmp_path):
    table = pa.table(
        {"context": pa.array(["word " * 2000] * 1000), "response": pa.array(["x"] * 1000, pa.string_view())}
    )
    pq.write_table(table, tmp_path / "shared.parquet", row_group_size=100)
    assert len(split(open_path(str(tmp_path / "shared.parquet"), DataConfig(), set()), 1_100_000)) == 10


def test_apply_takes_a_column_of_string_views(audited, home):
    table = pa.Table.from_pylist(ROWS).append_column("note", pa.array(["mine"] * 200, pa.string_view()))
    run = judge_ray.apply(audited, table, output=home / "views", cache=home / "large" / "cache")
    assert set(run.results["note"]) == {"mine"}
