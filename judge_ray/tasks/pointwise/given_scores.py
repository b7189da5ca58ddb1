"""Reducing scores that the user already has, with no probabilities and no model."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from judge_ray.arrays import Floats
from judge_ray.config import Config
from judge_ray.config.task import POINTWISE
from judge_ray.errors import InputError
from judge_ray.methods.aligned import Alignment
from judge_ray.methods.pointwise import METHODS
from judge_ray.methods.scores import to_unit
from judge_ray.prompts.variants import ALL, Range
from judge_ray.reduce.criterion_data import failures
from judge_ray.reduce.item_index import EVERY, ItemIndex, index_items
from judge_ray.reduce.outcome import Outcome
from judge_ray.reduce.stage import Reduction, check_settings, finish
from judge_ray.reduce.survey import in_order
from judge_ray.runs.folder import Folder
from judge_ray.tasks.pointwise.metrics import measure
from judge_ray.tasks.pointwise.reduce import by_variant_and_method, with_overall
from judge_ray.tasks.pointwise.summary import Findings

GIVEN = "given"
"""The method whose values are the user's scores as they are."""


def reduce_scores(items: pa.Table, config: Config, folder: Folder) -> Reduction:
    """Reads the columns `score.<criterion>`, whose variant is `all`, or `score.<criterion>.<range>`."""
    check_settings(config.method)
    criteria = _score_columns(items)
    item_index, notes = index_items(items["id"].combine_chunks(), items, config)
    outcomes, failed = {}, []
    for criterion, columns in criteria.items():
        keep = np.ones(len(item_index), dtype=bool)
        for name in columns.values():
            missing = keep & np.isnan(item_index.numbers(name))
            failed.append(failures(item_index.ids.filter(missing), f"{name} is missing"))
            keep &= ~missing
        if keep.any():
            outcomes[criterion] = _reduce(criterion, columns, item_index.filter(keep), config)
        else:
            notes.append(f"No item has every score for {criterion}, so it has no results.")
    return finish(POINTWISE, outcomes, failed, notes, [], config, folder)


def _reduce(criterion: str, columns: Mapping[str, str], item_index: ItemIndex, config: Config) -> Outcome:
    given = {variant: item_index.numbers(name) for variant, name in columns.items()}
    human = item_index.human(criterion)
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
        scores["aligned"] = _aligned(given, scales, item_index, config)
    metrics = measure(scores, scales, item_index, human)
    best, lacking = list(scores)[-1], [method for method in METHODS if method not in scores]
    # With nothing fitted, there is no reason to leave the tuning items out.
    shown = {cell: estimate for cell, estimate in metrics.items() if len(scores) > 1 or cell.split == EVERY}
    summary = Findings(criterion, item_index, list(scales), list(scores), shown).text(
        f"Recommended: {best}" + (", which puts the ranges on one scale." if len(scores) > 1 else ", the only method."),
        f"These need the judge's probabilities or more ranges, and were not run: {', '.join(lacking)}.",
    )
    details = {"labelled_items": int(np.count_nonzero(~np.isnan(human))), "methods_not_run": lacking}
    values = by_variant_and_method(scores)
    return Outcome(
        criterion, item_index, values, metrics, [("aligned", GIVEN)], best, None, summary, details, GIVEN, scales
    )


def _aligned(
    given: Mapping[str, Floats], scales: Mapping[str, Floats], item_index: ItemIndex, config: Config
) -> dict[str, Floats]:
    units = {variant: to_unit(given[variant], scale) for variant, scale in scales.items()}
    rows = item_index.fitting_rows(config.method.fit_items)
    alignment = Alignment.fit({variant: values[rows] for variant, values in units.items()})
    return with_overall("aligned", {variant: alignment.transform(variant, units[variant]) for variant in units}, scales)


def _score_columns(items: pa.Table) -> dict[str, dict[str, str]]:
    """By criterion and variant, the column's name."""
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
        found[criterion] = columns if ALL in columns else {name: columns[name] for name in in_order(set(columns))}
    return found


def _check_within(scores: Floats, scale: Floats, column: str, item_index: ItemIndex) -> None:
    if (outside := (scores < scale[0]) | (scores > scale[1])).any():
        row = int(outside.argmax())
        raise InputError(
            f"{column} is {scores[row]:g} for id {item_index.ids[row].as_py()!r}, which is outside its range. "
            "Correct the range, or leave the score empty."
        )
