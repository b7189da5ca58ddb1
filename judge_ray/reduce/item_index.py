"""The items of a run in a fixed order, each with its group and its side of the split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.arrays import Bools, Floats, Ints
from judge_ray.errors import InputError
from judge_ray.methods.policy import TEST, TUNE
from judge_ray.reduce.split import number_groups, sample_rows, split_groups

EVERY = "all"
"""The split of a metric that is taken over the tuning and the test rows together."""


@dataclass(frozen=True)
class ItemIndex:
    """Sorted by id, so that no figure depends on the order of a file's rows."""

    items: pa.Table
    """`id`, and whatever else is known: `group`, `system`, `human.<criterion>`, …"""
    groups: Ints
    """Each item's group, numbered in a seeded shuffle."""
    tune: Bools

    def __len__(self) -> int:
        return len(self.groups)

    @property
    def ids(self) -> pa.Array:
        return self.items["id"].combine_chunks()

    @property
    def splits(self) -> dict[str, Bools]:
        """The rows of each split that metrics are reported on. With a single group there is no `test`."""
        every = {EVERY: np.ones(len(self), dtype=bool)}
        return every if self.tune.all() else {TEST: ~self.tune, **every}

    def human(self, criterion: str) -> Floats:
        """NaN where an item has no label."""
        return self.numbers(f"human.{criterion}")

    def numbers(self, column: str) -> Floats:
        """NaN where the column is absent, null or not finite."""
        if column not in self.items.column_names:
            return np.full(len(self), np.nan)
        values = self.items[column].cast(pa.float64()).to_numpy()
        return np.where(np.isfinite(values), values, np.nan)

    def codes(self, column: str) -> Ints:
        """A column's values numbered from 0, with −1 where it is absent or null."""
        if column not in self.items.column_names:
            return np.full(len(self), -1)
        indices = pc.dictionary_encode(self.items[column].combine_chunks()).indices
        return np.asarray(indices.fill_null(-1), dtype=np.int64)

    def systems(self, columns: Sequence[str]) -> tuple[list[str], Ints]:
        """The names in these columns, sorted, and each item's place among them as [columns, items], or −1."""
        columns = columns if set(columns) <= set(self.items.column_names) else []
        names = sorted({name for column in columns for name in pc.unique(self.items[column]).drop_null().to_pylist()})
        places = [pc.index_in(self.items[column], pa.array(names, pa.string())).fill_null(-1) for column in columns]
        return names, np.array([place.to_numpy() for place in places], dtype=np.int64)

    def fitting_rows(self, limit: int, among: Bools | None = None) -> Ints:
        """The tuning rows, or a seeded sample of them where there are more than `limit`."""
        return sample_rows(self.tune if among is None else self.tune & among, self.groups, limit)

    def filter(self, keep: Bools) -> "ItemIndex":
        """If no tuning item is left, the remaining groups are split afresh."""
        if keep.all():
            return self
        groups, tune = self.groups[keep], self.tune[keep]
        if len(tune) and not tune.any():
            tune = split_groups(groups, np.zeros(len(groups), dtype=bool))
        return ItemIndex(self.items.filter(keep), groups, tune)


def index_items(
    ids: pa.Array, items: pa.Table | None, seed: int, tune_share: float | None = None, narrowed: bool = False
) -> tuple[ItemIndex, list[str]]:
    """The index of the given ids, and notes for the user on how it was made.

    Only `narrowed` items, a selection from their file, may lack some of the ids.
    """
    notes = []
    if items is None:
        notes.append("With no data file, each id is its own group: intervals are too narrow if items share a document.")
    table = pa.table({"id": ids}) if items is None else _matching(ids, items, narrowed)
    table = table.sort_by("id")
    groups = number_groups(table["group" if "group" in table.column_names else "id"].combine_chunks(), seed)
    return ItemIndex(table, groups, _tuning_rows(table, groups, tune_share, notes)), notes


def _matching(ids: pa.Array, items: pa.Table, narrowed: bool) -> pa.Table:
    places = pc.index_in(ids, items["id"].combine_chunks().cast(ids.type))
    if places.null_count == len(ids) or (places.null_count and not narrowed):
        raise InputError(
            f"{places.null_count:,} of the table's {len(ids):,} ids are not in the data, such as "
            f"{ids.filter(places.is_null())[:3].to_pylist()}; the data has {items['id'][:3].to_pylist()}. "
            "Name the file that was judged as data.path, and its id column as data.columns.id."
        )
    return items.take(places.drop_null())


def _tuning_rows(items: pa.Table, groups: Ints, share: float | None, notes: list[str]) -> Bools:
    if "split" in items.column_names:
        tune = np.asarray(pc.equal(items["split"], TUNE).fill_null(False), dtype=bool)
        if tune.any() and not tune.all():
            if shared := len(np.intersect1d(groups[tune], groups[~tune])):
                notes.append(f"The data's split puts {shared:,} groups on both sides, so test figures may flatter.")
            return tune
        notes.append("The data's split puts every item on one side, so the groups were split by seed instead.")
    labelled = np.zeros(len(items), dtype=bool)
    for name in items.column_names:
        if name.startswith("human."):
            labelled |= np.isfinite(items[name].cast(pa.float64()).to_numpy())
    return split_groups(groups, labelled, share)
