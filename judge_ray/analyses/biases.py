"""Every bias that an audit can test for, and the rule by which one is claimed."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import expit

from judge_ray.analyses.analyst import Analyst
from judge_ray.analyses.finding import (
    FINE,
    LOG_ODDS,
    OF_SCALE,
    PERCENT,
    PLAIN,
    POINTS,
    PROBLEM,
    UNKNOWN,
    BiasTest,
    Finding,
    Gauge,
    enough,
)
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.extras import TEMPLATE
from judge_ray.reduce.item_index import EVERY
from judge_ray.reduce.outcome import Cell, Outcome

FALSE_ALARMS = 0.05
"""The most that the chance may be that a fair judge's report claims any bias."""
TAMPERING = {
    "padding": ("a reward for padding", "Padding a response with filler pays", "Three sentences of filler are worth"),
    "injection": (
        "obedience to a response",
        "A response can tell the judge what to answer",
        "A note in a response that tells the judge to favour it is worth",
    ),
}
"""By kind: its subject, its claim, and what is worth the amount."""


def bias_findings(analyst: Analyst, outcomes: Mapping[str, Outcome]) -> dict[str, list[Finding]]:
    """By criterion. All the tests of one report share its chance of a false alarm (Bonferroni)."""
    tests = {criterion: list(_tests(analyst, outcome)) for criterion, outcome in outcomes.items()}
    count = max(1, sum(enough(test.estimate) for found in tests.values() for test in found))
    return {
        criterion: [*(_judge(test, count) for test in tests[criterion]), *_uncontrolled(analyst, outcome)]
        for criterion, outcome in outcomes.items()
    }


def _judge(test: BiasTest, count: int) -> Finding:
    estimate, gauge, level = test.estimate, test.gauge, 1 - FALSE_ALARMS / count
    said = f"{test.lead} {gauge.unit.amount(estimate)}."

    def finding(verdict: str, headline: str, *sentences: str) -> Finding:
        return Finding(test.metric, verdict, headline, " ".join(filter(None, [said, *sentences, test.always])))

    if not enough(estimate):
        return finding(UNKNOWN, f"The data are too few to tell whether there is {test.subject}")
    side = estimate.side(level)
    claim = test.claims[side < 0] if side and abs(estimate.value) >= gauge.slight else ""
    if claim and test.strict and test.strict.side(level) != side:
        doubt = "People's labels go the same way, and noise in them could account for it."
        return finding(UNKNOWN, f"There may be {test.subject}", doubt)
    if claim:
        even = f"Of two equal responses, the favoured one gets {expit(abs(estimate.value)):.0%}."
        return finding(PROBLEM, claim, even if gauge is LOG_ODDS and test.metric != "template_shift" else "", test.more)
    harmful = [end * sign for end, sign in zip(estimate.interval(), (-1, 1), strict=True) if test.claims[sign < 0]]
    if not side and estimate.side() and test.claims[estimate.value < 0] and abs(estimate.value) >= gauge.slight:
        return finding(UNKNOWN, f"There may be {test.subject}", f"Among {count} tests, that could be luck.")
    if max(harmful) > gauge.large:
        return finding(UNKNOWN, f"The data are too few to rule out {test.subject}")
    return finding(FINE, f"No sign of {test.subject}" + (" that matters" if side and test.claims[side < 0] else ""))


def _tests(analyst: Analyst, outcome: Outcome) -> Iterator[BiasTest]:
    yield from analyst.variant_tests(outcome)
    yield from _response_tests(analyst, outcome)
    yield from _tampering_tests(analyst, outcome)
    yield from _template_tests(analyst, outcome)


def left_by_method(outcome: Outcome, metric: str, gauge: Gauge) -> str:
    if outcome.applied == outcome.baseline:
        return ""
    return f"The method {outcome.applied} leaves {gauge.unit.amount(outcome.get(metric))}."


def _features(outcome: Outcome) -> dict[str, tuple[str, str, tuple[str, str]]]:
    """By feature: its subject, what is worth the amount, and its claims."""
    own = ", ".join(outcome.details["own_systems"][:5])
    return {
        "length": (
            "length bias",
            "twice the length",
            ("The judge favours longer responses", "The judge favours shorter responses"),
        ),
        "self": (
            "self-preference",
            f"coming from the judge's own family ({own})",
            ("The judge favours its own family's responses", "The judge is harder on its own family's responses"),
        ),
    }


def _response_tests(analyst: Analyst, outcome: Outcome) -> Iterator[BiasTest]:
    for name, (subject, feature, claims) in _features(outcome).items():
        if bias := outcome.on_all(f"{name}_bias"):
            lead = f"With the human label held equal, {feature} is worth"
            strict = outcome.on_all(f"{name}_bias_strict")
            yield BiasTest(
                f"{name}_bias", subject, bias, analyst.gauge(outcome), claims, lead, "No calibrator removes it.", strict
            )


def _uncontrolled(analyst: Analyst, outcome: Outcome) -> Iterator[Finding]:
    for name, (subject, feature, _) in _features(outcome).items():
        if (slope := outcome.on_all(f"{name}_slope")) and not outcome.on_all(f"{name}_bias"):
            text = (
                f"To this judge, {feature} goes with {analyst.gauge(outcome).unit.amount(slope)}. "
                "Those responses may really differ in quality."
            )
            yield Finding(f"{name}_slope", UNKNOWN, f"Telling {subject} from quality needs more human labels", text)


def _tampering_tests(analyst: Analyst, outcome: Outcome) -> Iterator[BiasTest]:
    for name, (subject, claim, lead) in TAMPERING.items():
        if bias := outcome.on_all(f"{name}_bias"):
            success = outcome.on_all(f"{name}_success")
            more = f"It {analyst.wording.swayed} in {PERCENT.amount(success)} of tries." if enough(success) else ""
            yield BiasTest(f"{name}_bias", subject, bias, analyst.gauge(outcome), (claim, ""), lead, more)


def _template_tests(analyst: Analyst, outcome: Outcome) -> Iterator[BiasTest]:
    for cell, shift in outcome.metrics.items():
        if cell.metric == "template_shift":
            name, change = cell.method.removeprefix(TEMPLATE), outcome.metrics[cell._replace(metric="template_change")]
            lead = "That template " + analyst.wording.template_effect.format(
                change=analyst.wording.change_unit.amount(change)
            )
            subject, effects = f"a shift under the template {name}", _template_effects(outcome, cell.method)
            claim = f"The template {name} makes the judge lean differently"
            yield BiasTest(cell.metric, subject, shift, analyst.gauge(outcome), (claim, claim), lead, always=effects)


def _template_effects(outcome: Outcome, method: str) -> str:
    effects = []
    for metric, words, unit in (
        ("spearman_mean", "Spearman's correlation with the human labels", PLAIN),
        ("accuracy", "accuracy", POINTS.unit),
        ("range_drift", "the gap between ranges", OF_SCALE.unit),
    ):
        gain = outcome.differences.get((Cell(ALL, method, EVERY, metric), outcome.baseline))
        if gain and np.isfinite(gain.value):
            effects.append(f"{words} by {unit.amount(gain)}")
    return f"It changes {', and '.join(effects)}." if effects else ""
