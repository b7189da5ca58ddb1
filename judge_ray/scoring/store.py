"""`cache/`: finished work as immutable Parquet parts. Runs that share it need no locks.

A part is `v2/MODEL/LOW-HIGH/LOW-HIGH-RANDOM.parquet`, where the first range of `order` is its partition's and the
second its own. A run reads every part whose range it needs, so runs may differ in their partitions. The first version
had its parts directly in `v1/MODEL/`, where they are read and left alone.
"""

import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from judge_ray.arrays import MAX_MASS, Bools, Floats
from judge_ray.runs.folder import Folder
from judge_ray.scoring.partitions import Partition

FULL_BYTES = 16 << 20
"""A part as large as this is left out of compaction."""
GROUP_ROWS = 1 << 14
RANGE = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})(-\w+\.parquet)?$")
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


def label_mass(rows: pa.Table) -> Floats:
    """The labels' total probability in each row, or 0 where that is not finite."""
    lists = rows["logprobs"].combine_chunks()
    logprobs = pc.list_flatten(lists).fill_null(-np.inf).to_numpy()
    shares = np.where(logprobs < np.inf, np.exp(np.minimum(logprobs, 1.0)), np.nan)
    mass = np.bincount(pc.list_parent_indices(lists).to_numpy(), shares, len(lists))
    return np.where(np.isfinite(mass), mass, 0)


def impossible(rows: pa.Table) -> Bools:
    return label_mass(rows) > MAX_MASS


class Store:
    def __init__(self, cache: Folder, model_keys: Iterable[str]) -> None:
        self.folder, self._first_version, self._models = cache / "v2", cache / "v1", set(model_keys)

    def add(self, model_key: str, partition: Partition, rows: pa.Table) -> None:
        name = f"{_range_name(*_span(rows))}-{uuid.uuid4().hex[:12]}.parquet"
        self._home(model_key, partition).write_table(name, rows, GROUP_ROWS)

    def read(self, items: pa.Table, slots: Sequence[int]) -> pa.Table:
        """The rows for these slots, over the items' range."""
        span = _span(items)
        low, high = (pa.scalar(end, pa.uint64()) for end in span)
        order = ds.field("order")
        wanted = (order >= low) & (order <= high) & ds.field("slot").isin(pa.array(slots, pa.uint64()))
        homes = [self.folder / key / name for key in self._models for name in _overlapping(self.folder / key, *span)]

        def listed(folders: Iterable[Folder]) -> set[str]:
            return {f"{folder.path}/{name}" for folder in folders for name in _overlapping(folder, *span)}

        tables, seen = [ROWS.empty_table()], set[str]()
        new = listed([*homes, *(self._first_version / key for key in self._models)])
        # Another run may compact meanwhile. It adds its part before it deletes any, so the next listing has that one.
        while True:
            tables.append(self._scan(sorted(new), wanted))
            seen |= new
            if not (new := listed(homes) - seen):
                return pa.concat_tables(tables)

    def compact(self, partition: Partition) -> None:
        """Merges the partition's small parts. If this is cut short, some rows are there twice until the next time."""
        for key in self._models:
            home = self._home(key, partition)
            entries = home.filesystem.get_file_info(fs.FileSelector(home.path, allow_not_found=True))
            small = [
                part for part in entries if part.is_file and RANGE.match(part.base_name) and part.size < FULL_BYTES
            ]
            if len(small) > 1:
                with suppress(OSError):  # A cache that can't be written can still be read.
                    # One that can't be read may still be being copied in, so it stays.
                    whole = {part.base_name: rows for part in small if (rows := self._part(part.path)) is not None}
                    if len(whole) > 1:
                        if len(rows := _distinct(pa.concat_tables(whole.values()))):
                            self.add(key, partition, rows.sort_by("order"))
                        for name in whole:
                            home.delete(name)

    def _home(self, model_key: str, partition: Partition) -> Folder:
        return self.folder / model_key / _range_name(partition.low, partition.high)

    def _scan(self, paths: list[str], wanted: ds.Expression) -> pa.Table:
        try:
            return ds.dataset(paths, ROWS, "parquet", self.folder.filesystem).to_table(filter=wanted)
        except (pa.ArrowException, OSError):
            parts = (rows.filter(wanted) for rows in map(self._part, paths) if rows is not None)
            return pa.concat_tables([ROWS.empty_table(), *parts])

    def _part(self, path: str) -> pa.Table | None:
        """None if it has gone or is damaged, so that its work is done again. Any other failure is raised."""
        try:
            with self.folder.filesystem.open_input_stream(path) as stream:
                content = stream.read_buffer()
        except FileNotFoundError:
            return None
        try:
            return pq.ParquetFile(content).read(use_threads=False).cast(ROWS)
        except (pa.ArrowException, OSError, ValueError):
            return None


def _distinct(rows: pa.Table) -> pa.Table:
    """One answer for each prompt. Each run's error stays, as it stands for that run and its settings alone."""
    rows = rows.filter(~impossible(rows))
    failed_in = pc.if_else(rows["error"].is_valid(), rows["run"], "")
    keys = pa.table({"content": rows["content"], "slot": rows["slot"], "run": failed_in, "at": np.arange(len(rows))})
    return rows.take(keys.group_by(["content", "slot", "run"], use_threads=False).aggregate([("at", "max")])["at_max"])


def _range_name(low: int, high: int) -> str:
    return f"{low:016x}-{high:016x}"


def _overlapping(folder: Folder, low: int, high: int) -> list[str]:
    ranges = filter(None, map(RANGE.match, folder.names()))
    return [found.string for found in ranges if int(found[1], 16) <= high and int(found[2], 16) >= low]


def _span(rows: pa.Table) -> tuple[int, int]:
    span = pc.min_max(rows["order"])
    return span["min"].as_py(), span["max"].as_py()
