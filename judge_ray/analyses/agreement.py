"""Whether the judge agrees with people, and whether the data are enough to tell."""

from collections.abc import Iterator

import numpy as np

from judge_ray.analyses.analyst import Analyst
from judge_ray.analyses.finding import FINE, MIN_LABELLED, NOTE, PROBLEM, UNKNOWN, Finding, enough
from judge_ray.methods.policy import TEST
from judge_ray.metrics.intervals import Estimate
from judge_ray.reduce.outcome import Outcome

FEW_GROUPS = 10


def size_findings(outcome: Outcome) -> Iterator[Finding]:
    if (groups := len(np.unique(outcome.item_index.groups))) < FEW_GROUPS:
        text = (
            f"Items that share a document count as one group, and there are {groups} here. Audit more, or name "
            "independent groups with data.columns.group."
        )
        yield Finding("groups", UNKNOWN, "The data are too few to tell much: intervals are rough or missing", text)


def agreement_finding(analyst: Analyst, outcome: Outcome) -> Finding:
    scale = analyst.agreement
    merit = next((found for name in scale.metrics if (found := outcome.get(name))), None)
    if merit is None or not merit.n:
        text = "There are no human labels to test against, and a judge can be consistent and wrong."
        return Finding("agreement", UNKNOWN, "The judge's accuracy is unknown", text)
    items = f"{merit.n:,} {'held-out ' if outcome.split == TEST else ''}{analyst.wording.items}"
    text = scale.sentence.format(amount=scale.unit.amount(merit), items=items)
    text += f", by the method {outcome.applied}. Chance gives {scale.chance * scale.unit.factor:g}{scale.unit.name}."
    if not np.isfinite(merit.value):
        text = f"On {items}, the judge's scores on some range or the human labels never vary."
    return Finding("agreement", *_grade(merit, scale.chance, scale.useful, scale.good), text)


def _grade(merit: Estimate, chance: float, useful: float, good: float) -> tuple[str, str]:
    low, high = merit.interval()
    if merit.n >= MIN_LABELLED and not np.isfinite(merit.value):
        return PROBLEM, "The judge can't be shown to beat chance: its agreement with people is undefined"
    if merit.n < MIN_LABELLED or not enough(merit) or low <= chance < useful < high:
        return UNKNOWN, "The data are too few to tell whether the judge is better than chance"
    if low <= chance:
        return PROBLEM, f"The judge is {'worse' if high < chance else 'no better'} than chance"
    if high < good:
        return PROBLEM, "The judge is better than chance, but often disagrees with people"
    return (FINE, "The judge mostly agrees with people") if low >= good else (NOTE, "The judge is better than chance")
