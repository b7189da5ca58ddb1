"""`items.parquet`: the run's items with their content keys, ordered so that those with one document are adjacent.

`content` hashes the text that the prompts read. `order` is a hash of the document followed by 32 more bits of the
content's, so an item has the same place in every run, and any stretch of items has a narrow range in the cache.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from judge_ray.prompts.probes import SAMPLED_ITEMS, probe_items
from judge_ray.prompts.questions import Reads
from judge_ray.runs.folder import Folder

ITEMS = "items.parquet"
DOCUMENT = ("instruction", "context")
KEYS = ("id", "order", "content", "error", "probe", "a_first")
"""All that is needed to find an item's work. Only the pairs of `apply` have `a_first`."""
ROW_GROUPS = 512
MIN_SPLIT_ROWS = 32
"""A document with no more items than this is never split between row groups, and so between actors."""
MAX_GROUP_ROWS = 1024
MAX_GROUP_BYTES = 4 << 20
WINDOW_ROWS = 1 << 14


def key_columns(file: pq.ParquetFile) -> list[str]:
    return [name for name in file.schema_arrow.names if name in KEYS]


def text_columns(schema: pa.Schema, reads: Reads) -> list[str]:
    wanted = [*reads.required, *reads.optional, *(f"column.{name}" for name in reads.columns)]
    return sorted(name for name in wanted if name in schema.names)


def keyed(tables: Iterable[pa.Table], reads: Reads, probes: Sequence[str] = (), seed: int = 0) -> Iterator[pa.Table]:
    """Adds the key columns, and at the end the content-free items that `probes` names."""
    sample: list[pa.Table] = []
    for table in tables:
        if sum(map(len, sample)) < SAMPLED_ITEMS:
            sample.append(table.slice(0, SAMPLED_ITEMS))
        yield _with_keys(table, reads, None)
    for probe in probes if sample else ():
        schema = sample[0].schema
        texts = probe_items(probe, pa.concat_tables(sample)[:SAMPLED_ITEMS], text_columns(schema, reads), seed)
        rows = [{**text, "row": -1, "id": f"{probe}:{index}"} for index, text in enumerate(texts)]
        yield _with_keys(pa.Table.from_pylist(rows, schema), reads, probe)


def documents(items: pa.Table) -> np.ndarray:
    return np.asarray(items["order"].to_numpy() >> np.uint64(32))


def write_items(folder: Folder, rows: int, ordered: Iterator[pa.Table]) -> None:
    """Row groups are the pieces from which actors' tasks are made."""
    table = next(ordered)
    with folder.table_writer(ITEMS, table.schema) as writer:
        while len(table):
            fitting = max(1, MAX_GROUP_BYTES * len(table) // table.nbytes)
            target = max(1, min(rows // ROW_GROUPS, MAX_GROUP_ROWS, fitting))
            cuts = _cuts(documents(table), target, max(target, min(MIN_SPLIT_ROWS, fitting)))
            following = next(ordered, None)
            if following is not None:
                cuts.pop()  # The last document may go on in the next table.
            for start, stop in pairwise(cuts):
                writer.write_table(table[start:stop])
            table = table[cuts[-1] :] if following is None else pa.concat_tables([table[cuts[-1] :], following])


def windows(file: pq.ParquetFile, columns: Sequence[str]) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Stretches of whole row groups, with each row's row group."""
    sizes = np.array([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)])
    window = np.cumsum(sizes) // WINDOW_ROWS
    for index in np.unique(window):
        groups = np.flatnonzero(window == index)
        yield np.repeat(groups, sizes[groups]), file.read_row_groups(groups.tolist(), columns, use_threads=False)


def _cuts(document: np.ndarray, target: int, slack: int) -> list[int]:
    """Cuts about `target` rows apart, each moved to the end of its document if that is within `slack` rows."""
    cuts = [0]
    while cuts[-1] < len(document):
        cut = min(cuts[-1] + target, len(document))
        end = int(np.searchsorted(document, document[cut - 1], side="right"))
        cuts.append(end if end - cut < slack else max(cut, cuts[-1] + slack))
    return cuts


def _with_keys(table: pa.Table, reads: Reads, probe: str | None) -> pa.Table:
    texts = text_columns(table.schema, reads)
    content = _hashes(table, texts)
    shared = [name for name in texts if name in DOCUMENT]
    document = _hashes(table, shared)[:, 0] if shared else content[:, 1]
    order = document & np.uint64(0xFFFFFFFF00000000) | content[:, 1] & np.uint64(0xFFFFFFFF)
    table = table.append_column("order", pa.array(order)).append_column("content", pa.array(content[:, 0]))
    return table.append_column("probe", pa.repeat(pa.scalar(probe, pa.string()), len(table)))


def _hashes(table: pa.Table, columns: Sequence[str]) -> np.ndarray:
    """[rows, 2] of 64 bits. The byte 0xFF, which UTF-8 never uses, keeps the names and texts apart."""
    parts = [
        part
        for name in columns
        for part in (pa.scalar(name.encode(), pa.large_binary()), table[name].cast(pa.large_binary()).fill_null(b""))
    ]
    joined = pc.binary_join_element_wise(*parts, pa.scalar(b"\xff", pa.large_binary()))
    hashes = b"".join([blake2b(text, digest_size=16).digest() for text in joined.to_pylist()])
    return np.frombuffer(hashes, "<u8").reshape(-1, 2)
