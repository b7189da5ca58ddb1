"""Results for each value of a column that the user names."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.analyses.analyst import Analyst
from judge_ray.errors import InputError
from judge_ray.metrics.intervals import Estimate
from judge_ray.reduce.outcome import FIGURES, Outcome, figures

MAX_VALUES = 30
"""Rarer values than these are taken together."""
OTHERS, EMPTY = "(all others)", "(empty)"
BREAKDOWN = pa.schema(
    {**dict.fromkeys(("criterion", "column", "level", "method", "split", "metric"), pa.string()), **FIGURES}
)


class Slice(NamedTuple):
    column: str
    level: str
    items: int
    metrics: dict[str, Estimate]


def breakdown(analyst: Analyst, outcome: Outcome, columns: Sequence[str]) -> list[Slice]:
    """By the method that `apply` uses, on the split that the audit's other figures are on."""
    return [part for column in dict.fromkeys(columns) for part in _slices(analyst, outcome, column)]


def breakdown_table(outcome: Outcome, slices: Sequence[Slice]) -> pa.Table:
    shared = {"criterion": outcome.criterion, "method": outcome.applied, "split": outcome.split}
    rows = [
        {**shared, "column": part.column, "level": part.level, "metric": metric, **figures(estimate)}
        for part in slices
        for metric, estimate in part.metrics.items()
    ]
    return pa.Table.from_pylist(rows, BREAKDOWN)


def _slices(analyst: Analyst, outcome: Outcome, column: str) -> Iterator[Slice]:
    item_index = outcome.item_index
    if f"column.{column}" not in item_index.items.column_names:
        raise InputError(f"report.by names {column!r}, which this run didn't keep. Name its file too: data.path=FILE.")
    encoded = pc.dictionary_encode(item_index.items[f"column.{column}"].combine_chunks().fill_null(""))
    levels, codes, among = encoded.dictionary, encoded.indices.to_numpy(), item_index.splits[outcome.split]
    counts = np.bincount(codes[among], minlength=len(levels))
    common = [code for code in np.argsort(-counts, kind="stable")[:MAX_VALUES] if counts[code]]
    named = sorted((levels[code].as_py() or EMPTY, [code]) for code in common)
    judged, human = outcome.judgments(outcome.applied), outcome.human
    for level, chosen in [*named, (OTHERS, common)]:
        rows = np.flatnonzero(among & np.isin(codes, chosen, invert=chosen is common))
        if len(rows):
            metrics = analyst.headline_metrics(judged.take(rows), human[rows], item_index.groups[rows])
            yield Slice(column, level, len(rows), metrics)
