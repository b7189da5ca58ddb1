"""`cache/`: finished work as immutable Parquet parts, in one folder for each model. Writers need no locks."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.arrays import Bools, Floats
from judge_ray.runs.folder import Folder

VERSION = "v1"
ROWS = pa.schema(
    {
        "order": pa.uint64(),
        "content": pa.uint64(),
        "slot": pa.uint64(),
        "logprobs": pa.list_(pa.float64()),
        "bound": pa.float64(),
        "reasoning": pa.string(),
        "error": pa.string(),
        "run": pa.string(),
        "settings": pa.string(),  # Of an error that would happen again.
    }
)
MAX_MASS = 1.05
"""Probabilities that add up to more than this are not explained by rounding."""


def label_mass(rows: pa.Table) -> Floats:
    """The labels' total probability in each row, or 0 where that is not finite."""
    lists = rows["logprobs"].combine_chunks()
    logprobs = pc.list_flatten(lists).fill_null(-np.inf).to_numpy()
    shares = np.where(logprobs < np.inf, np.exp(np.minimum(logprobs, 1.0)), np.nan)
    mass = np.bincount(pc.list_parent_indices(lists).to_numpy(), shares, len(lists))
    return np.where(np.isfinite(mass), mass, 0)


def impossible(rows: pa.Table) -> Bools:
    return label_mass(rows) > MAX_MASS


@dataclass(frozen=True)
class Parts:
    """A listing of parts, with the range of `order` that each one's name states."""

    names: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def covering(self, items: pa.Table) -> list[str]:
        return self.between(*_span(items))

    def between(self, low: int, high: int) -> list[str]:
        return list(map(str, self.names[(self.low <= np.uint64(high)) & (self.high >= np.uint64(low))]))


class Store:
    def __init__(self, cache: Folder) -> None:
        self.folder = cache / VERSION

    def parts(self, model_keys: Iterable[str]) -> Parts:
        found = [
            (key, name) for key in set(model_keys) for name in (self.folder / key).names() if name.endswith(".parquet")
        ]
        low, high = (np.array([int(name.split("-")[at], 16) for _, name in found], np.uint64) for at in (0, 1))
        return Parts(np.array([f"{key}/{name}" for key, name in found], object), low, high)

    def add(self, model_key: str, rows: pa.Table) -> str:
        low, high = _span(rows)
        name = f"{low:016x}-{high:016x}-{uuid.uuid4().hex[:12]}.parquet"
        (self.folder / model_key).write_table(name, rows)
        return f"{model_key}/{name}"

    def read(self, parts: Sequence[str], items: pa.Table, slots: Sequence[int]) -> pa.Table:
        """The parts' rows for these slots, over the items' range."""
        low, high = (pa.scalar(end, pa.uint64()) for end in _span(items))
        wanted = (
            (ds.field("order") >= low)
            & (ds.field("order") <= high)
            & ds.field("slot").isin(pa.array(slots, pa.uint64()))
        )

        def scan(names: Sequence[str]) -> pa.Table:
            paths = [f"{self.folder.path}/{name}" for name in names]
            return ds.dataset(paths, ROWS, "parquet", self.folder.filesystem).to_table(filter=wanted)

        try:
            return scan(parts)
        except pa.ArrowInvalid:  # A part that was damaged, as by a copy cut short, is work to do again.
            tables = [ROWS.empty_table()]
            for name in parts:
                with suppress(pa.ArrowInvalid):
                    tables.append(scan([name]))
            return pa.concat_tables(tables)


def _span(rows: pa.Table) -> tuple[int, int]:
    span = pc.min_max(rows["order"])
    return span["min"].as_py(), span["max"].as_py()
