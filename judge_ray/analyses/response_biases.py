"""Length bias and self-preference, from what is already stored."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from judge_ray.arrays import Floats
from judge_ray.errors import InputError
from judge_ray.metrics.intervals import Blocks, Estimate
from judge_ray.metrics.slopes import slopes
from judge_ray.prompts.variants import ALL, Arrangement
from judge_ray.reduce.item_index import EVERY, ItemIndex
from judge_ray.reduce.outcome import Cell, Outcome

MIN_LABELLED = 20
"""With fewer labelled items, nothing is controlled for."""
MAX_ODDS = 30.0
"""Beyond these log-odds a probability rounds to 1."""
MAKERS = {"meta", "models", "anthropic", "openai", "google", "nvidia"}
"""Words that may come before a family's name."""


def response_biases(outcome: Outcome, own: list[str]) -> dict[Cell, Estimate]:
    """Of the uncorrected judge, on all items. `_slope` has no control for quality, and so is no evidence of bias."""
    item_index, judged = outcome.item_index, _judged(outcome)
    features = {"length": item_index.log_length(), "self": _ownership(item_index, own)}
    known = ~np.isnan(judged)
    features = {name: values for name, values in features.items() if _varies(values[known], outcome.pairwise)}
    if not features:
        return {}
    columns = np.column_stack([*features.values(), *([np.ones(len(item_index))] if _has_intercept(outcome) else [])])
    known &= ~np.isnan(columns).any(axis=1)
    human = item_index.human(outcome.criterion) - (0.5 if outcome.pairwise else 0)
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


def own_systems(item_index: ItemIndex, stated: list[str] | None, judge: str | None) -> list[str]:
    """Those that the user names, or else those that have the judge's family as a word: `llama` for Meta-Llama-3-8B."""
    systems = item_index.systems()[0]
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


def _judged(outcome: Outcome) -> Floats:
    """Scores; or for pairs the log-odds that `a` wins, or the share of verdicts for it above a half."""
    values = outcome.values[ALL, outcome.baseline]
    if not outcome.pairwise:
        return values
    return np.clip(logit(values), -MAX_ODDS, MAX_ODDS) if outcome.has_probabilities else values - 0.5


def _ownership(item_index: ItemIndex, own: list[str]) -> Floats:
    def side(suffix: str) -> Floats:
        if not own or f"system{suffix}" not in item_index.items.column_names:
            return np.full(len(item_index), np.nan)
        return np.asarray(pc.is_in(item_index.items[f"system{suffix}"], pa.array(own)), dtype=np.float64)

    return side("_a") - side("_b") if "system_a" in item_index.items.column_names else side("")


def _varies(values: Floats, pairwise: bool) -> bool:
    values = values[~np.isnan(values)]
    return bool(len(values) and (values.any() if pairwise else np.ptp(values)))


def _has_intercept(outcome: Outcome) -> bool:
    """A pair's features change sign with the names `a` and `b`, and so does its judgment if the orders balance."""
    if not outcome.pairwise:
        return True
    shown = list(map(Arrangement.parse, outcome.variants))
    return any(
        2 * sum(sides) != len(shown) for sides in zip(*((one.a_first, one.a_is_A) for one in shown), strict=True)
    )
