"""Sorting rows between tasks, through files in a folder that all of them see."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from judge_ray.runs.folder import Folder

FILE_BYTES = 128 << 20
SCRATCH = ".scratch"


@contextmanager
def scratch_folder(out: Folder) -> Iterator[Folder]:
    try:
        yield out / SCRATCH
    finally:
        with suppress(OSError):  # Tasks that were cancelled may still be writing.
            out.remove(SCRATCH)


@dataclass(frozen=True)
class Shuffle:
    folder: Folder
    key: str
    lows: np.ndarray
    """Where each range of the key begins."""

    def deal(self, source: int, tables: Iterable[pa.Table]) -> list[str]:
        """Writes one task's rows, and names the files. Each has a batch for each range."""
        names = []
        for number, table in enumerate(_joined(tables)):
            place = np.searchsorted(self.lows, table[self.key].to_numpy(), side="right") - 1
            (batch,) = table.take(np.argsort(place, kind="stable")).combine_chunks().to_batches()
            names.append(f"{source}-{number}.arrow")
            options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            with (
                self.folder.create(names[-1]) as stream,
                pa.ipc.new_file(stream, batch.schema, options=options) as file,
            ):
                for start, stop in pairwise([0, *np.bincount(place, minlength=len(self.lows)).cumsum()]):
                    file.write_batch(batch[start:stop])
        return names

    def collect(self, names: Sequence[str], place: int) -> pa.Table:
        """One range's rows, sorted. Equal keys keep the order of `names`."""

        def read(name: str) -> pa.RecordBatch:
            with self.folder.filesystem.open_input_file(f"{self.folder.path}/{name}") as stream:
                return pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(place)

        with ThreadPoolExecutor(1 if self.folder.is_local else 16) as threads:
            return pa.Table.from_batches(threads.map(read, names)).sort_by(self.key)


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in filter(len, tables):
        held.append(table)
        size += table.nbytes
        if size >= FILE_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
