"""The ingest stage: the user's rows become keyed items in a run folder."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.config.cluster import ClusterConfig
from judge_ray.data.fragments import split
from judge_ray.data.items import open_input
from judge_ray.prompts.questions import TEXT_FIELDS
from judge_ray.runs.folder import Folder
from judge_ray.scoring.distributed_ingest import Reread, ingest_fragments
from judge_ray.scoring.input import Input
from judge_ray.scoring.items import is_text
from judge_ray.scoring.partitions import divide, loads, partitions_at, stored_partitions
from judge_ray.scoring.shuffle import scratch_folder
from judge_ray.scoring.workers import workers

__all__ = ["Ingested", "Input", "ingest", "stored_items", "stored_texts"]

FRAGMENT_BYTES = 32 << 20
SMALL_BYTES, SMALL_LIMIT = 64 << 20, 100_000
"""The driver reads an input by itself if it has no more bytes, or `data.limit` no more rows."""
HELD_BYTES = 160 << 20
"""It gives that up if the items turn out larger than this."""


@dataclass(frozen=True)
class Ingested:
    items: int
    fields: list[str]
    """The text fields that the judge reads."""


def ingest(given: Input, out: Folder, logs: Folder, cluster: ClusterConfig) -> Ingested:
    """Writes `items.parquet`. Every row is checked first."""
    data, source = given.data, open_input(given.data, given.need, given.table)
    few = data.limit is not None and data.limit <= SMALL_LIMIT and not data.filter
    fragments = [] if few else split(source, FRAGMENT_BYTES)
    small = sum(span.size for spans in fragments for span in spans) <= SMALL_BYTES
    if not small or not (count := _ingest_here(replace(given, table=source), out)):
        given = replace(given, table=None)
        with workers(True, [out], logs, cluster) as pool, scratch_folder(out) as scratch:
            try:
                # One reader stops at the limit, where many would read the whole input.
                fragments = split(source, None) if data.limit else fragments
                count = ingest_fragments(given, source.name, fragments, pool, scratch / "split", out)
            except Reread:
                count = ingest_fragments(given, source.name, split(source, None), pool, scratch / "whole", out)
    with stored_partitions(out)[0].open() as file:
        return Ingested(count, [name for name in file.schema_arrow.names if name in TEXT_FIELDS])


def stored_items(folder: Folder, wanted: Callable[[str], bool]) -> Iterator[pa.Table]:
    """A run's items without its probes, a piece at a time, with the columns that are wanted."""
    for partition in stored_partitions(folder):
        with partition.open() as file:
            names = list(filter(wanted, file.schema_arrow.names))
            for batch in file.iter_batches(4096, columns=list({*names, "probe"}), use_threads=False):
                yield pa.table(batch).filter(batch["probe"].is_null()).select(names)


def stored_texts(folder: Folder, ids: Collection[str]) -> Iterator[pa.Table]:
    """The text of the row groups that hold these items, and of no others."""
    for partition in stored_partitions(folder):
        with partition.open() as file:
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        held = pc.is_in(partition.read(lambda name: name == "id")["id"], pa.array(list(ids), pa.string())).to_numpy()
        if groups := np.unique(np.repeat(np.arange(len(sizes)), sizes)[held]).tolist():
            yield partition.read(lambda name: name == "id" or is_text(name), groups)


def _ingest_here(given: Input, out: Folder) -> int | None:
    """The number of items, or None if they are too large to hold."""
    tables, size = [], 0
    for table in given.items():
        tables.append(table)
        if (size := size + table.nbytes) > HELD_BYTES:
            return None
    items = pa.concat_tables(tables).combine_chunks()
    del tables
    order = items["order"].to_numpy()
    for partition in partitions_at(out, divide(pa.table(loads(items)))):
        inside = (order >= np.uint64(partition.low)) & (order <= np.uint64(partition.high))
        partition.write(items.filter(inside).sort_by("order"), len(items))
    return int(items["probe"].null_count)
