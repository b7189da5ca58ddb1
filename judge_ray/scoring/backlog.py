"""Walking a run's items beside the cache, to find the work that is left."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from judge_ray.runs.folder import Folder
from judge_ray.scoring.items import ITEMS, documents, key_columns, windows
from judge_ray.scoring.job import Job
from judge_ray.scoring.lookup import CacheLookup
from judge_ray.scoring.store import Store
from judge_ray.scoring.tally import Tally


class Piece(NamedTuple):
    """A row group with work left."""

    row_group: int
    items: int
    low: int
    high: int


@dataclass
class Backlog:
    pieces: list[Piece] = field(default_factory=list)
    prompts: Counter[str] = field(default_factory=Counter)
    """By criterion, variant and role."""
    reused: int = 0
    documents: int = 0
    finished: Tally = field(default_factory=Tally)

    @property
    def items(self) -> int:
        return sum(piece.items for piece in self.pieces)


def walk(job: Job, folder: Folder, store: Store, more: Sequence[str] = ()) -> Iterator[tuple[np.ndarray, CacheLookup]]:
    """Each stretch of the items in `folder`, with their row groups. `more` names columns to read beside the keys."""
    parts = store.parts(job.model_keys.values())
    slots = [slot.key for slot in job.slots]
    with folder.open_table(ITEMS) as file:
        for groups, items in windows(file, [*key_columns(file), *more]):
            yield groups, CacheLookup(job, items, store.read(parts.covering(items), items, slots))


def find_backlog(job: Job, folder: Folder, store: Store) -> Backlog:
    backlog, previous = Backlog(), None
    for groups, lookup in walk(job, folder, store):
        pending, order = lookup.missing.any(axis=1), lookup.items["order"].to_numpy()
        for group, count in zip(*np.unique(groups[pending], return_counts=True), strict=True):
            start, stop = np.searchsorted(groups, [group, group + 1])
            backlog.pieces.append(Piece(int(group), int(count), int(order[start]), int(order[stop - 1])))
        for slot, count in zip(job.slots, lookup.missing.sum(axis=0).tolist(), strict=True):
            backlog.prompts += Counter({f"{slot.question.criterion} {slot.question.variant} {slot.role}": count})
        backlog.reused += int((lookup.wanted & lookup.answered).sum())
        distinct = np.unique(documents(lookup.items))
        backlog.documents += len(distinct) - int(distinct[0] == previous)
        previous = distinct[-1]
        backlog.finished.add(lookup.tally())
    return backlog
