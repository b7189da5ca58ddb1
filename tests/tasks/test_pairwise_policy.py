import json
import pickle

import numpy as np
import pytest
from scipy.special import log_expit

from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.prompts.variants import ARRANGEMENTS
from judge_ray.runs.calibrators import load_calibrators
from judge_ray.runs.folder import Folder
from judge_ray.tasks.pairwise.policy import PairwisePolicy, shows_a_first
from tests.simulate_pairwise import BIASED, FAIR, Judge, audit, metric, mirrored, only, rows

COLUMN = {arrangement.name: column for column, arrangement in enumerate(ARRANGEMENTS)}


def load(folder, use=None):
    policy = PairwisePolicy(load_calibrators(Folder.at(str(folder)) / "calibrators"), MethodConfig(use=use))
    return pickle.loads(pickle.dumps(policy))


def ask(policy, odds, a_first=None, assistant=None, rounds=3):
    """Answers only the prompts that the policy wants."""
    readings = {}
    for _ in range(rounds):
        for key, wanted in policy.wanted(readings, len(odds), a_first).items():
            asked = np.where(wanted, (odds if key[2] == "main" else assistant)[:, COLUMN[key[1]]], np.nan)
            readings[key] = np.column_stack([log_expit(asked), log_expit(-asked)])
    return readings


def decide(policy, odds, **options):
    return policy.decide(ask(policy, odds, **options)).to_pandas()


@pytest.mark.parametrize("name", ["token", "position", "both", "convex", "fair", "noisy"])
def test_apply_nearly_matches_both_orders_at_a_fraction_of_the_cost(name, tmp_path, full):
    judge = {**BIASED, "fair": FAIR, "noisy": Judge(position=1.0, noise=2.0)}[name]
    runs = []
    for seed in range(20 if full else 2):
        odds, _ = judge.sample(4000, seed)
        outcome = audit(tmp_path, rows(odds[:1000]), noa_steps=0, noa_lam=0)
        policy = load(tmp_path)
        decided, route = decide(policy, odds[1000:]), policy.routed["overall"][1].route
        calibrated = policy.routed["overall"][1].calibrator.transform(odds[1000:])[:, route.columns]
        differs = (decided["verdict"] == "a") != (calibrated[:, 0] > calibrated[:, 1])
        stated = [metric(outcome, "per_format", name).value for name in ("apply_passes", "apply_disagreement")]
        runs.append([decided["passes"].mean(), differs.mean(), *stated])
    passes, differs, stated_passes, stated_differs = np.mean(runs, axis=0)
    print(f"\n{name}: {passes:.3f} passes, differs on {differs:.4f}; stated {stated_passes:.3f}, {stated_differs:.4f}")
    assert passes <= 1.6 and differs <= 0.05
    assert stated_passes == pytest.approx(passes, abs=0.03)
    assert stated_differs == pytest.approx(differs, abs=0.015)


@pytest.mark.parametrize(("noise", "variants"), [(3.0, ["A=a,B=b", "A=b,B=a"]), (0.2, ["B=b,A=a", "B=a,A=b"])])
def test_the_more_reliable_format_is_chosen_with_no_labels(noise, variants, tmp_path):
    audit(tmp_path, rows(Judge(position=1.0, b_first_noise=noise).sample(200, 0)[0]))
    assert [key[1] for key in load(tmp_path).wanted({}, 3)] == variants


def test_the_stated_figures_are_exactly_what_the_policy_does_on_the_held_out_pairs(tmp_path):
    odds, human = BIASED["both"].sample(400, 0)
    outcome = audit(tmp_path, rows(odds), human)
    test = ~outcome.item_index.tune
    runs = [decide(load(tmp_path), odds[test], a_first=np.full(test.sum(), first)) for first in (True, False)]
    for name, column in {"apply_passes": "passes", "apply_too_close": "too_close"}.items():
        assert metric(outcome, "per_format", name).value == pytest.approx(np.mean([run[column] for run in runs]))
    right = [(run["verdict"] == "a") == human[test] for run in runs]
    assert metric(outcome, "per_format", "apply_accuracy").value == pytest.approx(np.mean(right))
    assert runs[0]["too_close"].any() and (runs[0]["passes"][runs[0]["too_close"]] == 2).all()


def test_exchanging_the_answers_exchanges_the_verdicts_even_with_a_bias_left(tmp_path):
    audit(tmp_path, rows(FAIR.sample(400, 0)[0]))
    odds, _ = Judge(position=1.0).sample(2000, 1)
    a, b = [f"answer {i}" for i in range(2000)], ["the baseline"] * 2000
    assert shows_a_first(a, b).mean() == pytest.approx(0.5, abs=0.05)
    one = decide(load(tmp_path), odds, a_first=shows_a_first(a, b))
    other = decide(load(tmp_path), mirrored(odds, True), a_first=shows_a_first(b, a))
    np.testing.assert_allclose(one["probability"], 1 - other["probability"], atol=1e-12)
    assert (one["verdict"] == "a").mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(("pairs", "tolerance"), [(10, 0.025), (400, 0.0)])
def test_too_few_tuning_pairs_or_no_tolerance_buy_both_orders(pairs, tolerance, tmp_path):
    audit(tmp_path, rows(FAIR.sample(pairs, 0)[0]), tolerance=tolerance)
    assert (decide(load(tmp_path), FAIR.sample(20, 1)[0], rounds=1)["passes"] == 2).all()


def test_a_close_call_with_no_second_pass_has_no_verdict_and_equal_answers_tie(tmp_path):
    audit(tmp_path, rows(only(Judge(noise=2.0).sample(400, 0)[0], [0, 2])))
    policy, odds = load(tmp_path), np.array([[9.0, 0, -9, 0], [0.1, 0, 0.1, 0], [np.nan] * 4])
    assert policy.decide(ask(policy, odds, rounds=1))["verdict"].to_pylist() == ["a", None, None]
    readings = ask(policy, odds)
    assert policy.decide(readings).to_pylist()[1:] == [
        {"verdict": "tie", "probability": 0.5, "too_close": True, "passes": 2},
        dict.fromkeys(("verdict", "probability", "too_close", "passes")),
    ]
    values = policy.judgments(readings)
    np.testing.assert_array_equal(values["overall", "all", "per_format"], policy.decide(readings)["probability"])
    assert np.isnan(values["overall", "A=b,B=a", "per_format"]).tolist() == [True, False, True]


def test_a_likely_tie_label_buys_the_other_order_and_gives_a_tie(tmp_path):
    audit(tmp_path, rows(only(FAIR.sample(400, 0)[0], [0, 2]), tie=0.1))
    policy, keys = load(tmp_path), [("overall", variant, "main") for variant in ("A=a,B=b", "A=b,B=a")]
    readings = {keys[0]: np.log([[0.3, 0.001, 0.6]])}
    assert policy.wanted(readings, 1)[keys[1]].all()
    assert policy.decide(readings | {keys[1]: np.log([[0.001, 0.3, 0.6]])})["verdict"].to_pylist() == ["tie"]


def test_the_assistant_is_run_only_for_a_contrast(tmp_path):
    odds, assistant = (BIASED["both"].sample(200, seed)[0] for seed in (0, 1))
    for contrast, roles in {False: {"main"}, True: {"main", "assistant"}}.items():
        audit(tmp_path, [rows(odds), rows(assistant, role="assistant")], contrast=contrast)
        assert {role for _, _, role in load(tmp_path).wanted({}, 1)} == roles
        assert decide(load(tmp_path), odds, assistant=assistant)["verdict"].notna().all()


def test_an_audit_with_no_format_in_both_orders_applies_all_that_it_had(tmp_path):
    odds, _ = FAIR.sample(50, 0)
    audit(tmp_path, rows(only(odds, [0, 3])))
    decided = decide(load(tmp_path), odds)
    assert (decided["passes"] == 2).all()
    assert ((decided["verdict"] == "a") == (odds[:, 0] > odds[:, 3])).all()


def test_each_criterion_gets_its_own_columns(tmp_path):
    odds, _ = FAIR.sample(50, 0)
    audit(tmp_path, [rows(odds, criterion=name) for name in ("safety", "style")])
    assert {"safety_verdict", "style_passes"} < set(decide(load(tmp_path), odds))


def test_an_unknown_method_or_a_damaged_curve_is_refused(tmp_path):
    audit(tmp_path, rows(FAIR.sample(50, 0)[0]))
    assert load(tmp_path, "noa").routed["overall"][0] == "noa"
    with pytest.raises(InputError, match=r"method\.use=best.*per_format"):
        load(tmp_path, "best")
    path = tmp_path / "calibrators" / "overall.json"
    saved = json.loads(path.read_text())
    saved["fitted"]["methods"]["per_format"]["curves"]["A"] = {"x": [0, 1], "y": [1, 0]}
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match=r"damaged.*not monotone"):
        load(tmp_path)
