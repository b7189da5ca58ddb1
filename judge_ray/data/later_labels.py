"""Human labels that come later, in files of their own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from judge_ray.config.data import DataConfig
from judge_ray.data.batch import plain
from judge_ray.data.labels import LabelParser
from judge_ray.data.layout import Need, find_human, known_paths, mapped_fields
from judge_ray.data.sources import Source, open_path
from judge_ray.data.survey import Survey
from judge_ray.data.values import name, text
from judge_ray.errors import InputError

ESCALATED, ID_PREFIX = "escalated", "id:"
"""The column that marks a row of `to_label.csv`. It repeats the id behind a prefix, which no spreadsheet alters."""
TEXT_HASH, HASH_PREFIX = "text_hash", "hash:"
"""The column that ties a row to the responses that it shows, which a later audit may have replaced."""


@dataclass(frozen=True)
class Label:
    value: float
    escalated: bool
    """Whether its item was picked for being a close call, and so is no random sample."""
    place: str = field(compare=False)
    responses: int | None = None
    """The hash of the text that was labelled, if the file says."""


@dataclass(frozen=True)
class LabelFile:
    """Held whole: people label far fewer rows than a judge does."""

    name: str
    columns: list[str]
    labels: dict[tuple[str, str], Label]
    """By criterion and id."""
    named: bool = True
    """Whether the command named this file itself, and not a folder or a pattern."""


def read_label_files(path: str, data: DataConfig, need: Need) -> list[LabelFile]:
    """Each file has its own columns, and must give at least one label."""
    known = {ESCALATED, TEXT_HASH, *map(plain, known_paths(data, need))}
    source = open_path(path, replace(data, encoding=data.human_encoding or data.encoding), known)
    names = [next((batch.file for batch in part()), source.name) for part in source.parts]
    files = (_read(Source(file, [part]), data, need) for file, part in zip(names, source.parts, strict=True))
    return [replace(file, named=file.name == source.name) for file in files]


def _read(source: Source, data: DataConfig, need: Need) -> LabelFile:
    survey = Survey.of(source, known_paths(data, need))
    id_column = survey.first(mapped_fields(data).get("id")) or survey.require("id", "on which labels are joined")
    if not (columns := find_human(data, need, survey)):
        advice = "Name the column of labels with data.columns.human=COLUMN, or data.human.CRITERION=COLUMN."
        survey.require("human", "and none is named after a criterion", advice)
    parser, labels = LabelParser(data, need), dict[tuple[str, str], Label]()
    for batch in source:
        marks = [mark if mark and mark.startswith(ID_PREFIX) else "" for mark in batch.read(ESCALATED, text)]
        ids = [mark[len(ID_PREFIX) :] or id for mark, id in zip(marks, batch.read(id_column, name), strict=True)]
        hashes = [re.fullmatch(f"{HASH_PREFIX}([0-9a-f]{{16}})", cell or "") for cell in batch.read(TEXT_HASH, text)]
        shown = [int(match[1], 16) if match else None for match in hashes]
        for criterion, column in columns.items():
            for index, (id, value) in enumerate(zip(ids, parser.read(batch, column), strict=True)):
                if value is None:
                    continue
                if id is None:
                    raise InputError(f"{batch.where(index)}: this label has no id. Give it its item's id.")
                add_label(labels, (criterion, id), Label(value, bool(marks[index]), batch.where(index), shown[index]))
    if not labels:
        where = f"its column {', '.join(columns.values())} is empty" if columns else "data.columns.human is null"
        raise InputError(f"{source.name} gives no label: {where}. Fill some in, or leave the file out.")
    return LabelFile(source.name, list(columns.values()), labels)


def add_label(labels: dict[tuple[str, str], Label], key: tuple[str, str], label: Label) -> None:
    """Labels that are given together have no order, so none can replace another."""
    if (first := labels.setdefault(key, label)).value != label.value:
        raise InputError(
            f"{label.place}: the id {key[1]!r} has another label at {first.place}. Keep one row for each item."
        )


def refuse_unmatched(places: Mapping[str, str]) -> None:
    """`places` has, for each labelled id that no item has, where it was given."""
    for id, place in places.items():
        raise InputError(
            f"{place}: no item has the id {id!r} ({len(places):,} such ids in all). Correct or delete "
            "those rows. A spreadsheet turns an id like 007 into 7 unless its column is imported as text."
        )
