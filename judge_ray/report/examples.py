"""The items on which the judge most disagrees with itself or with people."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.outcome import Outcome

SIDES = {1.0: "a", 0.0: "b", 0.5: "tie"}


class Example(NamedTuple):
    id: str
    facts: dict[str, str]


def examples(outcome: Outcome, count: int) -> dict[str, list[Example]]:
    """By title, the worst cases first."""
    lists = {}
    for title, distance in _distances(outcome):
        distance = np.nan_to_num(distance)
        rows = np.argsort(-distance, kind="stable")[:count]
        if found := [_example(outcome, row) for row in rows if distance[row] > 1e-9]:
            lists[title] = found
    return lists


def _distances(outcome: Outcome) -> Iterator[tuple[str, Floats]]:
    parts = np.array(list(outcome.judged(outcome.baseline).by_variant.values()))
    if len(parts) > 1:
        high, low = np.fmax.reduce(parts), np.fmin.reduce(parts)
        yield "Most at odds with itself", np.minimum(high - 0.5, 0.5 - low) if outcome.pairwise else high - low
    human, judged = outcome.item_index.human(outcome.criterion), outcome.values[ALL, outcome.applied]
    if outcome.pairwise:
        yield "Most at odds with people", (0.5 - judged) * (human - 0.5)
    elif (labelled := ~np.isnan(human)).any():
        one, other = ((side - side[labelled].mean()) / (side[labelled].std() or 1) for side in (judged, human))
        yield "Most at odds with people", np.abs(one - other)


def _example(outcome: Outcome, row: int) -> Example:
    said = "P(a) in" if outcome.pairwise else "on"
    values = {f"{said} {name}": outcome.values[name, outcome.baseline][row] for name in outcome.variants}
    values[outcome.applied] = outcome.values[ALL, outcome.applied][row]
    facts = {name: "unparsable" if np.isnan(value) else f"{value:.2f}" for name, value in values.items()}
    item = outcome.item_index.items.slice(row, 1).to_pylist()[0]
    if (label := item.get(f"human.{outcome.criterion}")) is not None:
        facts["human label"] = SIDES.get(label, f"{label:.3g}") if outcome.pairwise else f"{label:.3g}"
    return Example(
        item["id"], facts | {name: item[name] for name in ("system", "system_a", "system_b") if item.get(name)}
    )
