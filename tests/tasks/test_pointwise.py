import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy import stats

import judge_ray
from judge_ray.errors import InputError
from judge_ray.tasks import method_names, task_for
from tests.simulate_pointwise import LABEL_MASS, RANGES, Pair, metric, reduce, rows

HUMAN = "human.coherence"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    table, items = Pair().sample()
    return reduce(table, items, path), path, table, items


def with_human(items, values):
    return items.drop_columns(HUMAN).append_column(HUMAN, pa.array(values, from_pandas=True))


def test_the_written_metrics_can_be_recomputed_from_the_written_judgments(run):
    _, path, _, items = run
    judged = pd.read_parquet(path / "judgments.parquet").merge(items.to_pandas(), on="id").query("split == 'test'")
    found = pd.read_parquet(path / "metrics.parquet").query("split == 'test'")
    found = found.set_index(["method", "variant", "metric"])["value"]
    assert judged.groupby(["method", "variant"]).ngroups == len(method_names(task_for("pointwise"))) * 5
    for method, part in judged.groupby("method"):
        by_variant = dict(list(part.groupby("variant")))
        rho = {name: stats.spearmanr(one["value"], one[HUMAN]).statistic for name, one in by_variant.items()}
        assert {name: found[method, name, "spearman"] for name in rho} == pytest.approx(rho)
        assert found[method, "all", "spearman_worst"] == pytest.approx(min(rho[name] for name in RANGES))
        assert found[method, "all", "spearman_spread"] == pytest.approx(np.ptp([rho[name] for name in RANGES]))
        units = [by_variant[name]["value"].to_numpy() for name in RANGES]
        units = units if method == "aligned" else [(values - low) / 4 for low, values in enumerate(units)]
        assert found[method, "all", "range_drift"] == pytest.approx(np.ptp(np.mean(units, axis=1)))
        assert by_variant["all"]["value"].to_numpy() == pytest.approx(np.mean(units, axis=0))
    assert found["expected", "1-5", "label_mass"] == pytest.approx(LABEL_MASS)


def test_a_paired_difference_is_narrower_than_either_figure(run):
    reduction, path, _, _ = run
    wanted = "method == 'prior' and baseline == 'expected' and metric == 'spearman_mean' and split == 'test'"
    (row,) = pd.read_parquet(path / "differences.parquet").query(wanted).itertuples()
    prior, expected = (metric(reduction, method, "spearman_mean") for method in ("prior", "expected"))
    assert row.value == pytest.approx(prior.value - expected.value)
    assert row.ci_high - row.ci_low < np.ptp(prior.interval()) / 2


def test_a_tuned_contrast_is_reported_on_test_only_and_a_fixed_one_on_all(run, tmp_path):
    tuned, _, table, items = run
    fixed = reduce(table, items, tmp_path, lam=1, temperature=2)
    for reduction, splits in ((tuned, {"test"}), (fixed, {"test", "all"})):
        cells = reduction.outcomes["coherence"].metrics
        assert {cell.split for cell in cells if "contrastive" in cell.method} == splits
    assert fixed.details["criteria"]["coherence"]["contrasts"]["contrastive"]["1-5"] == {"lam": 1, "temperature": 2}


def test_nothing_that_is_fitted_or_chosen_depends_on_the_test_rows(run, tmp_path):
    reduction, path, table, items = run
    item_index = reduction.outcomes["coherence"].item_index
    tuning = pc.field("id").isin(item_index.ids.filter(item_index.tune))
    other_table, other_items = Pair(bias=0, assistant="informed").sample(seed=1)
    table = pa.concat_tables([table.filter(tuning), other_table.filter(~tuning)])
    reduce(table, pa.concat_tables([items.filter(tuning), other_items.filter(~tuning)]), tmp_path)
    assert (tmp_path / "calibrators/coherence.json").read_text() == (path / "calibrators/coherence.json").read_text()


def test_an_assistant_that_really_helps_is_recommended(tmp_path):
    reduction = reduce(*Pair(assistant="informed").sample(), tmp_path)
    assert reduction.recommended_method == "contrastive_expected"
    assert "The assistant helps" in " ".join(reduction.summary.split())


def test_with_no_human_scores_bias_is_measured_and_accuracy_is_said_to_be_unknown(run, tmp_path):
    reduction = reduce(run[2], None, tmp_path)
    assert metric(reduction, "aligned", "range_drift").value < metric(reduction, "expected", "range_drift").value / 5
    assert reduction.recommended_method == "aligned"
    assert "accuracy is unknown" in reduction.summary and "its own group" in reduction.summary
    assert not any("spearman" in cell.metric for cell in reduction.outcomes["coherence"].metrics)


def test_unlabelled_items_are_judged_and_not_counted_in_agreement(run, tmp_path):
    _, _, table, items = run
    human = np.where(np.arange(400) % 50 == 0, items[HUMAN].to_numpy(), np.nan)
    reduction = reduce(table, with_human(items, human), tmp_path)
    assert metric(reduction, "expected", "spearman", split="all").n == 8
    assert len(reduction.outcomes["coherence"].values["all", "aligned"]) == 400
    assert not reduction.details["criteria"]["coherence"]["contrast_tuned"]


def test_a_judge_that_always_says_the_same_has_null_correlations(run, tmp_path):
    items = run[3]
    same = np.log(np.tile([0.1, 0.1, 0.5, 0.2, 0.1], (400, 1)))
    reduce(pa.concat_tables(rows(items["id"], "coherence", name, "main", same) for name in RANGES), items, tmp_path)
    found = pd.read_parquet(tmp_path / "metrics.parquet")
    correlations = found[found["metric"].str.contains("pearson|spearman|kendall")]
    assert len(correlations) and correlations[["value", "ci_low", "ci_high"]].isna().all(axis=None)
    assert (correlations["undefined"] > 0).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_small_input_gives_scores_in_range_and_a_narrow_summary(seed, tmp_path):
    rng = np.random.default_rng(seed)
    ranges = [("1-5",), ("0-1", "-2-2"), ("1-5", "0-100")][seed % 3]
    pair = Pair(rng.choice([0, 4, 60]), [None, "shared"][seed // 3 % 2], ranges)
    table, items = pair.sample(rng.choice([1, 1, 2, 3, 5]), rng.choice([1, 2, 12]), seed)
    human = np.where(rng.random(len(items)) < rng.choice([0, 0.3, 1, 1]), items[HUMAN].to_numpy(), np.nan)
    reduction = reduce(table, with_human(items, human), tmp_path)
    for (variant, method), values in reduction.outcomes["coherence"].values.items():
        low, high = (0, 1) if variant == "all" or method == "aligned" else map(int, variant.rsplit("-", 1))
        assert len(values) == len(items) and ((low <= values) & (values <= high)).all()
    found = pd.read_parquet(tmp_path / "metrics.parquet").dropna()
    assert ((found["ci_low"] <= found["value"] + 1e-12) & (found["value"] <= found["ci_high"] + 1e-12)).all()
    assert max(map(len, reduction.summary.splitlines())) <= 100
    json.dumps(reduction.details, allow_nan=False)


def test_calibrators_of_an_earlier_reduce_are_removed_and_names_stay_in_the_folder(tmp_path):
    for criterion in ("old", "../new"):
        pq.write_table(Pair(criteria=(criterion,)).sample(2, 2)[0], tmp_path / "table.parquet")
        judge_ray.command("reduce", logprobs=tmp_path / "table.parquet", output=tmp_path / "run")
    saved = [file for file in tmp_path.rglob("*.json") if file.name != "run.json"]
    assert [json.loads(file.read_text())["criterion"] for file in saved] == ["../new"]
    assert len(list((tmp_path / "run" / "calibrators").iterdir())) == 1


@pytest.mark.parametrize(
    "setting", [{"lam": -1}, {"lam": np.nan}, {"temperature": 0}, {"tune_share": 1}, {"fit_items": 0}]
)
def test_an_impossible_setting_is_refused(run, setting, tmp_path):
    with pytest.raises(InputError, match=f"method.{next(iter(setting))}( is|: Input should be a finite)"):
        reduce(run[2], None, tmp_path, **setting)
