import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, log_expit, logit, softmax

from judge_ray.errors import InputError
from judge_ray.methods.label_prior import ContentFree, PriDe
from judge_ray.methods.method import Unavailable
from judge_ray.methods.noa import NOA, TERMS, Loss, consistency
from judge_ray.methods.odds import PairCalibrator
from judge_ray.methods.per_format import FORMS, PerFormat
from tests.simulate_pairwise import BIASED, FAIR, accuracy, kappa, mirrored, only

CALIBRATORS = {"pride": PriDe, "noa": NOA, "per_format": PerFormat, "quantile": lambda: PerFormat("quantile")}


def held_out(judge, makers, seeds, fitting=500, testing=2000):
    """By method, the mean κ and one-pass accuracy on pairs that no fit saw. `fair` is the judge with no bias."""
    figures = {}
    for seed in range(seeds):
        (odds, human), (fair, _) = (one.sample(fitting + testing, seed) for one in (judge, judge.fair()))
        calibrated = {name: make().fit(odds[:fitting]).transform(odds) for name, make in makers.items()}
        for name, values in {"fair": fair, "raw": odds, **calibrated}.items():
            figures.setdefault(name, []).append([kappa(values[fitting:]), accuracy(values[fitting:], human[fitting:])])
    return [{name: round(float(np.mean(runs, axis=0)[i]), 4) for name, runs in figures.items()} for i in (0, 1)]


@pytest.mark.parametrize("bias", BIASED)
def test_per_format_restores_a_biased_judge(bias, full):
    makers = {"pride": PriDe, "noa": NOA, "per_format": PerFormat}
    kappas, accuracies = held_out(BIASED[bias], makers, 20 if full else 5)
    print(f"\n{bias}: kappa {kappas}\n{bias}: accuracy {accuracies}")
    assert kappas["raw"] < kappas["fair"] - 0.2
    assert kappas["per_format"] == pytest.approx(kappas["fair"], abs=0.03)
    assert kappas["noa"] > kappas["raw"] - 0.02
    if bias == "token":
        assert kappas["noa"] == pytest.approx(kappas["per_format"], abs=0.03)


def test_a_fair_judge_is_left_alone_when_a_usually_wins(full):
    kappas, accuracies = held_out(FAIR, {"pride": PriDe, "noa": NOA, "per_format": PerFormat}, 20 if full else 4)
    print(f"\nno bias: kappa {kappas}\nno bias: accuracy {accuracies}")
    for method in ("noa", "per_format"):
        assert kappas[method] > kappas["raw"] - 0.02
        assert accuracies[method] > accuracies["raw"] - 0.01


@pytest.mark.parametrize("fitting", [30, 500])
def test_the_adaptive_form_has_the_best_of_the_offset_and_the_quantile_map(fitting, full):
    makers = {form: lambda form=form: PerFormat(form) for form in FORMS}
    runs = [held_out(judge, makers, 20 if full else 3, fitting)[0] for judge in (*BIASED.values(), FAIR)]
    losses = {form: np.array([run["fair"] - run[form] for run in runs]) for form in FORMS}
    print(
        "",
        *(f"{fitting} pairs, {form}: mean {v.mean():.4f}, worst {v.max():.4f}" for form, v in losses.items()),
        sep="\n",
    )
    assert losses["adaptive"].mean() < losses["quantile"].mean() + 0.002
    assert losses["adaptive"].max() < 0.05 < losses["offset"].max()


def test_per_format_calibrates_a_format_seen_in_one_order_from_the_other_format():
    judge = BIASED["both, a better"]
    odds, _ = judge.sample(3000, 0)
    calibrated = PerFormat().fit(only(odds[:1000], [0, 1, 2])).transform(odds[1000:])
    assert kappa(calibrated) == pytest.approx(kappa(judge.fair().sample(3000, 0)[0][1000:]), abs=0.02)


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 1, 2], [0, 2]])
@pytest.mark.parametrize("terms", [TERMS, *([term] for term in TERMS)])
def test_noa_gradient_matches_finite_differences(columns, terms):
    loss = Loss(only(BIASED["rounded"].sample(15, 0)[0], columns), terms)
    d = loss.start() + np.random.default_rng(0).normal(size=len(loss.z) + 2)
    numeric = [(loss(d + step, 0.3)[0] - loss(d - step, 0.3)[0]) / 2e-6 for step in 1e-6 * np.eye(len(d))]
    np.testing.assert_allclose(loss(d, 0.3)[1], numeric, atol=1e-8)


def test_noa_loss_is_the_papers_on_its_three_arrangements():
    odds = only(BIASED["both"].sample(20, 0)[0], [0, 1, 2])
    z = np.concatenate([[0], np.sort(expit(odds[:, :3]), axis=None), [1]])
    g0, g1, g2 = (np.cumsum(np.exp(z)) / np.exp(z).sum())[np.searchsorted(z, expit(odds[:, :3]))].T
    loss = Loss(odds)
    assert loss(loss.start(), 0.5)[0] == pytest.approx(
        np.mean((g0 + g2 - 1) ** 2 + (g0 - g1) ** 2 - (g0 - g2) ** 2 / 2)
    )


def test_noa_descends_and_keeps_d_centred():
    loss = Loss(BIASED["both"].sample(200, 0)[0])
    path = [d for d, _ in zip(loss.descend(0.5), range(30), strict=False)]
    losses = [loss(d, 0.5)[0] for d in path]
    assert (np.diff(losses) <= 0).all() and losses[-1] < losses[0]
    assert abs(path[-1].sum()) < 1e-9


def test_no_constant_map_is_as_consistent_as_a_noisy_judge():
    for constant in (-3.0, 0.0, 3.0):
        assert (consistency(np.full((50, 4), constant)) <= 0).all()
    assert (consistency(FAIR.sample(50, 0)[0]).mean(axis=0) > 0.5).all()


def test_noa_keeps_the_identity_when_nothing_beats_it_or_pairs_are_too_few():
    perfect = np.random.default_rng(0).normal(size=(200, 1)) * [3, 3, -3, -3]
    for odds in (perfect, BIASED["token"].sample(5, 0)[0]):
        noa = NOA().fit(odds)
        assert noa.setting.steps == 0
        np.testing.assert_array_equal(noa.transform(odds), odds)


def test_noa_keeps_the_settings_that_are_fixed():
    odds, _ = BIASED["token"].sample(200, 0)
    assert NOA(lam=0.3).fit(odds).setting.lam == 0.3
    assert NOA(steps=3).fit(odds).setting.steps == 3
    assert NOA(0.05, 100).fit(odds).setting == (0.05, 100)


def test_pride_divides_by_the_mean_of_each_pairs_prior():
    odds, _ = BIASED["both"].sample(50, 0)
    logprobs = np.stack([log_expit(odds), log_expit(-odds)], axis=-1)
    divided = np.exp(logprobs) / softmax(logprobs[:, [0, 2]].mean(axis=1), axis=1).mean(axis=0)
    np.testing.assert_allclose(expit(PriDe().fit(odds).transform(odds)), divided[..., 0] / divided.sum(axis=-1))


def test_content_free_divides_by_the_mean_answer_in_each_format():
    probes = logit(np.array([[0.9, 0.2, 0.9, 0.2], [0.7, 0.4, 0.7, 0.4]]))
    mean = logit(np.array([[0.8, 0.3, 0.8, 0.3]]))
    np.testing.assert_allclose(ContentFree().fit(probes).transform(mean), 0, atol=1e-12)
    np.testing.assert_allclose(ContentFree().fit(only(probes, [0])).transform(mean * 0), -logit(0.8))


@pytest.mark.parametrize("name", CALIBRATORS)
@pytest.mark.parametrize("seed", range(len(BIASED)))
def test_calibrators_are_monotone_ignore_which_answer_is_a_and_survive_json(name, seed):
    rng = np.random.default_rng(seed)
    odds = list(BIASED.values())[seed].sample(int(rng.integers(1, 120)), seed)[0] * rng.choice([0.01, 1, 30])
    calibrator = CALIBRATORS[name]().fit(odds)
    grid = np.repeat(np.linspace(-1.5, 1.5, 500)[:, None], 4, axis=1) * np.abs(odds).max()
    calibrated = calibrator.transform(grid)
    assert np.isfinite(calibrated).all() and (np.diff(calibrated, axis=0) > -1e-9).all()
    renamed = CALIBRATORS[name]().fit(mirrored(odds, rng.random(len(odds)) < 0.5))
    np.testing.assert_allclose(renamed.transform(grid), calibrated, atol=1e-6)
    loaded = PairCalibrator.from_json(json.loads(json.dumps(calibrator.to_json(), allow_nan=False)))
    np.testing.assert_array_equal(loaded.transform(grid), calibrated)


@pytest.mark.parametrize("name", CALIBRATORS)
def test_a_judge_whose_probabilities_all_round_to_one_is_calibrated(name):
    odds, _ = FAIR.sample(1000, 0)
    assert (expit(odds + 60) == 1).all()
    assert kappa(CALIBRATORS[name]().fit(odds + 60).transform(odds + 60)) > kappa(odds) - 0.03


@pytest.mark.parametrize("name", CALIBRATORS)
@pytest.mark.parametrize("value", [0.0, 2.0, np.inf])
def test_a_constant_judge_gives_finite_values(name, value):
    odds = np.full((40, 4), value)
    assert np.isfinite(CALIBRATORS[name]().fit(odds).transform(odds)).all()


@pytest.mark.parametrize("name", CALIBRATORS)
def test_bad_arrays_are_refused_with_what_is_needed(name):
    with pytest.raises(Unavailable, match="'A=b,B=a'"):
        CALIBRATORS[name]().fit(only(FAIR.sample(20, 0)[0], [0, 1]))
    with pytest.raises(InputError, match="four columns"):
        CALIBRATORS[name]().fit(np.zeros((5, 2)))


def test_calibrators_import_neither_ray_nor_torch_nor_hydra():
    modules = "judge_ray.methods.pairwise, judge_ray.tasks.pairwise.policy"
    code = f"import sys, {modules}; print(sorted({{'ray', 'torch', 'hydra'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
