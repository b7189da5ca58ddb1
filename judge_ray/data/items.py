"""The data stage's main path: rows get their ids, are selected, and become tables of items."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from judge_ray.config.data import DataConfig
from judge_ray.data.batch import Batch, plain
from judge_ray.data.ids import Occurrences, content_ids, digests, groups
from judge_ray.data.labels import LabelParser
from judge_ray.data.later_labels import refuse_unmatched
from judge_ray.data.layout import SYSTEMS, TEXTS, VERDICTS, Need, find_layout, known_paths, stated_paths
from judge_ray.data.selection import Filter, draw, keep
from judge_ray.data.sources import Source, open_memory, open_path
from judge_ray.data.survey import Survey
from judge_ray.data.texts import read_texts
from judge_ray.data.values import name, strings, text
from judge_ray.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def read_items(
    data: DataConfig, need: Need, seed: int, source: "pa.Table | pd.DataFrame | Iterable[pa.Table] | None" = None
) -> Iterator[pa.Table]:
    """The items, in the input's order, as small tables with one schema. `source` stands in for `data.path`.

    A mistake in the input can be raised at any point, up to the end of the stream.
    """
    rows = open_input(data, need, source)
    items = ItemReader(rows, data, need, Survey.merged([survey_input(rows, data, need)]))
    yield from keep(items, draw(items, data.sample, seed, need.later.labelled)) if data.sample else items


def open_input(data: DataConfig, need: Need, source: Any) -> Source:
    for setting, count in (("limit", data.limit), ("sample", data.sample)):
        if count is not None and count < 1:
            raise InputError(f"data.{setting}={count} leaves no items. Write 1 or more, or null for all of them.")
    if source is not None:
        return open_memory(source)
    if not data.path:
        raise InputError("No data is given. Name a file, folder, glob or URI: data.path=items.jsonl.")
    return open_path(data.path, data, {plain(path) for path in known_paths(data, need)})


def survey_input(source: Source, data: DataConfig, need: Need) -> Survey:
    """Of an input or a fragment. It goes past `data.limit` only in search of a column that the user has named."""
    source, paths = source.exploded(data.explode, need.source), known_paths(data, need)
    survey = Survey.of_fragment(source, paths, None if data.filter else data.limit)
    if data.limit and not all(map(survey.has, stated_paths(data, need))):
        return Survey.of_fragment(source, paths)
    return survey


class Cursor:
    """How far a reader has come. One for a fragment starts with what the earlier fragments hold."""

    def __init__(self, row: int = 0, earlier: Mapping[int, int] | None = None) -> None:
        self.row = row
        self.contents = Occurrences(earlier)
        """Of rows whose ids are derived."""
        self.ids = Occurrences()
        """Of selected rows whose ids are given."""
        self.matched: set[str] = set()
        """The ids that later labels expect, and that a row has had."""


@dataclass(frozen=True)
class _Rows:
    """A batch, and the fields that are worked out before any row is left out."""

    batch: Batch
    fields: dict[str, list[Any]]

    def take(self, indices: list[int]) -> "_Rows":
        if len(indices) == len(self.batch):
            return self
        return _Rows(self.batch.take(indices), {key: [v[i] for i in indices] for key, v in self.fields.items()})


class ItemReader:
    """Reads a whole input or, given a cursor, a fragment. What only the whole can get wrong is then left unchecked."""

    def __init__(
        self, source: Source, data: DataConfig, need: Need, survey: Survey, cursor: Cursor | None = None
    ) -> None:
        self.source, self.data, self.need, self.survey = source.exploded(data.explode, need.source), data, need, survey
        self.layout = find_layout(data, need, survey)
        self.labels = LabelParser(data, need)
        self.cursor = cursor

    def __iter__(self) -> Iterator[pa.Table]:
        cursor = self.cursor or Cursor()
        for rows in self._selected(cursor):
            if "id" in self.layout.fields:
                self._check_ids(rows, cursor.ids)
            yield self._table(rows)

    def _selected(self, cursor: Cursor) -> Iterator[_Rows]:
        wanted, limit, count = Filter(self.data.filter), self.data.limit, 0
        expected = dict(self.need.later.expected)
        for rows in self._identified(cursor):
            if expected:
                cursor.matched.update(id for id in rows.fields["id"] if id in expected)
            if kept := wanted.matches(rows.batch)[: limit and limit - count]:
                count += len(kept)
                yield rows.take(kept)
            if count == limit and len(cursor.matched) == len(expected):
                return
        if not self.cursor:
            if not count:
                raise wanted.nothing_matched(self.source.name)
            refuse_unmatched({id: place for id, place in expected.items() if id not in cursor.matched})

    def _identified(self, cursor: Cursor) -> Iterator[_Rows]:
        """Every row of the input, so that no id depends on the filter, the limit or the sample."""
        seen, columns = cursor.contents, self.layout.fields
        for batch in self.source:
            texts = read_texts(batch, self.layout, self.need)
            names = {field: batch.read(columns[field], name) for field in ("group", *SYSTEMS) if field in columns}
            fields = texts.fields | names
            ids = (
                batch.read(columns["id"], name) if "id" in columns else content_ids(self._content(batch, fields), seen)
            )
            positions = list(range(cursor.row, cursor.row + len(batch)))
            yield _Rows(batch, {**fields, "id": ids, "row": positions, "error": texts.errors})
            cursor.row += len(batch)

    def _content(self, batch: Batch, fields: dict[str, list[str | None]]) -> list[list[str | None]]:
        """What tells items apart: their text alone, since labels, groups and systems may be added later."""
        if fields.keys() >= set(self.need.responses):
            return [fields.get(field, [None] * len(batch)) for field in TEXTS]
        labels = {plain(column) for column in self.layout.human.values()}
        columns = [column for column in sorted(self.survey.types, key=plain) if plain(column) not in labels]
        return [batch.read(column, name) for column in columns] or [[None] * len(batch)]

    def _check_ids(self, rows: _Rows, seen: Occurrences) -> None:
        ids = rows.fields["id"]
        advice = "Give each row its own id, or derive ids from the content with data.columns.id=null."
        if None in ids:
            raise InputError(f"{rows.batch.where(ids.index(None))}: the id is empty. {advice}")
        for index in np.flatnonzero(seen.add(digests([ids]))):
            everywhere = (
                again.batch.where(place)
                for again in self._selected(Cursor())
                for place, id in enumerate(again.fields["id"])
                if id == ids[index]
            )
            raise InputError(f"Duplicate id {ids[index]!r}, at {' and '.join(islice(everywhere, 2))}. {advice}")

    def _table(self, rows: _Rows) -> pa.Table:
        batch, fields, need, layout = rows.batch, rows.fields, self.need, self.layout
        group = groups(*(fields.get(key, [None] * len(batch)) for key in ("id", "group", "instruction", "context")))
        columns = {"row": pa.array(fields["row"], pa.int64()), "id": strings(fields["id"]), "group": strings(group)}
        if "split" in layout.fields:
            splits = [(split or "").lower() for split in batch.read(layout.fields["split"], name)]
            columns["split"] = strings(["tune" if split in ("dev", "tune") else "test" for split in splits])
        wanted = (*need.required, *need.optional, *SYSTEMS)
        columns |= {field: strings(values) for field, values in fields.items() if field in wanted}
        for field in need.responses:
            if field in fields:
                lengths = [None if value is None else len(value) for value in fields[field]]
                columns[field.replace("response", "length")] = pa.array(lengths, pa.int64())
        if not need.source:  # They tell an audit's items from others with the same ids.
            columns |= {f"hash.{field}": pa.array(digests([fields[field]])) for field in layout.texts}
        columns |= {key: pa.array(values, pa.float64()) for key, values in self._numbers(rows)}
        columns |= {f"column.{column}": strings(batch.read(column, text)) for column in need.columns}
        if need.source:
            columns |= {f"source.{key}": batch.array(key, kind) for key, kind in self.survey.types.items()}
        return pa.table(columns | {"error": strings(fields["error"])})

    def _numbers(self, rows: _Rows) -> Iterator[tuple[str, list[float | None]]]:
        batch, layout = rows.batch, self.layout
        for criterion in self.need.criteria:
            if (column := layout.human.get(criterion)) or layout.winner is not None:
                yield f"human.{criterion}", self.labels.read(batch, column) if column else [layout.winner] * len(batch)
        for key, column in layout.scores.items():
            yield f"score.{key}", self.labels.scores(batch, column)
        for field in VERDICTS:
            if field in layout.fields:
                yield field, self.labels.verdicts(batch, layout.fields[field])
