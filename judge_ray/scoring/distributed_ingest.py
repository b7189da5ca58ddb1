"""Ingest of a large input, as passes over its fragments: columns, then keys, then the items into partitions.

A fragment's reader can't know what the others hold. So one task goes through the keys alone, finds repeats, draws the
sample and chooses the partitions. Keys and items go from task to task as files, and never through the driver.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from judge_ray.data.fragments import Span, numbered
from judge_ray.data.ids import Occurrences
from judge_ray.data.items import Cursor, ItemReader, survey_input
from judge_ray.data.later_labels import refuse_unmatched
from judge_ray.data.layout import find_layout
from judge_ray.data.selection import drawn_from, keep, tickets
from judge_ray.data.sources import Source
from judge_ray.data.survey import Survey
from judge_ray.errors import InputError
from judge_ray.prompts.probes import SAMPLED_ITEMS
from judge_ray.runs.folder import Folder
from judge_ray.scoring.input import Input
from judge_ray.scoring.items import keyed_probes, with_keys
from judge_ray.scoring.partitions import divide, loads, partitions_at
from judge_ray.scoring.shuffle import Shuffle
from judge_ray.scoring.workers import NotHere, Workers

T = TypeVar("T")


class Reread(Exception):
    """A fragment has a mistake, or was cut within a row. One reader of the whole input tells which, and where."""


class _Keyed(NamedTuple):
    rows: int
    """With those that the filter leaves out."""
    matched: set[str]


class _Resolved(NamedTuple):
    lows: list[int]
    items: list[int]
    """By fragment."""
    repeating: list[int]
    """The fragments whose derived ids depend on earlier ones."""


def ingest_fragments(
    given: Input, name: str, fragments: Sequence[Sequence[Span]], pool: Workers, scratch: Folder, out: Folder
) -> int:
    """Returns the number of items."""
    in_memory = not all(span.portable for span in fragments[0])
    readers, every, later = Workers() if in_memory else pool, range(len(fragments)), given.need.later

    def run(workers: Workers, work: Callable[[int], T], tasks: Sequence[int]) -> list[T]:
        try:
            return workers.map(work, tasks)
        except InputError:
            if len(fragments) > 1:
                raise Reread from None
            raise

    passes = _Passes(given, name, fragments, scratch, Survey(name))
    surveys, lines = zip(*run(readers, passes.look, every), strict=True)
    passes = replace(passes, fragments=numbered(fragments, lines), survey=Survey.merged(surveys))
    find_layout(given.data, given.need, passes.survey)

    keyed = run(readers, passes.write_keys, every)
    resolve = partial(_resolve, scratch, given.data.sample)
    (resolved,) = run(pool, resolve, [len(fragments)])
    matched = set[str]().union(*(each.matched for each in keyed))
    if resolved.repeating and (given.data.sample or later.expected):  # These go by the final ids.
        matched.update(*(each.matched for each in run(readers, passes.write_keys, resolved.repeating)))
        (resolved,) = run(pool, resolve, [len(fragments)])
    if len(fragments) > 1:
        refuse_unmatched({id: place for id, place in later.expected if id not in matched})

    shuffle, total = Shuffle(scratch, "order", np.array(resolved.lows, np.uint64)), sum(resolved.items)
    rows, items = (list(accumulate(counts, initial=0)) for counts in ([each.rows for each in keyed], resolved.items))
    filled = [number for number in every if resolved.items[number]]
    files, heads = zip(*run(readers, partial(passes.deal, shuffle, rows, items), filled), strict=True)
    probes = keyed_probes([*chain(*heads)], given.reads, given.probes, given.seed)
    names = [*chain(*files), *shuffle.deal(len(fragments), probes)]
    pool.map(lambda each: each.write(shuffle.collect(names, each.number), total), partitions_at(out, resolved.lows))
    return total


@dataclass(frozen=True)
class _Passes:
    """Each takes a fragment's number."""

    given: Input
    name: str
    fragments: Sequence[Sequence[Span]]
    scratch: Folder
    survey: Survey

    def look(self, number: int) -> tuple[Survey, list[int | None]]:
        survey = survey_input(self._source(number), self.given.data, self.given.need)
        return survey, [span.count_lines() for span in self.fragments[number]]

    def write_keys(self, number: int) -> _Keyed:
        given, cursor, tables = self.given, self._cursor(number, 0), []
        for items in self._reader(number, cursor):
            lots = tickets(items, given.seed, given.need.later.labelled) if given.data.sample else {}
            tables.append(pa.table(loads(with_keys(items, given.reads)) | lots))
        self.scratch.write_table(f"items-{number}", pa.concat_tables(tables) if tables else pa.table({}))
        for name, seen in (("contents", cursor.contents), ("ids", cursor.ids)):
            self.scratch.write_table(f"{name}-{number}", pa.table({"key": seen.keys()}))
        return _Keyed(cursor.row, cursor.matched)

    def deal(
        self, shuffle: Shuffle, rows: list[int], items: list[int], number: int
    ) -> tuple[list[str], list[pa.Table]]:
        """`rows` and `items` count those before each fragment. Also gives its share of the items that probes mimic."""
        tables: Iterator[pa.Table] = iter(self._reader(number, self._cursor(number, rows[number])))
        if self.given.data.sample:
            tables = keep(tables, self.scratch.read_table(f"drawn-{number}")["drawn"].to_numpy())
        head: list[pa.Table] = []

        def keyed(table: pa.Table) -> pa.Table:
            if self.given.probes and (lacking := SAMPLED_ITEMS - items[number] - sum(map(len, head))) > 0:
                head.append(table.take(np.arange(min(lacking, len(table)))))
            return with_keys(table, self.given.reads)

        return shuffle.deal(number, map(keyed, self.given.prepared(tables))), head

    def _cursor(self, number: int, row: int) -> Cursor:
        if not self.scratch.has(f"earlier-{number}"):
            return Cursor(row)
        earlier = self.scratch.read_table(f"earlier-{number}").to_pydict()
        return Cursor(row, dict(zip(earlier["key"], earlier["count"], strict=True)))

    def _reader(self, number: int, cursor: Cursor) -> ItemReader:
        own = cursor if len(self.fragments) > 1 else None
        return ItemReader(self._source(number), self.given.data, self.given.need, self.survey, own)

    def _source(self, number: int) -> Source:
        if not all(span.is_here() for span in self.fragments[number]):
            raise NotHere(f"{self.name} changed while it was being read. Run the command again.")
        return Source(self.name, self.fragments[number])


def _resolve(scratch: Folder, sample: int | None, fragments: int) -> _Resolved:
    contents, ids, repeating = Occurrences(), Occurrences(), []
    for number in range(fragments):
        if ids.add(scratch.read_table(f"ids-{number}")["key"].to_numpy()).any():
            raise InputError("An id is repeated.")
        keys = scratch.read_table(f"contents-{number}")["key"].to_numpy()
        distinct, first = np.unique(keys, return_index=True)
        if (counts := contents.add(keys)[first]).any():
            repeating.append(number)
            earlier = pa.table({"key": distinct, "count": counts}).filter(counts > 0)
            scratch.write_table(f"earlier-{number}", earlier)
    tables = [scratch.read_table(f"items-{number}") for number in range(fragments)]
    if not any(map(len, tables)):
        raise InputError("No row matches the filter.")
    if sample:
        drawn = np.split(drawn_from(filter(len, tables), sample), np.cumsum([len(table) for table in tables]))
        for number, table in enumerate(tables):
            scratch.write_table(f"drawn-{number}", pa.table({"drawn": drawn[number]}))
            tables[number] = table.filter(drawn[number]) if len(table) else table
    return _Resolved(divide(pa.concat_tables(filter(len, tables))), [len(table) for table in tables], repeating)
