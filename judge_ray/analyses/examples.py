"""The items on which the judge most disagrees with itself or with people."""

from typing import NamedTuple

import numpy as np

from judge_ray.analyses.analyst import Analyst
from judge_ray.data.layout import SYSTEMS
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.outcome import Outcome


class Example(NamedTuple):
    id: str
    facts: dict[str, str]


def examples(analyst: Analyst, outcome: Outcome, count: int) -> dict[str, list[Example]]:
    """By title, the worst cases first."""
    judged = outcome.judgments(outcome.baseline)
    parts, lists = np.array(list(judged.by_variant.values()) or [judged.overall]), {}
    distances = analyst.disagreements(outcome, np.fmax.reduce(parts), np.fmin.reduce(parts))
    for title, distance in zip(("Most at odds with itself", "Most at odds with people"), distances, strict=True):
        distance = np.nan_to_num(distance)
        rows = np.argsort(-distance, kind="stable")[:count]
        if found := [_example(analyst, outcome, row) for row in rows if distance[row] > 1e-9]:
            lists[title] = found
    return lists


def _example(analyst: Analyst, outcome: Outcome, row: int) -> Example:
    said = analyst.wording.in_variant
    values = {f"{said} {name}": outcome.values[name, outcome.baseline][row] for name in outcome.variants}
    values[outcome.applied] = outcome.values[ALL, outcome.applied][row]
    facts = {name: "unparsable" if np.isnan(value) else f"{value:.2f}" for name, value in values.items()}
    item = outcome.item_index.items.slice(row, 1).to_pylist()[0]
    if (label := item.get(f"human.{outcome.criterion}")) is not None:
        facts["human label"] = analyst.label_name(label)
    return Example(item["id"], facts | {name: item[name] for name in SYSTEMS if item.get(name)})
