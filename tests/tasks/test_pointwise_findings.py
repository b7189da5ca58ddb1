"""What the docs claim, on a real judge and on simulated ones. `--full -s` prints the figures."""

import numpy as np
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from judge_ray.config import Config
from judge_ray.methods.pointwise import with_overall
from judge_ray.methods.scores import expected
from judge_ray.reduce.criterion_data import LogprobSource
from judge_ray.reduce.item_index import ItemIndex, index_items
from judge_ray.reduce.survey import survey
from judge_ray.tasks import task_for
from judge_ray.tasks.pointwise.metrics import measure
from tests.simulate_pointwise import RANGES, Pair, metric, reduce

CONSERVATIVE = ("kendall_system", "spearman_worst")
TRIAL = {
    "greedy": [0.135, np.nan, -0.023, 0.038],
    "contrastive": [0.103, np.nan, np.nan, 0.110],
    "expected": [0.331, 0.162, 0.311, 0.215],
    "contrastive_expected": [0.331, 0.156, 0.307, 0.204],
}


@pytest.fixture(scope="module")
def summeval(public_data):
    items = pq.read_table(public_data / "summeval.parquet", columns=["id", "doc_id", "coherence"])
    table = pq.read_table(public_data / "logprobs" / "summeval_coherence.parquet")
    return table, items.rename_columns(["id", "group", "human.coherence"])


def by_range(reduction, method, split="test"):
    return np.array([metric(reduction, method, "spearman", variant, split).value for variant in RANGES])


def drift_cut(reduction, before, after):
    return metric(reduction, before, "range_drift").value / metric(reduction, after, "range_drift").value


def test_a_real_judges_correlations_match_an_independent_trial(summeval, tmp_path):
    reduction = reduce(*summeval, tmp_path, lam=0.5, temperature=1)
    for method, figures in TRIAL.items():
        assert by_range(reduction, method, "all") == pytest.approx(figures, abs=5e-4, nan_ok=True)
    means = [4 * metric(reduction, "expected", "mean_score", variant, "all").value for variant in RANGES]
    assert means == pytest.approx([3.20, 2.93, 2.59, 2.20], abs=5e-3)


def test_aligned_cuts_a_real_judges_drift_fivefold_and_keeps_its_ranking(summeval, tmp_path, full):
    runs = [reduce(*summeval, tmp_path, Config(seed=seed)) for seed in range(20 if full else 5)]
    cut = np.median([drift_cut(run, "expected", "aligned") for run in runs])
    moved = np.max([np.abs(by_range(run, "aligned") - by_range(run, "expected")) for run in runs])
    print(f"median cut {cut:.1f}; Spearman moves by at most {moved:.2g}")
    assert cut >= 5 and moved < 0.01


def test_contrastive_cuts_a_shared_bias_fivefold_and_more_than_the_papers_tuning_does(tmp_path, full):
    samples = [Pair().sample(100, 16, seed) for seed in range(100, 120 if full else 102)]
    medians = []
    for settings in ({}, {"contrast_tolerance": 0}):
        runs = [reduce(*sample, tmp_path, **settings) for sample in samples]
        cuts = np.array([drift_cut(run, "greedy", "contrastive") for run in runs])
        merit = np.mean([metric(run, "contrastive", "spearman_mean").value for run in runs])
        print(f"{settings}: median cut {np.median(cuts):.1f}, fivefold in {np.sum(cuts >= 5)}, Spearman {merit:.3f}")
        medians.append(np.median(cuts))
    assert medians[0] >= max(5, medians[1])


def test_a_useless_assistant_is_rarely_recommended(tmp_path, full):
    seeds = range(100 if full else 10)
    methods = [reduce(*Pair(assistant="useless").sample(seed=seed), tmp_path).recommended_method for seed in seeds]
    print({method: methods.count(method) for method in set(methods)})
    assert sum("contrastive" in method for method in methods) <= len(seeds) / 10


def figures(groups, seed):
    """The metrics of `expected` on a fresh sample of groups, with none held out."""
    table, items = Pair(assistant=None).sample(groups, seed=seed)
    logprobs, config = ds.dataset(table), Config()
    source = LogprobSource(logprobs, survey(logprobs), "", config.task, task_for("pointwise").reducer)
    data, _ = source.load("coherence", index_items(source.ids(""), items, config.seed)[0])
    scales = {variant: np.array(labels, dtype=float) for variant, labels in data.labels.items()}
    scores = {variant: expected(data.logprobs(variant), scale) for variant, scale in scales.items()}
    item_index = ItemIndex(data.item_index.items, data.item_index.groups, np.ones(len(items), dtype=bool))
    found = measure({"expected": with_overall("expected", scores, scales)}, scales, item_index, data.human)
    return {cell.metric: estimate for cell, estimate in found.items() if cell.variant == "all"}


@pytest.mark.parametrize("groups", [50, 10])
def test_intervals_cover_the_truth(groups, full):
    truth = figures(100_000 if full else 10_000, seed=10**6)
    samples = [figures(groups, seed) for seed in range(1000 if full else 60)]
    coverage = {}
    for name, true in truth.items():
        low, high = np.array([sample[name].interval() for sample in samples]).T
        coverage[name] = float(np.mean((low <= true.value) & (true.value <= high)))
    print(groups, coverage)
    for name, share in coverage.items():
        assert share >= (0.92 if full and groups == 50 else 0.85), name
        assert share <= 0.98 or name in CONSERVATIVE or not (full and groups == 50), name
