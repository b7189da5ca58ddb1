"""Past `method.max_rows` or a limit on values, a sample is reduced and Ray Data judges every item."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import judge_ray
from judge_ray.config.method import MethodConfig
from judge_ray.runs.folder import Folder
from judge_ray.tasks import load_policy
from tests import scripted
from tests.simulate_pointwise import Pair

pytestmark = pytest.mark.usefixtures("ray_running")
KEY = ["id", "criterion", "variant", "method", "split"]


def every_judgment(run):
    """They must agree with the sample's own, which took the usual path."""
    every = pd.read_parquet(f"{run.location}/all_judgments")
    assert not every.duplicated(KEY).any()
    both = every.merge(run.judgments, on=KEY)
    assert both["id"].nunique() == run.judgments["id"].nunique() < every["id"].nunique() / 2
    assert "for a sample of" in " ".join(run.summary.split())
    return every, both


def test_another_tools_table_in_any_order(tmp_path):
    table, items = Pair(criteria=("coherence", "fluency")).sample(groups=100)
    lost = table["id"][0].as_py()
    shuffled = table[1:].take(np.random.default_rng(0).permutation(len(table) - 1))
    (tmp_path / "table").mkdir()
    for start in range(0, len(shuffled), 5000):
        pq.write_table(shuffled[start : start + 5000], tmp_path / "table" / f"{start}.parquet")
    run = judge_ray.command(
        "reduce", items, "method.max_rows=4000", logprobs=tmp_path / "table", output=tmp_path / "run"
    )

    every, both = every_judgment(run)
    np.testing.assert_allclose(both["value_x"], both["value_y"])
    assert run.record["items"] == 800
    assert run.table("errors")["id"].tolist() == [lost]
    assert every.groupby("criterion")["id"].nunique().to_dict() == {"coherence": 799, "fluency": 800}
    rows = table.to_pandas().query("criterion == 'fluency'").sort_values("id")
    readings = {key: np.stack(part["logprobs"]) for key, part in rows.groupby(["criterion", "variant", "role"])}
    for (criterion, variant, _), values in (
        load_policy(Folder.at(f"{run.location}/calibrators"), MethodConfig()).judgments(readings).items()
    ):
        if criterion == "fluency":
            found = every[(every["criterion"] == criterion) & (every["variant"] == variant)].sort_values("id")
            np.testing.assert_allclose(found["value"], values)


@pytest.mark.parametrize(("scale", "sampled"), [("1-5", False), ("0-100", True)])
def test_the_values_in_a_table_decide_whether_it_is_too_large_and_not_its_rows(scale, sampled, tmp_path, monkeypatch):
    monkeypatch.setattr("judge_ray.reduce.distributed.MAX_VALUES", 10_000)
    table, items = Pair(assistant=None, ranges=(scale,)).sample(groups=50)
    pq.write_table(table, tmp_path / "table.parquet")
    unlabelled = items.drop_columns("human.coherence")
    run = judge_ray.command("reduce", unlabelled, logprobs=tmp_path / "table.parquet", output=tmp_path / "run")
    assert (run.judgments["id"].nunique() < 400) == sampled == ("10,000 log-prob" in " ".join(run.summary.split()))
    assert not sampled or every_judgment(run)[0]["id"].nunique() == 400


def test_an_audit_of_pairs_and_then_the_same_in_memory(tmp_path):
    path = scripted.write_jsonl(tmp_path / "pairs.jsonl", scripted.pairs(300))
    judge = scripted.judge(tmp_path, assistant=False)
    run = judge_ray.audit(path, "task=pairwise", "method.max_rows=400", *judge, output=tmp_path / "run")
    every, both = every_judgment(run)
    assert every.query("variant == 'all'")["id"].nunique() == 300
    assert set(both["variant"]) == set(run.judgments["variant"])
    np.testing.assert_allclose(both["value_x"], both["value_y"])

    run = judge_ray.command("reduce", None, "method.max_rows=2000", output=tmp_path / "run")
    assert run.judgments["id"].nunique() == 300
    assert not list((tmp_path / "run").glob("all_judgments/*"))


def test_the_sample_is_of_the_tables_items_where_the_data_has_more(tmp_path):
    table, items = Pair().sample(groups=100)
    judged = table.filter(pc.is_in(table["id"], items["id"][:200].combine_chunks()))
    pq.write_table(judged, tmp_path / "table.parquet")
    settings = {"logprobs": tmp_path / "table.parquet", "output": tmp_path / "run"}
    run = judge_ray.command("reduce", items, f"method.max_rows={len(judged) * 2 // 5}", **settings)
    assert run.judgments["id"].nunique() == 80
    assert "a sample of 80 of its 200 items" in " ".join(run.summary.split())
