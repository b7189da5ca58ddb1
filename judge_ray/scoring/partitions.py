"""`items.parquet`: a run's items sorted by `order`, as one file or as a folder with a file for each range of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from judge_ray.runs.folder import Folder
from judge_ray.runs.record import ITEMS
from judge_ray.scoring.items import documents

PARTITION_ROWS, PARTITION_BYTES = 1 << 14, 32 << 20
SMALL_RUN = 8
"""The most partitions that the driver goes through by itself, as that takes less time than starting Ray."""
ROW_GROUPS = 512
MIN_SPLIT_ROWS = 32
"""A document with no more items than this is never split between row groups, and so between actors."""
MAX_GROUP_ROWS = 1024
MAX_GROUP_BYTES = 4 << 20


@dataclass(frozen=True)
class Partition:
    folder: Folder
    name: str
    number: int
    low: int
    high: int
    """Its range of `order` includes both ends."""

    def open(self) -> pq.ParquetFile:
        return self.folder.open_table(self.name)

    def read(self, wanted: Callable[[str], bool], row_groups: Sequence[int] | None = None) -> pa.Table:
        with self.open() as file:
            columns = list(filter(wanted, file.schema_arrow.names))
            return file.read_row_groups(row_groups or range(file.num_row_groups), columns, use_threads=False)

    def write(self, items: pa.Table, total: int) -> None:
        """Row groups are the pieces from which actors' tasks are made. `total` counts the whole run's items."""
        fitting = max(1, MAX_GROUP_BYTES * len(items) // items.nbytes)
        target = max(1, min(total // ROW_GROUPS, MAX_GROUP_ROWS, fitting))
        with self.folder.table_writer(self.name, items.schema) as writer:
            for start, stop in pairwise(_cuts(documents(items), target, max(target, min(MIN_SPLIT_ROWS, fitting)))):
                writer.write_table(items[start:stop])


def stored_partitions(folder: Folder) -> list[Partition]:
    if not folder.is_folder(ITEMS):
        return partitions_at(folder, [0])
    return partitions_at(folder, [int(name.removeprefix("part-")[:16], 16) for name in (folder / ITEMS).names()])


def partitions_at(folder: Folder, lows: Sequence[int]) -> list[Partition]:
    if len(lows) == 1:
        return [Partition(folder, ITEMS, 0, 0, 2**64 - 1)]
    return [
        Partition(folder / ITEMS, f"part-{low:016x}.parquet", number, low, end - 1)
        for number, (low, end) in enumerate(pairwise([*lows, 2**64]))
    ]


def loads(items: pa.Table) -> dict[str, np.ndarray]:
    """Each item's `order`, and the share of a partition that it takes."""
    texts = [column for column in items.columns if pa.types.is_string(column.type)]
    own = sum((pc.binary_length(column).fill_null(0).to_numpy() for column in texts), np.zeros(len(items)))
    size = own + (items.nbytes - own.sum()) / max(len(items), 1)
    return {"order": items["order"].to_numpy(), "load": np.maximum(size / PARTITION_BYTES, 1 / PARTITION_ROWS)}


def divide(items: pa.Table) -> list[int]:
    """Where each partition begins, given `loads`.

    A range is halved until it fits, so partitions go by the top bits of `order`, and mostly stay put as the items
    change. Only a document that is larger than a partition is split.
    """
    items = items.select(["order", "load"]).sort_by("order")
    order, load = items["order"].to_numpy(), np.append(0, items["load"].to_numpy().cumsum())

    def halves(low: int, bits: int, start: int, stop: int) -> Iterator[tuple[int, float]]:
        if stop > start and (load[stop] - load[start] <= 1 or order[start] == order[stop - 1]):
            yield low, load[stop] - load[start]
        elif stop > start:
            middle = low + (1 << bits - 1)
            cut = int(np.searchsorted(order, np.uint64(middle)))
            yield from halves(low, bits - 1, start, cut)
            yield from halves(middle, bits - 1, cut, stop)

    lows, held = [0], 0.0
    for low, size in halves(0, 64, 0, len(order)):
        if held and held + size > 1:
            lows.append(low)
            held = 0
        held += size
    return lows


def _cuts(document: np.ndarray, target: int, slack: int) -> list[int]:
    """Cuts about `target` rows apart, each moved to the end of its document if that is within `slack` rows."""
    cuts = [0]
    while cuts[-1] < len(document):
        cut = min(cuts[-1] + target, len(document))
        end = int(np.searchsorted(document, document[cut - 1], side="right"))
        cuts.append(end if end - cut < slack else max(cut, cuts[-1] + slack))
    return cuts
