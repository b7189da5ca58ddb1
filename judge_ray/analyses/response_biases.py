"""Length bias and self-preference, from what is already stored."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.analyses.analyst import Analyst, feature, log_length
from judge_ray.analyses.finding import MIN_LABELLED
from judge_ray.arrays import Floats
from judge_ray.errors import InputError
from judge_ray.metrics.intervals import Blocks, Estimate
from judge_ray.metrics.slopes import slopes
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import EVERY, ItemIndex
from judge_ray.reduce.outcome import Cell, Outcome

MAKERS = {"meta", "models", "anthropic", "openai", "google", "nvidia"}
"""Words that may come before a family's name."""


def response_biases(analyst: Analyst, outcome: Outcome, own: list[str]) -> dict[Cell, Estimate]:
    """Of the uncorrected judge, on all items. `_slope` has no control for quality, and so is no evidence of bias."""
    item_index, (judged, human, has_intercept) = outcome.item_index, analyst.regression(outcome)
    known, features = ~np.isnan(judged), {}
    for name, values in {
        "length": log_length(analyst, item_index),
        "self": _ownership(analyst, item_index, own),
    }.items():
        if (usable := known & ~np.isnan(values)).any() and analyst.varies(values[usable]):
            features[name] = values
    if not features:
        return {}
    columns = np.column_stack([*features.values(), *([np.ones(len(item_index))] if has_intercept else [])])
    known &= ~np.isnan(columns).any(axis=1)
    found: dict[str, Estimate] = {}
    for control, rows in ((None, known), (human, known & ~np.isnan(human))):
        if rows.sum() < (2 if control is None else MIN_LABELLED):
            continue
        blocks = Blocks.of(item_index.groups[rows])
        fitted = slopes(judged[rows], columns[rows], None if control is None else control[rows], blocks)
        kinds = {"slope": fitted.direct} if control is None else {"bias": fitted.direct, "bias_strict": fitted.strict}
        for place, (name, values) in enumerate(features.items()):
            # A feature that only a few groups have rests on those groups alone.
            holding = len(np.unique(blocks.index[values[rows] != 0]))
            found |= {f"{name}_{kind}": replace(each[place], blocks=holding) for kind, each in kinds.items()}
    return {Cell(ALL, outcome.baseline, EVERY, name): estimate for name, estimate in found.items()}


def own_systems(systems: list[str], stated: list[str] | None, judge: str | None) -> list[str]:
    """Those that the user names, or else those that have the judge's family as a word: `llama` for Meta-Llama-3-8B."""
    if stated is not None:
        if unknown := [name for name in stated if name not in systems]:
            raise InputError(
                f"report.own_systems names {unknown[0]!r}, and the data's systems are {systems[:20]}. "
                "Correct it, or map their column as data.columns.system (for pairs, system_a and system_b)."
            )
        return stated
    family = [word for word in _words(PurePosixPath((judge or "").partition("@")[0]).name) if word not in MAKERS][:1]
    return [name for name in systems if family and len(family[0]) > 2 and family[0] in _words(name)]


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower())


def _ownership(analyst: Analyst, item_index: ItemIndex, own: list[str]) -> Floats:
    if not own:
        return np.full(len(item_index), np.nan)
    owned = (pc.is_in(item_index.items[name], pa.array(own)) for name in analyst.shape.systems)
    return feature(analyst, (np.asarray(side, dtype=np.float64) for side in owned))
