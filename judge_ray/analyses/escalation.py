"""Which pairs the judge can decide alone, and which should go to people."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from judge_ray.analyses.finding import FINE, PERCENT, UNKNOWN, Finding, enough
from judge_ray.arrays import Bools, Floats, Ints
from judge_ray.methods.escalation import lowest_threshold
from judge_ray.methods.policy import TEST
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.metrics.pair_accuracy import credit
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import EVERY
from judge_ray.reduce.outcome import Cell, Outcome

ESCALATED = "escalated"
"""The method whose value is people's verdict where they labelled an exported pair, and otherwise the judge's."""
TUNING_PAIRS = 100_000


def confidence(outcome: Outcome, method: str | None = None) -> Floats:
    """The likelier response's probability, over all arrangements."""
    return np.asarray(np.abs(outcome.values[ALL, method or outcome.applied] - 0.5) + 0.5)


def earned(outcome: Outcome, human: Floats, method: str | None = None) -> Floats:
    """Each pair's credit against the labels, or NaN where there is none or it is a tie."""
    sides, better = np.sign(outcome.values[ALL, method or outcome.applied] - 0.5), np.sign(human - 0.5)
    return np.where(np.abs(better) == 1, credit(sides, better), np.nan)


def with_escalation(outcome: Outcome, rate: float) -> Outcome:
    """Chooses the threshold on the tuning pairs, and measures it on the others."""
    item_index = outcome.item_index
    right, sure = earned(outcome, outcome.human), confidence(outcome)
    if np.isnan(right).all() or TEST not in item_index.splits:
        return outcome
    tuning = item_index.fitting_rows(TUNING_PAIRS, ~np.isnan(right + sure))
    threshold = lowest_threshold(sure[tuning], right[tuning], item_index.groups[tuning], rate)
    kept, test = _kept(sure, threshold), item_index.splits[TEST]
    blocks = Blocks.of(item_index.groups[test])
    found = {
        "escalation_threshold": Estimate(np.array([np.nan if threshold is None else threshold]), len(tuning)),
        "escalation_coverage": blocks.mean(kept[test], SHARE),
        "escalation_agreement": replace(blocks.mean(np.where(kept, right, np.nan)[test], SHARE), undefined=0),
    }
    values, later = dict(outcome.values), item_index.numbers(f"{ESCALATED}.{outcome.criterion}")
    metrics = {Cell(ALL, outcome.applied, TEST, name): estimate for name, estimate in found.items()}
    if (labelled := ~np.isnan(later)).any():
        values[ALL, ESCALATED] = np.where(labelled, later, values[ALL, outcome.applied])
        agreed = Blocks.of(item_index.groups[labelled]).mean(earned(outcome, later)[labelled], SHARE)
        metrics[Cell(ALL, outcome.applied, EVERY, "escalated_agreement")] = agreed
    return replace(outcome, values=values, metrics=outcome.metrics | metrics)


def _to_label(outcome: Outcome) -> Ints:
    """The rows below the threshold that nobody has labelled, from the least confident."""
    if (threshold := outcome.get("escalation_threshold")) is None:
        return np.empty(0, dtype=np.int64)
    sure, later = confidence(outcome), outcome.item_index.numbers(f"{ESCALATED}.{outcome.criterion}")
    rows = np.flatnonzero(np.isnan(outcome.human) & np.isnan(later) & ~_kept(sure, threshold.value))
    return rows[np.argsort(np.nan_to_num(sure[rows]), kind="stable")]


def _kept(sure: Floats, threshold: float | None) -> Bools:
    return sure >= (np.inf if threshold is None else threshold)


def escalation_findings(outcome: Outcome, rate: float) -> Iterator[Finding]:
    if not (threshold := outcome.get("escalation_threshold")):
        return
    later = outcome.get("escalated_agreement")
    more = (
        f" People have since decided {later.n:,} of the exported pairs, and the judge was right on "
        f"{PERCENT.amount(later)} of those. Their labels are in no other figure."
        if later and later.n
        else ""
    )
    if np.isnan(threshold.value):
        text = (
            f"That was tested on {threshold.n:,} labelled tuning pairs. More labels, or a lower report.agreement, "
            f"may give a threshold.{more}"
        )
        yield Finding("escalation", UNKNOWN, f"No confidence is shown to give {rate:.0%} agreement with people", text)
        return
    coverage, agreement = outcome.get("escalation_coverage"), outcome.get("escalation_agreement")
    text = (
        f"From a confidence of {threshold.value:.6g} it reaches the {rate:.0%} agreement with people that was asked "
        f"for. That covers {PERCENT.amount(coverage)} of held-out pairs, and it is right on "
        f"{PERCENT.amount(agreement)} of those.{more}"
    )
    if agreement and enough(agreement) and agreement.side(of=rate) < 0:
        yield Finding("escalation", UNKNOWN, "The confidence threshold fell short on held-out pairs", text)
    elif coverage:
        yield Finding("escalation", FINE, f"The judge can decide {coverage.value:.0%} of pairs alone", text)


def ids_to_label(outcomes: Mapping[str, Outcome], limit: int) -> tuple[list[str], int]:
    """At most `limit` ids, each criterion's least confident in turn, and how many there are in all."""
    places: dict[str, int] = {}
    for outcome in outcomes.values():
        for place, id in enumerate(outcome.item_index.ids.take(_to_label(outcome)).to_pylist()):
            places[id] = min(place, places.get(id, place))
    return sorted(places, key=places.__getitem__)[:limit], len(places)
