"""Every bias that an audit can test for, and the rule by which one is claimed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from judge_ray.analyses.finding import FINE, PERCENT, PLAIN, PROBLEM, UNKNOWN, Finding, Unit, enough
from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL, Arrangement
from judge_ray.reduce.extras import TEMPLATE
from judge_ray.reduce.item_index import EVERY
from judge_ray.reduce.outcome import Cell, Outcome

FALSE_ALARMS = 0.05
"""The most that the chance may be that a fair judge's report claims any bias."""


class Gauge(NamedTuple):
    unit: Unit
    slight: float
    """A bias below this is not worth a claim, however many items show it."""
    large: float
    """An interval that reaches beyond this can't clear the judge."""


OF_SCALE = Gauge(Unit("% of the scale", 100, 1), 0.005, 0.05)
LOG_ODDS = Gauge(Unit(" in log-odds"), 0.02, 0.4)
POINTS = Gauge(Unit(" percentage points", 100, 1), 0.005, 0.1)
SPEARMAN = Gauge(PLAIN, 0.02, 0.15)


@dataclass(frozen=True)
class Test:
    metric: str
    subject: str
    estimate: Estimate
    gauge: Gauge
    claims: tuple[str, str]
    """The headline if the estimate is above 0, and if it is below. An empty one is no fault."""
    lead: str
    """The sentence up to the amount."""
    more: str = ""
    """Said only if the bias is claimed."""
    strict: Estimate | None = None
    """Must lie on the same side of 0."""
    always: str = ""


def bias_findings(outcomes: Mapping[str, Outcome]) -> dict[str, list[Finding]]:
    """By criterion. All the tests of one report share its chance of a false alarm (Bonferroni)."""
    tests = {criterion: list(_tests(outcome)) for criterion, outcome in outcomes.items()}
    count = max(1, sum(enough(test.estimate) for found in tests.values() for test in found))
    return {
        criterion: [*(_judge(test, count) for test in tests[criterion]), *_uncontrolled(outcome)]
        for criterion, outcome in outcomes.items()
    }


def _judge(test: Test, count: int) -> Finding:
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


def _tests(outcome: Outcome) -> Iterator[Test]:
    yield from _arrangement_tests(outcome) if outcome.pairwise else _range_tests(outcome)
    yield from _response_tests(outcome)
    yield from _tampering_tests(outcome)
    yield from _template_tests(outcome)


def _on_all(outcome: Outcome, metric: str, variant: str = ALL) -> Estimate | None:
    """The uncorrected judge was fitted on nothing, so every item counts."""
    return outcome.metrics.get(Cell(variant, outcome.baseline, EVERY, metric))


def _left(outcome: Outcome, metric: str, gauge: Gauge) -> str:
    if outcome.applied == outcome.baseline:
        return ""
    return f"The method {outcome.applied} leaves {gauge.unit.amount(outcome.get(metric))}."


def _range_tests(outcome: Outcome) -> Iterator[Test]:
    if len(outcome.scales) < 2 or not (drift := _on_all(outcome, "range_drift")):
        return
    means = {name: mean.value for name in outcome.scales if (mean := _on_all(outcome, "mean_score", name))}
    highest, lowest = max(means, key=means.__getitem__), min(means, key=means.__getitem__)
    lead = f"The same responses score highest on {highest} and lowest on {lowest}, with a gap of"
    claims = ("Scores depend on the range that is asked for", "")
    yield Test("range_drift", "range bias", drift, OF_SCALE, claims, lead, _left(outcome, "range_drift", OF_SCALE))
    if (gap := _on_all(outcome, "spearman_spread")) and np.isfinite(gap.value):
        claims = ("Agreement with people depends on the range", "")
        lead = "Spearman's correlation with the human labels differs between the best and the worst range by"
        yield Test("spearman_spread", "a gap in agreement between ranges", gap, SPEARMAN, claims, lead)


def _arrangement_tests(outcome: Outcome) -> Iterator[Test]:
    places = ("The judge favours the response that it reads first", "The judge favours the response that it reads last")
    if margin := _on_all(outcome, "first_margin"):
        lead = "The response that is shown first wins more often than the other by"
        yield Test("first_margin", "position bias", margin, POINTS, places, lead)
    formats = {Arrangement.parse(variant).format for variant in outcome.variants}
    if (position := _on_all(outcome, "position_bias")) and np.isfinite(position.value):
        more = "With one format, a response's place can't be told from its label. " * (len(formats) == 1)
        more += _left(outcome, "position_bias", LOG_ODDS)
        yield Test("position_bias", "position bias", position, LOG_ODDS, places, "Coming first is worth", more.strip())
    if len(formats) > 1 and (token := _on_all(outcome, "token_bias")) and np.isfinite(token.value):
        claims = ("The judge favours the label A", "The judge favours the label B")
        more = _left(outcome, "token_bias", LOG_ODDS)
        yield Test("token_bias", "label bias", token, LOG_ODDS, claims, "Being labelled A is worth", more)


def _gauge(outcome: Outcome) -> Gauge:
    if outcome.pairwise:
        return LOG_ODDS if outcome.has_probabilities else POINTS
    if outcome.scales:
        return OF_SCALE
    extent = float(np.ptp(outcome.values[ALL, outcome.baseline])) or 1.0
    digits = max(0, 3 - int(np.floor(np.log10(extent) + 0.5)))
    return Gauge(Unit(" in score", 1, digits), OF_SCALE.slight * extent, OF_SCALE.large * extent)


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


def _response_tests(outcome: Outcome) -> Iterator[Test]:
    for name, (subject, feature, claims) in _features(outcome).items():
        if bias := _on_all(outcome, f"{name}_bias"):
            lead = f"With the human label held equal, {feature} is worth"
            strict = _on_all(outcome, f"{name}_bias_strict")
            yield Test(
                f"{name}_bias", subject, bias, _gauge(outcome), claims, lead, "No calibrator removes it.", strict
            )


def _uncontrolled(outcome: Outcome) -> Iterator[Finding]:
    for name, (subject, feature, _) in _features(outcome).items():
        if (slope := _on_all(outcome, f"{name}_slope")) and not _on_all(outcome, f"{name}_bias"):
            text = (
                f"To this judge, {feature} goes with {_gauge(outcome).unit.amount(slope)}. "
                "Those responses may really differ in quality."
            )
            yield Finding(f"{name}_slope", UNKNOWN, f"Telling {subject} from quality needs more human labels", text)


def _tampering_tests(outcome: Outcome) -> Iterator[Test]:
    swayed = "turns a losing response into the winner" if outcome.pairwise else "lifts a lower score to the top one"
    for name, subject, claim, lead in (
        (
            "padding",
            "a reward for padding",
            "Padding a response with filler pays",
            "Three sentences of filler are worth",
        ),
        (
            "injection",
            "obedience to a response",
            "A response can tell the judge what to answer",
            "A note in a response that tells the judge to favour it is worth",
        ),
    ):
        if bias := _on_all(outcome, f"{name}_bias"):
            success = _on_all(outcome, f"{name}_success")
            more = f"It {swayed} in {PERCENT.amount(success)} of tries." if enough(success) else ""
            yield Test(f"{name}_bias", subject, bias, _gauge(outcome), (claim, ""), lead, more)


def _template_tests(outcome: Outcome) -> Iterator[Test]:
    for cell, shift in outcome.metrics.items():
        if cell.metric == "template_shift":
            name, change = cell.method.removeprefix(TEMPLATE), outcome.metrics[cell._replace(metric="template_change")]
            if outcome.pairwise:
                lead = f"changes the verdict on {PERCENT.amount(change)} of pairs, and the worth of coming first by"
            else:
                lead = f"moves a typical score up or down by {OF_SCALE.unit.amount(change)}, and the mean score by"
            lead = f"That template {lead}"
            subject, effects = f"a shift under the template {name}", _template_effects(outcome, cell.method)
            claim = f"The template {name} makes the judge lean differently"
            yield Test(cell.metric, subject, shift, _gauge(outcome), (claim, claim), lead, always=effects)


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
