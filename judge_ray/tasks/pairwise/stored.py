"""Reduces verdicts that the user already has, in both orders, with no probabilities and no model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from judge_ray.arrays import Floats
from judge_ray.data.layout import VERDICTS
from judge_ray.errors import InputError
from judge_ray.methods.pair_odds import arrangement_names
from judge_ray.methods.pairwise import DISCARD, RAW
from judge_ray.metrics.intervals import SHARE, Estimate
from judge_ray.metrics.pair_accuracy import accuracy
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.variants import ALL, ARRANGEMENTS, ORDERS
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Cell, Outcome
from judge_ray.tasks.pairwise.metrics import Figures, SplitPairs, cells, measure_verdicts

COLUMNS = ORDERS["A"]
UNAVAILABLE = {
    **dict.fromkeys(("per_format", "noa", "pride", *PROBES), "calibration needs the labels' probabilities"),
    "instructed": "it needs the judge to be asked again",
}


def verdict_columns(items: pa.Table, criteria: Sequence[str]) -> dict[str, dict[str, str]]:
    """`verdict_ab`, where `response_a` was shown first, and `verdict_ba` hold 1 for `a`, 0 for `b`, ½ or null."""
    if missing := [name for name in VERDICTS if name not in items.column_names]:
        raise InputError(f"The data lacks {missing}. Name both orders' columns as data.columns.verdict_ab and _ba.")
    if len(criteria) > 1 or not len(items):
        raise InputError(f"Verdicts need one criterion and some pairs; got {criteria} and {len(items)}.")
    return {next(iter(criteria), "overall"): dict(zip(arrangement_names(COLUMNS), VERDICTS, strict=True))}


def reduce_verdicts(data: CriterionData, splits: Mapping[str, SplitPairs]) -> Outcome:
    sides = _sides(data.item_index)
    orders = sides[:, COLUMNS]
    kept = np.where(orders[:, 0] == orders[:, 1], orders[:, 0], 0.0)
    values = {(name, RAW): (side + 1) / 2 for name, side in zip(data.stored, orders.T, strict=True)}
    values |= {(ALL, RAW): (orders.mean(axis=1) + 1) / 2, (ALL, DISCARD): (kept + 1) / 2}
    metrics: dict[Cell, Estimate] = {}
    for split, pairs in splits.items():
        discarding = {(ALL, "tie_rate"): pairs.blocks.mean(kept[pairs.rows] == 0, SHARE)}
        if pairs.has_labels:
            earned = accuracy(kept[pairs.labelled], pairs.better, pairs.labelled_blocks)
            discarding |= pairs.counting_ties({(ALL, "accuracy"): earned})
        metrics |= cells(_measure(sides, pairs), RAW, split) | cells(discarding, DISCARD, split)
    details = {"unavailable_methods": UNAVAILABLE}
    return Outcome(data.criterion, data.item_index, values, metrics, [(DISCARD, RAW)], RAW, None, RAW, details)


def _sides(item_index: ItemIndex) -> Floats:
    sides = np.full((len(item_index), len(ARRANGEMENTS)), np.nan)
    for name, column in zip(VERDICTS, COLUMNS, strict=True):
        verdicts = item_index.numbers(name)
        if (strange := ~np.isnan(verdicts) & ~np.isin(verdicts, (0, 0.5, 1))).any():
            row = int(strange.argmax())
            raise InputError(
                f"{name} is {verdicts[row]:g} for id {item_index.ids[row].as_py()!r}. "
                "A verdict is 1 (response_a won), 0 (response_b won), 0.5 (a tie) or empty (unparsable)."
            )
        sides[:, column] = 2 * verdicts - 1
    if np.isnan(sides).all():
        raise InputError("Every verdict is empty. Name the columns as data.columns.verdict_ab and verdict_ba.")
    return sides


def _measure(sides: Floats, pairs: SplitPairs) -> Figures:
    figures = measure_verdicts(sides, COLUMNS, pairs)
    del figures[ALL, "fleiss_kappa_paper"]
    orders, flips = sides[pairs.rows][:, COLUMNS], figures[ALL, "flip_rate"]
    figures[ALL, "agreement"] = Estimate(1 - flips.replicates, flips.n, bounds=SHARE)
    figures[ALL, "first_rate"] = pairs.blocks.mean((orders == [1, -1]).mean(axis=1), SHARE)
    figures[ALL, "first_margin"] = pairs.blocks.mean((np.nan_to_num(orders) * [1, -1]).mean(axis=1))
    figures[ALL, "unparsable_rate"] = pairs.blocks.mean(np.isnan(orders).mean(axis=1), SHARE)
    if pairs.has_labels:
        right = (sides[pairs.labelled][:, COLUMNS] == pairs.better[:, None]).all(axis=1)
        figures[ALL, "accuracy"] = figures.pop((ALL, "accuracy_single"))
        figures |= pairs.counting_ties({(ALL, "accuracy_both"): pairs.labelled_blocks.mean(right, SHARE)})
    return figures
