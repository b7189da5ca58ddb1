from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from judge_ray.errors import InputError
from judge_ray.prompts.variants import TOWARD_A
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks.pairwise.summary import summarise
from tests.simulate_pairwise import BIASED, FAIR, Judge, audit, metric, mirrored, only, rows

CONSISTENCY = ("fleiss_kappa", "icc2k", "icc3k", "flip_rate", "position_bias", "token_bias")
PAPER = ("fleiss_kappa_paper", "icc2k_paper", "icc3k_paper")
ODDS, HUMAN = BIASED["both"].sample(300, 0)


def methods(outcome):
    return {method for _, method in outcome.values}


def test_every_method_gets_every_metric_with_an_interval_and_a_paired_difference(tmp_path):
    probes = np.array([[3.5, -0.5, 3.5, -0.5]])
    extras = [rows(probes, prompt=name, names=["probe"]) for name in ("contextual", "domain_context")]
    outcome = audit(tmp_path, [rows(ODDS), rows(ODDS - 1, prompt="instructed"), *extras], HUMAN)
    expected = {
        "raw",
        "noa",
        "per_format",
        "pride",
        "contextual",
        "domain_context",
        "discard_inconsistent",
        "instructed",
    }
    assert methods(outcome) == expected
    for method in expected:
        for name in (*CONSISTENCY, *PAPER, "accuracy", "rstd", "brier", "ece"):
            low, high = metric(outcome, method, name).interval()
            assert low <= metric(outcome, method, name).value <= high, (method, name)
    assert metric(outcome, "contextual", "fleiss_kappa").value > 0.6
    assert metric(outcome, "instructed", "token_bias").value == pytest.approx(
        metric(outcome, "raw", "token_bias").value - 1
    )
    assert metric(outcome, "raw", "label_mass").value == pytest.approx(0.9)
    differences = pd.read_parquet(tmp_path / "differences.parquet").set_index(["method", "baseline", "metric", "split"])
    assert differences.sort_index().loc["per_format", "raw", "fleiss_kappa", "test"]["ci_low"].item() > 0.3
    assert outcome.recommended_method == "per_format"
    assert max(map(len, summarise(outcome).splitlines())) <= 100 and "passes a pair" in " ".join(
        summarise(outcome).split()
    )


def test_values_are_the_probability_that_a_wins(tmp_path):
    values = audit(tmp_path, rows(ODDS, labels=("Alice", "Bob"))).values
    np.testing.assert_allclose(values["A=b,B=a", "raw"], 1 - expit(ODDS[:, 2]))
    np.testing.assert_allclose(values["all", "raw"], expit((ODDS * TOWARD_A).mean(axis=1)))
    agree = np.abs(np.sign(ODDS * TOWARD_A).sum(axis=1)) == 4
    np.testing.assert_array_equal(values["all", "discard_inconsistent"], np.where(agree, values["all", "raw"], 0.5))


def test_with_no_labels_accuracy_is_said_to_be_unknown(tmp_path):
    outcome = audit(tmp_path, rows(ODDS))
    assert "accuracy is unknown" in " ".join(summarise(outcome).split())
    assert not [cell for cell in outcome.metrics if "accuracy" in cell.metric]


def test_two_fresh_runs_agree_whatever_the_order_of_the_rows(tmp_path):
    table = rows(ODDS)
    audit(tmp_path / "one", table, HUMAN)
    audit(tmp_path / "two", table.take(np.random.default_rng(0).permutation(len(table))), HUMAN)
    for name in ("metrics.parquet", "judgments.parquet", "calibrators/overall.json"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_nothing_is_fitted_on_the_test_pairs(tmp_path):
    outcome = audit(tmp_path, rows(ODDS), HUMAN)
    tune = outcome.item_index.tune
    changed = audit(tmp_path, rows(np.where(tune[:, None], ODDS, 7 - ODDS)), np.where(tune, HUMAN, 1 - HUMAN))
    assert changed.fitted == outcome.fitted


def test_chosen_and_rejected_form_changes_only_the_papers_metrics_and_those_of_one_arrangement(tmp_path):
    before = audit(tmp_path, rows(ODDS), HUMAN)
    after = audit(tmp_path, rows(mirrored(ODDS, HUMAN == 0)), np.ones(len(HUMAN)))
    for cell, estimate in before.metrics.items():
        if cell.variant == "all" and cell.metric not in PAPER:
            np.testing.assert_allclose(
                after.metrics[cell].replicates, estimate.replicates, atol=1e-7, err_msg=str(cell)
            )
    assert metric(after, "raw", "rstd").value > 0.05
    assert metric(after, "raw", "fleiss_kappa_paper").value != metric(before, "raw", "fleiss_kappa_paper").value


def test_unlabelled_pairs_are_judged_and_human_ties_are_left_out_and_counted(tmp_path):
    outcome = audit(tmp_path, rows(ODDS), np.concatenate([HUMAN[:100], np.full(30, 0.5), np.full(170, np.nan)]))
    found = metric(outcome, "raw", "accuracy", "A=a,B=b", "all")
    assert (found.n, found.undefined, found.value) == (100, 30, np.mean((ODDS[:100, 0] > 0) == HUMAN[:100]))
    assert metric(outcome, "raw", "human_ties", split="all").value == 30
    assert metric(outcome, "raw", "fleiss_kappa", split="all").n == 300
    assert not np.isnan(outcome.values["all", "per_format"]).any()


def test_labels_that_are_all_ties_leave_accuracy_undefined(tmp_path):
    outcome = audit(tmp_path, rows(ODDS[:20]), np.full(20, 0.5))
    found = metric(outcome, "raw", "accuracy", split="all")
    assert np.isnan(found.value) and (found.n, found.undefined) == (0, 20)
    assert "accuracy is unknown" in " ".join(summarise(outcome).split())


@pytest.mark.parametrize("columns", [list(c) for size in (1, 2, 3) for c in combinations(range(4), size)], ids=str)
def test_any_subset_of_arrangements_names_what_it_does_not_allow(columns, tmp_path):
    outcome = audit(tmp_path, rows(only(ODDS[:20], columns)), HUMAN[:20])
    a_first, b_first = {0, 2} <= set(columns), {1, 3} <= set(columns)
    allowed = {"noa": a_first, "pride": a_first, "per_format": a_first or b_first, "discard_inconsistent": columns[1:]}
    for method, possible in allowed.items():
        assert (method in methods(outcome)) == bool(possible)
        assert (method in outcome.details["unavailable_methods"]) != bool(possible)
        assert method in summarise(outcome)
    assert np.isnan(metric(outcome, "raw", "flip_rate").value) != a_first
    assert max(map(len, summarise(outcome).splitlines())) <= 100


@pytest.mark.parametrize("pairs", [1, 2, 3, 5])
def test_a_handful_of_pairs_is_reduced(pairs, tmp_path):
    outcome = audit(tmp_path, rows(ODDS[:pairs]), HUMAN[:pairs])
    assert np.isfinite(outcome.values["all", "per_format"]).sum() == pairs


def test_a_tie_label_makes_tie_verdicts_and_leaves_the_probability_alone(tmp_path):
    share = np.where(np.arange(300) < 60, 0.8, 0.1)[:, None]
    outcome = audit(tmp_path, rows(ODDS, tie=share))
    np.testing.assert_allclose(outcome.values["A=a,B=b", "raw"], expit(ODDS[:, 0]))
    assert metric(outcome, "raw", "tie_share", split="all").value == pytest.approx(share.mean())
    assert metric(outcome, "per_format", "tie_rate", split="all").value == pytest.approx(0.2)


def test_the_contrast_comes_before_calibration_when_asked_for(tmp_path):
    shared = 3 * np.random.default_rng(0).normal(size=ODDS.shape)
    table = [rows(ODDS + shared), rows(2 * shared, role="assistant")]
    plain, contrasted = (audit(tmp_path, table, contrast=contrast) for contrast in (False, True))
    np.testing.assert_allclose(plain.values["A=a,B=b", "contrastive"], expit(ODDS[:, 0]))
    np.testing.assert_array_equal(plain.values["all", "raw"], contrasted.values["all", "raw"])
    assert (
        metric(plain, "per_format", "fleiss_kappa").value < 0.4 < metric(contrasted, "per_format", "fleiss_kappa").value
    )


def test_another_method_is_recommended_only_when_it_is_clearly_more_accurate(tmp_path):
    odds, human = Judge(noise=8.0).sample(800, 0)
    better = Judge(noise=0.1).sample(800, 0)[0]
    better[:5, 1] = np.nan
    outcome = audit(tmp_path, [rows(odds), rows(better, prompt="instructed")], human)
    assert (outcome.recommended_method, outcome.fitted["applied"]) == ("instructed", "per_format")
    assert metric(outcome, "instructed", "accuracy", split="all").n == 795


def test_fit_items_caps_the_estimation_set(tmp_path):
    outcome = audit(tmp_path, rows(ODDS), method={"fit_items": 10}, form="offset")
    offset = ODDS[outcome.item_index.fitting_rows(10)][:, [0, 2]].mean()
    assert outcome.fitted["methods"]["per_format"]["curves"]["A"]["x"] == pytest.approx([offset])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"form": "spline"}, "adaptive, offset, quantile"),
        ({"noa_terms": ["order"]}, "token, position, spread"),
        ({"noa_lam": -1.0}, "0 or more"),
        ({"tolerance": 5.0}, "tolerance is 5.0. It must be under 1"),
        ({"contrast": True}, "needs an assistant"),
        ({"reuse": "no-such-audit"}, "holds no calibrator"),
    ],
)
def test_a_bad_setting_is_refused_with_the_fix(setting, message, tmp_path):
    with pytest.raises(InputError, match=message):
        audit(tmp_path, rows(ODDS[:10]), **setting)


def made_by(model="judge@1", prompt="digest"):
    return Provenance({"main": model}, "audited", {"overall": prompt})


def test_an_earlier_audits_calibrators_are_reused_in_place_of_fitting(tmp_path):
    earlier = audit(tmp_path / "earlier", rows(ODDS))
    later = audit(tmp_path / "later", rows(FAIR.sample(300, 1)[0]), reuse=str(tmp_path / "earlier"))
    for method, recipe in earlier.fitted["methods"].items():
        assert later.fitted["methods"][method]["curves"] == recipe["curves"]
    assert metric(later, "per_format", "token_bias").value == pytest.approx(-1.5, abs=0.3)


@pytest.mark.parametrize(
    ("provenance", "labels", "message"),
    [
        (made_by(model="judge@2"), "AB", "main model.*then judge@1, now judge@2"),
        (made_by(prompt="other"), "AB", "the prompts for overall"),
        (made_by(), "XY", "labels.*'X', 'Y'"),
    ],
)
def test_a_calibrator_of_another_judge_or_prompt_is_refused_unless_allowed(provenance, labels, message, tmp_path):
    audit(tmp_path / "earlier", rows(ODDS[:20]), provenance=made_by())
    reuse, table = str(tmp_path / "earlier"), rows(ODDS[:20], labels=tuple(labels))
    with pytest.raises(InputError, match=f"{message}.*allow_mismatch=true"):
        audit(tmp_path / "later", table, provenance=provenance, reuse=reuse)
    assert "per_format" in methods(audit(tmp_path / "later", table, provenance=provenance, reuse=reuse, allow=True))
    assert "per_format" in methods(audit(tmp_path / "same", rows(ODDS[:20]), provenance=made_by(), reuse=reuse))
