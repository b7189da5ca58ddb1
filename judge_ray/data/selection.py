"""`data.filter` and `data.sample`."""

from collections.abc import Iterable, Iterator, Set
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from judge_ray.data.batch import Batch
from judge_ray.data.ids import digests
from judge_ray.data.values import flat, listed, name
from judge_ray.errors import InputError

LARGE_GROUP = 1000


class Filter:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.wanted = {column: set(map(_spelling, listed(value))) for column, value in flat(settings).items()}
        self.seen: dict[str, set[str]] = {column: set() for column in self.wanted}

    def matches(self, batch: Batch) -> list[int]:
        kept = list(range(len(batch)))
        for column, wanted in self.wanted.items():
            values = batch.read(column, _spelling)
            kept = [index for index in kept if values[index] in wanted]
            if len(self.seen[column]) < 20:
                self.seen[column].update(values)
        return kept

    def nothing_matched(self, file: str) -> InputError:
        held = "; ".join(f"{column} holds {sorted(v[:40] for v in seen)[:20]}" for column, seen in self.seen.items())
        return InputError(f"No row of {file} matches data.filter. Among other values, {held}.")


def _spelling(value: Any) -> str:
    """One spelling for a setting, which may arrive as text, and a cell, which may be a number or a boolean."""
    word = name(value) or "null"
    if word.lower() in ("true", "false"):
        return word.lower()
    return word[:-2] if word.endswith(".0") and word[:-2].lstrip("-").isdecimal() else word


def draw(tables: Iterable[pa.Table], size: int, seed: int, labelled_ids: Set[str] = frozenset()) -> NDArray[np.bool_]:
    """For each item, whether it is in the sample. Only the seed, the ids and the groups decide."""
    return drawn_from((pa.table(tickets(table, seed, labelled_ids)) for table in tables), size)


def tickets(items: pa.Table, seed: int, labelled_ids: Set[str]) -> dict[str, NDArray[Any]]:
    """All that a draw needs to know of the items."""
    lots = {f"{column}_lot": _lots(items[column], seed) for column in ("group", "id")}
    return {**lots, "labelled": _labelled(items, labelled_ids)}


def drawn_from(tickets: Iterable[pa.Table], size: int) -> NDArray[np.bool_]:
    every = pa.concat_tables(tickets)
    groups, items, labelled = (every[column].to_numpy() for column in ("group_lot", "id_lot", "labelled"))
    del every
    lots, counts = np.unique(groups, return_counts=True)
    # A group that would swamp the sample, such as a whole file with one instruction, is drawn item by item.
    if (large := counts > max(size, LARGE_GROUP)).any():
        groups = np.where(np.isin(groups, lots[large]), items, groups)
        lots, counts = np.unique(groups, return_counts=True)
    drawn: NDArray[np.bool_] = groups <= lots[np.abs(counts.cumsum() - size).argmin()]
    # Labels are added because they are scarce. Where most items have one, the draw already holds plenty.
    return drawn if labelled.mean() > 0.5 else drawn | labelled


def keep(tables: Iterable[pa.Table], drawn: NDArray[np.bool_]) -> Iterator[pa.Table]:
    done = 0
    for table in tables:
        if (mask := drawn[done : done + len(table)]).any():
            yield table.filter(mask)
        done += len(table)


def _lots(names: pa.ChunkedArray, seed: int) -> NDArray[np.uint64]:
    # The word keeps this draw independent of any other that hashes the same groups with the same seed.
    return digests([[f"sample {seed}"] * len(names), names.to_pylist()])


def _labelled(table: pa.Table, ids: Set[str]) -> NDArray[np.bool_]:
    labelled = np.array([id in ids for id in table["id"].to_pylist()]) if ids else np.zeros(len(table), bool)
    for column in table.column_names:
        if column.startswith("human."):
            labelled |= table[column].is_valid().to_numpy()
    return labelled
