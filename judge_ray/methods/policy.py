"""What `apply` needs from an audit: which prompts a new item costs, and what to make of the answers."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
import pyarrow as pa

from judge_ray.arrays import Bools, Floats, Key, Readings
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.tables import JUDGMENTS

TUNE, TEST = "tune", "test"
PIECE_ROWS = 1_000_000


class Policy(Protocol):
    """Picklable."""

    @property
    def provenance(self) -> Provenance: ...

    @property
    def labels(self) -> dict[str, list[str]]:
        """By variant, the order that the readings' columns must have."""

    def prepare(self, items: pa.Table) -> pa.Table:
        """The items, with `a_first` if the first pass depends on their text."""

    def wanted(self, readings: Readings, n: int, a_first: Bools | None = None) -> dict[Key, Bools]:
        """Which prompts each of `n` items needs, given what is known so far. A key that is absent is all unknown.

        For pairs, `a_first` says which response the first pass shows first.
        """

    def decide(self, readings: Readings) -> pa.Table:
        """One row for each item: the columns that go beside the user's own. Unknown readings give nulls."""

    def judgments(self, readings: Readings) -> dict[tuple[str, str, str], Floats]:
        """By (criterion, variant, method), each item's value, or NaN."""


def apply_policy(policy: Policy, readings: Readings, ids: pa.Array, tune: Bools | None = None) -> pa.Table:
    """The rows of `judgments.parquet` for these items. `tune` marks those that the audit tuned on."""
    return pa.concat_tables([JUDGMENTS.empty_table(), *judgment_rows(policy.judgments(readings), ids, tune)])


def judgment_rows(
    judgments: Mapping[tuple[str, str, str], Floats], ids: pa.Array, tune: Bools | None = None
) -> Iterator[pa.Table]:
    """From values by (criterion, variant, method), in tables of bounded size. NaN is no judgment, and gets no row."""
    splits = pa.array([TEST, TUNE]).take(np.zeros(len(ids), np.int8) if tune is None else tune.astype(np.int8))
    for names, values in judgments.items():
        for start in range(0, len(values), PIECE_ROWS):
            rows = slice(start, start + PIECE_ROWS)
            keys = [pa.repeat(name, len(values[rows])) for name in names]
            table, judged = (
                pa.table([ids[rows], *keys, splits[rows], values[rows]], schema=JUDGMENTS),
                ~np.isnan(values[rows]),
            )
            yield table if judged.all() else table.filter(judged)
