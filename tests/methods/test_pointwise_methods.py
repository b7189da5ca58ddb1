import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import spearmanr

from judge_ray.methods.aligned import Aligned
from judge_ray.methods.contrastive import Contrast, Contrastive
from judge_ray.methods.pointwise import ScoreCalibrator
from judge_ray.methods.score_method import Labelled, ScoreSample
from judge_ray.methods.scores import expected, greedy
from judge_ray.methods.selection import choose, cross_fit
from judge_ray.methods.unknown import fill_unknown
from judge_ray.metrics.intervals import Blocks
from judge_ray.tasks import method_names, task_for

SCALE = np.arange(1.0, 6.0)


def logprobs(seed, n=200, labels=5):
    return log_softmax(2 * np.random.default_rng(seed).normal(size=(n, labels + 3)), axis=1)[:, :labels]


def test_the_mean_is_renormalised_over_the_labels():
    row = np.log([[0.1, 0.3]])
    assert expected(row, np.array([1.0, 5.0])) == pytest.approx([4])
    assert greedy(row, np.array([1.0, 5.0])) == [5]


@pytest.mark.parametrize(("lam", "t"), [(0.1, 0.5), (1, 3), (0.5, 1)])
def test_the_contrast_equals_the_papers_formula_over_the_whole_vocabulary(lam, t):
    main, logits = logprobs(0), 3 * np.random.default_rng(1).normal(size=(200, 40))
    papers = main - lam * log_softmax(logits / t, axis=1)[:, :5]
    ours = Contrast(lam, t).transform(main, log_softmax(logits, axis=1)[:, :5])
    assert softmax(ours, axis=1) == pytest.approx(softmax(papers, axis=1))


def tuned(main, assistant, human, **search):
    sample = ScoreSample(main, dict.fromkeys(main, SCALE), True, Labelled(main, assistant, human))
    return Contrastive(**search).learn(sample).contrasts


def test_tuning_finds_a_planted_weight_and_keeps_a_given_setting():
    clean, assistant = logprobs(0), logprobs(1)
    fit = partial(tuned, {"1-5": clean + 0.25 * assistant}, {"1-5": assistant}, expected(clean, SCALE))
    assert fit()["1-5"].weight == 0.25
    assert fit(lam=0.5)["1-5"] == Contrast(0.5, 2)
    assert fit(temperature=0.4)["1-5"] == Contrast(0.1, 0.4)


@pytest.mark.parametrize("seed", range(3))
def test_with_no_tolerance_each_range_takes_its_highest_spearman_as_in_the_paper(seed):
    main, assistant = ({name: logprobs([seed, role, ord(name)]) for name in "ab"} for role in (0, 1))
    human = np.random.default_rng(seed).normal(size=200)
    for name, chosen in tuned(main, assistant, human, tolerance=0).items():
        merits = {
            lam / t: spearmanr(expected(main[name] - lam / t * assistant[name], SCALE), human).statistic
            for lam in (0.01, 0.1, 0.5, 1)
            for t in (0.5, 1, 2, 3, 4, 5)
        }
        assert merits[chosen.weight] == pytest.approx(max(merits.values()))


def test_tuning_against_constant_human_scores_keeps_the_default():
    assert tuned({"1-5": logprobs(0)}, {"1-5": logprobs(1)}, np.ones(200)) == {"1-5": Contrast()}


def test_prior_removes_any_constant_lean():
    plain, leaning = logprobs(0), logprobs(0) + np.array([0, 3, -1, 2, 0])
    a, b = (ScoreCalibrator.fit({"1-5": x}, {"1-5": SCALE}).transform("prior", "1-5", x) for x in (plain, leaning))
    assert a == pytest.approx(b)


@pytest.mark.parametrize("seed", range(10))
def test_alignment_equates_distributions_and_keeps_the_order_of_new_scores(seed):
    rng = np.random.default_rng(seed)
    scores = {f"0-{top}": top * rng.beta(*rng.uniform(0.5, 8, 2), size=150) for top in (1, 2, 3)}
    aligned = Aligned().fit(scores)
    mean_quantiles = np.mean([np.sort(values) / top for top, values in enumerate(scores.values(), 1)], axis=0)
    for top, (name, values) in enumerate(aligned.transform(scores).items(), 1):
        assert np.sort(values) == pytest.approx(mean_quantiles)
        mapped = aligned.transform({name: np.linspace(0, top, 500)})[name]
        assert (np.diff(mapped) > 0).all() and mapped[0] >= 0 and mapped[-1] <= 1


def test_tied_scores_are_aligned_to_the_mean_of_their_quantiles():
    aligned = Aligned().fit({"0-1": np.full(4, 1.0), "0-5": [0, 1, 2, 3]})
    assert aligned.transform({"0-1": [1]})["0-1"] == pytest.approx([0.65])


@pytest.mark.parametrize("method", method_names(task_for("pointwise")))
def test_a_calibrator_scores_the_same_after_json_and_gives_no_score_for_nan(method):
    main, assistant = logprobs(0), logprobs(1)
    fitted = ScoreCalibrator.fit({"1-5": main}, {"1-5": SCALE}, Contrast(1, 3))
    loaded = ScoreCalibrator.from_json(json.loads(json.dumps(fitted.to_json())))
    main[0] = np.nan
    scores = loaded.transform(method, "1-5", main, assistant)
    np.testing.assert_array_equal(scores, fitted.transform(method, "1-5", main, assistant))
    assert np.isnan(scores[0]) and np.isfinite(scores[1:]).all()


def test_an_unknown_label_gets_half_of_the_most_that_it_could_have():
    rows = np.log([[0.5, 0.2, np.nan], [0.5, 0.2, np.nan], [0.5, 0.48, np.nan], [np.nan] * 3])
    filled = np.exp(fill_unknown(rows, np.isnan(rows), np.log([0.1, np.nan, 0.1, 0.1])))
    assert filled[:3, 2] == pytest.approx([0.05, 0.1, 0.01])
    assert np.isnan(filled[3]).all()


def test_cross_fitting_predicts_each_row_without_its_group():
    groups = np.random.default_rng(0).integers(0, 13, 100)
    found = cross_fit(groups, lambda fit, held: np.c_[held, np.isin(groups[held], groups[fit])])
    assert found.tolist() == [[row, 0] for row in range(100)]


@pytest.mark.parametrize(
    ("gain", "noise", "winner"),
    [(0.2, 0.1, "rival"), (0.02, 0.5, "default"), (0.001, 0, "default"), (np.nan, 0, "default")],
)
def test_the_default_stays_unless_a_rival_gains_more_than_noise(gain, noise, winner):
    base, other = np.random.default_rng(0).normal(size=(2, 40))
    blocks = Blocks.of(np.arange(40))
    merits = {"default": blocks.mean(base), "rival": blocks.mean(base + gain + noise * (other - other.mean()))}
    assert choose(merits, "default").method == winner


def test_calibrators_and_policies_import_neither_ray_nor_torch_nor_hydra():
    modules = "judge_ray.methods.pointwise, judge_ray.tasks.pointwise.policy"
    code = f"import sys, {modules}; print({{'ray', 'torch', 'hydra'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
