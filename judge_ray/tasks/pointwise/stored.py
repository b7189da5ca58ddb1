"""Reducing scores that the user already has, with no probabilities and no model."""

import numpy as np
import pyarrow as pa

from judge_ray.arrays import Floats
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.methods.aligned import Aligned
from judge_ray.methods.pointwise import METHODS, with_overall
from judge_ray.prompts.variants import ALL, Range
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Outcome
from judge_ray.tasks.pointwise.metrics import by_variant_and_method, measure

GIVEN = "given"
"""The method whose values are the user's scores as they are."""


def reduce_scores(data: CriterionData, settings: MethodConfig) -> Outcome:
    criterion, columns, item_index, human = data.criterion, data.stored, data.item_index, data.human
    given = {variant: item_index.numbers(name) for variant, name in columns.items()}
    scales = {variant: np.array(Range.parse(variant), dtype=np.float64) for variant in given if variant != ALL}
    if not scales and np.isnan(human).all():
        raise InputError(
            f"There is nothing to measure {columns[ALL]} against. Give human scores in a column named {criterion}, "
            "or the judge's scores on two ranges or more."
        )
    for variant, scale in scales.items():
        _check_within(given[variant], scale, columns[variant], item_index)
    scores = {GIVEN: with_overall(GIVEN, given, scales) if scales else given}
    if len(scales) > 1:
        rows = item_index.fitting_rows(settings.fit_items)
        aligned = Aligned().fit({variant: values[rows] for variant, values in given.items()})
        scores[Aligned.name] = with_overall(Aligned.name, aligned.transform(given), scales)
    values, metrics = by_variant_and_method(scores), measure(scores, scales, item_index, human)
    lacking = [method.name for method in METHODS if method.name not in scores]
    details = {"labelled_items": int(np.count_nonzero(~np.isnan(human))), "methods_not_run": lacking}
    best, comparisons = list(scores)[-1], [(Aligned.name, GIVEN)]
    return Outcome(criterion, item_index, values, metrics, comparisons, best, None, GIVEN, details, scales)


def score_columns(items: pa.Table) -> dict[str, dict[str, str]]:
    """By criterion and variant, the column: `score.<criterion>.<range>`, or `score.<criterion>` for `all`."""
    found: dict[str, dict[str, str]] = {}
    for name in sorted(name for name in items.column_names if name.startswith("score.")):
        criterion, dot, last = name.removeprefix("score.").rpartition(".")
        if dot and any(map(str.isdigit, last)) and "-" in last:
            found.setdefault(criterion, {})[Range.parse(last).name] = name
        else:
            found.setdefault(criterion + dot + last, {})[ALL] = name
    if not found:
        raise InputError("The data has no scores. Name their columns score.CRITERION or score.CRITERION.RANGE.")
    for criterion, columns in found.items():
        if ALL in columns and len(columns) > 1:
            raise InputError(f"Some scores for {criterion} name a range and {columns[ALL]} doesn't. Add its range.")
        found[criterion] = (
            columns if ALL in columns else {name: columns[name] for name in sorted(columns, key=Range.parse)}
        )
    return found


def _check_within(scores: Floats, scale: Floats, column: str, item_index: ItemIndex) -> None:
    if (outside := (scores < scale[0]) | (scores > scale[1])).any():
        row = int(outside.argmax())
        raise InputError(
            f"{column} is {scores[row]:g} for id {item_index.ids[row].as_py()!r}, which is outside its range. "
            "Correct the range, or leave the score empty."
        )
