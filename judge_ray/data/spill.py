"""More rows than fit in memory: sorting them through a temporary file, and writing them."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.runs.folder import Folder

WINDOW_BYTES = 16 << 20


@contextmanager
def sorted_by(key: str, tables: Iterable[pa.Table]) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    """Consumes `tables`, and gives their number of rows and a stream of the rows in order of an integer column.

    Only that column is ever held whole.
    """
    with tempfile.TemporaryDirectory(prefix="judge-ray-") as scratch:
        unsorted, dealt = str(Path(scratch, "unsorted")), str(Path(scratch, "dealt"))
        keys, size = [], 0
        with pa.OSFile(unsorted, "wb") as file:
            writer = None
            for table in tables:
                writer = writer or pa.ipc.new_stream(file, table.schema)
                writer.write_table(table.combine_chunks())
                keys.append(table[key].to_numpy().copy())
                size += table.nbytes
        rows = sum(map(len, keys))
        if not rows:
            yield 0, iter(())
            return
        per_window = max(1, rows * WINDOW_BYTES // max(size, WINDOW_BYTES))
        window = np.empty(rows, np.int32)
        window[np.argsort(np.concatenate(keys), kind="stable")] = np.arange(rows) // per_window
        del keys
        batches = _deal(unsorted, dealt, window)
        Path(unsorted).unlink()
        with pa.OSFile(dealt) as file:
            reader = pa.ipc.open_file(file)
            windows = (pa.Table.from_batches(map(reader.get_batch, batches[index])) for index in sorted(batches))
            yield rows, (table.take(pc.sort_indices(table[key])) for table in windows)


def _deal(source: str, target: str, window: np.ndarray) -> dict[int, list[int]]:
    """Rewrites a stream as batches that each belong to one window, and lists each window's batches."""
    batches: dict[int, list[int]] = defaultdict(list)
    start = written = 0
    with (
        pa.OSFile(source) as file,
        pa.ipc.open_stream(file) as reader,
        pa.ipc.new_file(target, reader.schema) as writer,
    ):
        for batch in reader:
            own = window[start : start + len(batch)]
            start += len(batch)
            order = np.argsort(own, kind="stable")
            ordered = batch.take(order)
            for index, first, count in zip(*np.unique(own[order], return_index=True, return_counts=True), strict=True):
                writer.write_batch(ordered.slice(first, count))
                batches[int(index)].append(written)
                written += 1
    return batches


def write_tables(folder: Folder, name: str, tables: Iterable[pa.Table]) -> None:
    """One file from at least one table."""
    rest = iter(tables)
    first = next(rest)
    with folder.table_writer(name, first.schema) as writer:
        for table in chain([first], rest):
            writer.write_table(table)
