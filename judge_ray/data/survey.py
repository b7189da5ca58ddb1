"""A first look at the input, for its columns. In JSON a key, such as a rare human label, can first appear anywhere."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import pyarrow as pa

from judge_ray.data.batch import Batch, check_header, plain, shared_type
from judge_ray.data.sources import Source
from judge_ray.errors import InputError


@dataclass
class Survey:
    file: str
    types: dict[str, pa.DataType] = field(default_factory=dict)
    """By column, a type that holds it in every file."""
    examples: dict[str, Any] = field(default_factory=dict)
    """By path that was looked for, its first value."""
    wrapper: str | None = None
    """Where the input is a single object, its key that holds a list of objects."""
    rows: int = 0
    """How many were looked at."""

    @classmethod
    def of(cls, source: Source, paths: Iterable[str], rows: int | None = None) -> "Survey":
        """Looks for `paths`, in no fewer than the first `rows` rows."""
        return cls.merged([cls.of_fragment(source, paths, rows)])

    @classmethod
    def of_fragment(cls, source: Source, paths: Iterable[str], rows: int | None = None) -> "Survey":
        """Unlike a whole input, it may be empty."""
        survey, wanted = cls(source.name), set(paths)
        for part in source.parts:
            for batch in part():
                survey._add(batch, wanted)
                if rows is not None and survey.rows >= rows:
                    return survey
                if batch.uniform and not any(_may_hold(batch, path) for path in wanted - survey.examples.keys()):
                    break
        return survey

    @classmethod
    def merged(cls, fragments: Sequence["Survey"]) -> "Survey":
        survey = cls(fragments[0].file, wrapper=fragments[0].wrapper, rows=sum(each.rows for each in fragments))
        for fragment in fragments:
            survey._add_types(fragment.types)
            survey.examples = fragment.examples | survey.examples
        if not survey.rows:
            raise InputError(f"{survey.file} is empty: it has no rows. Each item needs one row.")
        return survey

    def _add_types(self, types: dict[str, pa.DataType]) -> None:
        for key, kind in types.items():
            self.types[key] = shared_type([self.types.get(key, pa.null()), kind])
        check_header(self.file, list(self.types))

    def _add(self, batch: Batch, paths: set[str]) -> None:
        self.rows += len(batch)
        self._add_types({key: batch.type(key) for key in batch.columns})
        if len(batch) == 1:
            lists = [key for key in batch.columns if isinstance(batch.values(f"{key}.0")[0], dict)]
            self.wrapper = next(iter(lists), None)
        for path in paths - self.examples.keys():
            if batch.find(path) and (found := [value for value in batch.values(path) if value is not None]):
                self.examples[path] = found[0]

    def has(self, path: str) -> bool:
        return path in self.examples or plain(path) in map(plain, self.types)

    def first(self, *paths: str | None) -> str | None:
        return next((path for path in paths if path and self.has(path)), None)

    def require(self, path: str, setting: str, advice: str = "") -> str:
        if self.has(path):
            return path
        close = get_close_matches(path, self.types, n=1)
        advice = advice or (f"Did you mean {close[0]!r}?" if close else "Name one of them, or a dotted path into one.")
        if self.wrapper:
            advice += f" If the items are the list under {self.wrapper!r}, write data.explode=[{self.wrapper}]."
        columns = ", ".join(repr(key[:60]) for key in list(self.types)[:40])
        raise InputError(f"{self.file} has no column {path!r}, {setting}. Its columns are {columns}. {advice}")


def _may_hold(batch: Batch, path: str) -> bool:
    found = batch.find(path)
    return bool(found and pa.types.is_nested(batch.type(found[0])))
