"""The ingest stage: the user's rows become keyed items in a run folder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from judge_ray.config.cluster import ClusterConfig
from judge_ray.config.data import DataConfig
from judge_ray.data import Need, read_items
from judge_ray.data.spill import sorted_by
from judge_ray.prompts.questions import TEXT_FIELDS, Reads
from judge_ray.runs.folder import Folder
from judge_ray.scoring.items import ITEMS, keyed, write_items


@dataclass(frozen=True)
class Input:
    """The user's rows, and what a run takes from them."""

    data: DataConfig
    need: Need
    reads: Reads
    seed: int = 0
    table: Any = None
    """A table in memory or a Ray data set, in place of `data.path`."""
    probes: Sequence[str] = ()
    prepare: Callable[[pa.Table], pa.Table] | None = None
    """Adds the columns on which a policy bases its first pass."""

    def items(self) -> Iterator[pa.Table]:
        """With their keys, in the input's order, read in this process."""
        tables = read_items(self.data, self.need, self.seed, self.table)
        return keyed(map(self.prepare, tables) if self.prepare else tables, self.reads, self.probes, self.seed)


@dataclass(frozen=True)
class Ingested:
    items: int
    fields: list[str]
    """The text fields that the judge reads."""


def ingest(given: Input, out: Folder, logs: Folder, cluster: ClusterConfig) -> Ingested:
    with sorted_by("order", given.items()) as (count, ordered):
        write_items(out, count, ordered)
    with out.open_table(ITEMS) as file:
        fields = [name for name in file.schema_arrow.names if name in TEXT_FIELDS]
        return Ingested(file.read(["probe"], use_threads=False)["probe"].null_count, fields)


def stored_items(folder: Folder, wanted: Callable[[str], bool]) -> Iterator[pa.Table]:
    """A run's items without its probes, a piece at a time, with the columns that are wanted."""
    with folder.open_table(ITEMS) as file:
        names = list(filter(wanted, file.schema_arrow.names))
        for batch in file.iter_batches(4096, columns=list({*names, "probe"}), use_threads=False):
            yield pa.table(batch).filter(batch["probe"].is_null()).select(names)
