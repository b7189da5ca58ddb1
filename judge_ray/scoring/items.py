"""The keys of an item, which name its work and put it beside the others of its document.

`content` hashes the text that the prompts read. `order` is a hash of the document followed by 32 more bits of the
content's, so an item has the same place in every run, and any stretch of items has a narrow range in the cache.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.prompts.probes import SAMPLED_ITEMS, probe_items
from judge_ray.prompts.questions import TEXT_FIELDS, Reads

DOCUMENT = ("instruction", "context")
KEYS = ("id", "order", "content", "error", "probe", "a_first")
"""All that is needed to find an item's work. Only the pairs of `apply` have `a_first`."""


def is_text(column: str) -> bool:
    return column in TEXT_FIELDS or column.startswith("column.")


def text_columns(schema: pa.Schema, reads: Reads) -> list[str]:
    wanted = [*reads.required, *reads.optional, *(f"column.{name}" for name in reads.columns)]
    return sorted(name for name in wanted if name in schema.names)


def keyed(tables: Iterable[pa.Table], reads: Reads, probes: Sequence[str] = (), seed: int = 0) -> Iterator[pa.Table]:
    """Adds the key columns, and at the end the content-free items that `probes` names."""
    sample: list[pa.Table] = []
    for table in tables:
        if sum(map(len, sample)) < SAMPLED_ITEMS:
            sample.append(table.slice(0, SAMPLED_ITEMS))
        yield with_keys(table, reads)
    yield from keyed_probes(sample, reads, probes, seed)


def keyed_probes(first: Sequence[pa.Table], reads: Reads, probes: Sequence[str], seed: int) -> Iterator[pa.Table]:
    """`first` holds the run's first items, with no keys."""
    for probe in probes if first else ():
        schema = first[0].schema
        texts = probe_items(probe, pa.concat_tables(first)[:SAMPLED_ITEMS], text_columns(schema, reads), seed)
        rows = [{**text, "row": -1, "id": f"{probe}:{index}"} for index, text in enumerate(texts)]
        yield with_keys(pa.Table.from_pylist(rows, schema), reads, probe)


def documents(items: pa.Table) -> np.ndarray:
    return np.asarray(items["order"].to_numpy() >> np.uint64(32))


def with_keys(table: pa.Table, reads: Reads, probe: str | None = None) -> pa.Table:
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
