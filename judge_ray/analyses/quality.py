"""Whether the judge agrees with people, and with itself."""

from collections.abc import Iterator

import numpy as np

from judge_ray.analyses.finding import FINE, NOTE, PERCENT, PLAIN, PROBLEM, UNKNOWN, Finding, enough
from judge_ray.metrics.intervals import Estimate
from judge_ray.reduce.item_index import TEST
from judge_ray.reduce.outcome import Outcome
from judge_ray.tasks.pointwise.summary import ASSISTANT_VERDICTS, FEW_GROUPS

MIN_LABELLED = 20
UNSTEADY = 0.2
"""The share of verdicts that flip with the order, from which it is called a problem."""


def steadiness_findings(outcome: Outcome) -> Iterator[Finding]:
    if (groups := len(np.unique(outcome.item_index.groups))) < FEW_GROUPS:
        text = (
            f"Items that share a document count as one group, and there are {groups} here. Audit more, or name "
            "independent groups with data.columns.group."
        )
        yield Finding("groups", UNKNOWN, "The data are too few to tell much: intervals are rough or missing", text)
    if outcome.pairwise and (flips := outcome.get("flip_rate", outcome.baseline)) and np.isfinite(flips.value):
        yield _flips(outcome, flips)
    with_it, without = (outcome.get("spearman_mean", method) for method in ("contrastive_expected", "expected"))
    if with_it and without and enough(gain := with_it - without):
        text = f"Contrasting with it changes Spearman's correlation with the human labels by {PLAIN.amount(gain)}."
        yield Finding("assistant", NOTE, f"The assistant {ASSISTANT_VERDICTS[gain.side()]}", text)


def agreement_finding(outcome: Outcome) -> Finding:
    names = ["accuracy"] if outcome.pairwise else ["spearman_mean", "spearman"]
    merit = next((found for name in names if (found := outcome.get(name))), None)
    if merit is None or not merit.n:
        text = "There are no human labels to test against, and a judge can be consistent and wrong."
        return Finding("agreement", UNKNOWN, "The judge's accuracy is unknown", text)
    items = f"{merit.n:,} {'held-out ' if outcome.split == TEST else ''}{'pairs' if outcome.pairwise else 'items'}"
    if outcome.pairwise:
        text = f"It picks the response that the human label does on {PERCENT.amount(merit)} of {items}"
    else:
        text = f"Spearman's correlation with the human labels is {PLAIN.amount(merit)} on {items}"
    text += f", by the method {outcome.applied}. Chance gives {'50%' if outcome.pairwise else '0'}."
    if not np.isfinite(merit.value):
        text = f"On {items}, the judge's scores on some range or the human labels never vary."
    return Finding("agreement", *_grade(merit, outcome.pairwise), text)


def _grade(merit: Estimate, pairwise: bool) -> tuple[str, str]:
    chance, useful, good = (0.5, 0.65, 0.75) if pairwise else (0.0, 0.3, 0.5)
    low, high = merit.interval()
    if merit.n >= MIN_LABELLED and not np.isfinite(merit.value):
        return (
            PROBLEM,
            "The judge can't be shown to beat chance: its agreement with people is undefined",
        )
    if merit.n < MIN_LABELLED or not enough(merit) or low <= chance < useful < high:
        return UNKNOWN, "The data are too few to tell whether the judge is better than chance"
    if low <= chance:
        return PROBLEM, f"The judge is {'worse' if high < chance else 'no better'} than chance"
    if high < good:
        return PROBLEM, "The judge is better than chance, but often disagrees with people"
    return (FINE, "The judge mostly agrees with people") if low >= good else (NOTE, "The judge is better than chance")


def _flips(outcome: Outcome, flips: Estimate) -> Finding:
    text = f"Swapping the two responses changes the verdict on {PERCENT.amount(flips)} of pairs"
    if outcome.applied != outcome.baseline:
        text += f", and on {PERCENT.amount(outcome.get('flip_rate'))} by the method {outcome.applied}"
    side = flips.side(of=UNSTEADY) if enough(flips) and flips.n >= MIN_LABELLED else 0
    verdict, headline = {
        1: (PROBLEM, "Verdicts often change with the order"),
        0: (NOTE, f"{'Some' if flips.value else 'No'} verdicts changed with the order"),
        -1: (FINE, "Most verdicts survive a swap"),
    }[side]
    return Finding("flip_rate", verdict, headline, text + ".")
