import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy.special import expit
from statsmodels.stats import inter_rater

from judge_ray.metrics.intervals import Blocks
from judge_ray.metrics.pair_accuracy import accuracy, brier, ece, rstd
from judge_ray.metrics.pair_consistency import probability_consistency, verdict_consistency
from judge_ray.prompts.variants import TOWARD_A
from tests.simulate_pairwise import BIASED, Judge, mirrored, only

EVERY = [0, 1, 2, 3]


def consistency(odds, columns=EVERY):
    toward_a, blocks = only(odds, columns) * TOWARD_A, Blocks.of(np.arange(len(odds)))
    return verdict_consistency(np.sign(toward_a), columns, blocks) | probability_consistency(toward_a, columns, blocks)


def statsmodels_kappa(odds):
    return inter_rater.fleiss_kappa(inter_rater.aggregate_raters(np.sign(odds).astype(int))[0])


def pingouin_icc(odds):
    long = pd.DataFrame(expit(odds)).melt(ignore_index=False).reset_index()
    return pingouin.intraclass_corr(long, "index", "variable", "value")["ICC"].to_numpy()[[4, 5]]


@pytest.mark.parametrize("seed", range(3))
def test_kappa_and_icc_match_statsmodels_and_pingouin(seed):
    odds = np.round(Judge(token=1, position=0.5, a_better=0.7).sample(60, seed)[0])
    assert (odds == 0).any()
    found = {name: estimate.value for name, estimate in consistency(odds).items()}
    both, paper = np.vstack([odds, mirrored(odds, True)]) * TOWARD_A, (odds * TOWARD_A)[:, :3]
    assert found["fleiss_kappa"] == pytest.approx(statsmodels_kappa(both))
    assert found["fleiss_kappa_paper"] == pytest.approx(statsmodels_kappa(paper))
    assert [found["icc2k"], found["icc3k"]] == pytest.approx(pingouin_icc(both))
    assert [found["icc2k_paper"], found["icc3k_paper"]] == pytest.approx(pingouin_icc(paper))


def test_each_replicate_is_the_metric_without_that_block():
    odds, _ = BIASED["both"].sample(30, 0)
    without = consistency(odds[1:])
    for name, estimate in consistency(odds).items():
        assert estimate.replicates[1] == pytest.approx(without[name].value), name


@pytest.mark.parametrize(
    ("columns", "position", "token"),
    [
        (EVERY, 2, 1.5),
        ([0, 1, 2], 2, 1.5),
        ([1, 2, 3], 2, 1.5),
        ([0, 2], 3.5, 3.5),
        ([0, 1], 2, np.nan),
        ([0, 3], np.nan, 1.5),
        ([0], np.nan, np.nan),
    ],
)
def test_planted_biases_are_found_at_their_size_even_when_a_usually_wins(columns, position, token):
    found = consistency(BIASED["both, a better"].sample(5000, 0)[0], columns)
    assert found["position_bias"].value == pytest.approx(position, abs=0.05, nan_ok=True)
    assert found["token_bias"].value == pytest.approx(token, abs=0.05, nan_ok=True)


def test_one_arrangement_or_a_judge_that_always_ties_has_undefined_agreement():
    for found in (consistency(BIASED["both"].sample(30, 0)[0], [1]), consistency(np.zeros((30, 4)))):
        for name in ("fleiss_kappa", "fleiss_kappa_paper", "icc2k", "icc3k"):
            assert np.isnan(found[name].value) and found[name].undefined


def test_accuracy_gives_a_tie_half_and_an_unparsable_verdict_nothing():
    assert accuracy(np.array([1, -1, 0, np.nan]), np.ones(4), Blocks.of(np.arange(4))).value == 1.5 / 4


def test_recall_spread_is_defined_when_a_is_always_better():
    sides = np.array([[1.0, -1], [1, 1], [1, -1], [-1, -1]])
    found = rstd(sides, np.array([1.0, -1]), np.ones(4), Blocks.of(np.arange(4)))
    assert found.value == pytest.approx(np.std([0.75, 0.25]))
    assert np.isnan(rstd(sides[:, :1], np.ones(1), np.ones(4), Blocks.of(np.arange(4))).value)


def test_brier_and_ece_match_their_definitions():
    odds, human = BIASED["token"].sample(200, 0)
    p, given = expit(odds[:, 0]), (odds[:, 0], 2 * human - 1, Blocks.of(np.arange(200)))
    confidence, right = np.maximum(p, 1 - p), (p > 0.5) == human
    bins = np.array_split(np.argsort(confidence), 10)
    assert brier(*given).value == pytest.approx(np.mean((p - human) ** 2))
    assert ece(*given).value == pytest.approx(np.mean([abs(confidence[b].mean() - right[b].mean()) for b in bins]))


def test_intervals_cover_the_truth(full):
    judge, runs = Judge(token=0.7, position=0.5), 1000 if full else 200
    truth = consistency(judge.sample(200_000, 10**6)[0])
    samples = [consistency(judge.sample(200, seed)[0]) for seed in range(runs)]
    for name in ("fleiss_kappa", "flip_rate", "icc2k", "icc3k", "position_bias", "token_bias"):
        low, high = np.transpose([sample[name].interval() for sample in samples])
        covered = np.mean((low <= truth[name].value) & (truth[name].value <= high))
        print(f"{name}: {covered:.3f}")
        assert covered == pytest.approx(0.95, abs=0.03 if full else 0.05), name
