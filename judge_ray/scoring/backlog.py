"""Setting a partition's items beside the cache, to find the work that is left."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from judge_ray.scoring.items import KEYS, documents
from judge_ray.scoring.job import Job
from judge_ray.scoring.lookup import CacheLookup
from judge_ray.scoring.partitions import Partition
from judge_ray.scoring.store import Store
from judge_ray.scoring.tally import EARLY_DOCUMENTS, Tally


class Piece(NamedTuple):
    """A row group with work left."""

    partition: Partition
    row_group: int
    items: int


@dataclass
class Backlog:
    pieces: list[Piece] = field(default_factory=list)
    prompts: Counter[str] = field(default_factory=Counter)
    """By criterion, variant and role."""
    reused: int = 0
    documents: set[int] = field(default_factory=set)
    """The first few."""
    finished: Tally = field(default_factory=Tally)

    @property
    def items(self) -> int:
        return sum(piece.items for piece in self.pieces)

    @classmethod
    def of(cls, partition: Partition, lookup: CacheLookup) -> "Backlog":
        with partition.open() as file:
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        pending = np.bincount(np.repeat(np.arange(len(sizes)), sizes)[lookup.missing.any(axis=1)])
        prompts = Counter[str]()
        for slot, count in zip(lookup.job.slots, lookup.missing.sum(axis=0).tolist(), strict=True):
            prompts += Counter({f"{slot.question.criterion} {slot.question.variant} {slot.role}": count})
        return cls(
            [Piece(partition, group, count) for group, count in enumerate(pending.tolist()) if count],
            prompts,
            int((lookup.wanted & lookup.answered).sum()),
            set(np.unique(documents(lookup.items))[:EARLY_DOCUMENTS].tolist()),
            lookup.tally(),
        )

    @classmethod
    def total(cls, backlogs: Iterable["Backlog"]) -> "Backlog":
        whole = cls()
        for backlog in backlogs:
            whole.pieces += backlog.pieces
            whole.prompts += backlog.prompts
            whole.reused += backlog.reused
            whole.documents |= backlog.documents
            whole.finished.add(backlog.finished)
        return whole


def look_up(job: Job, store: Store, items: pa.Table) -> CacheLookup:
    return CacheLookup(job, items, store.read(items, [slot.key for slot in job.slots]))


def look_up_keys(job: Job, store: Store, partition: Partition) -> CacheLookup:
    return look_up(job, store, partition.read(lambda name: name in KEYS))
