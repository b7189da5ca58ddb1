"""A few megabytes of the user's rows, in any format, with the place that each row came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

import pyarrow as pa

from judge_ray.data.values import BadValue, strings, text
from judge_ray.errors import InputError

T = TypeVar("T")

BATCH_ROWS = 4096
BATCH_SIZE = 4_000_000
MAX_ROW_SIZE = 16_000_000
MAX_COLUMNS = 5000
TOO_LARGE = f"the row has more than {MAX_ROW_SIZE:,} characters, which is the limit"

TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), Decimal: pa.float64(), type(None): pa.null()}


@lru_cache(maxsize=4 * MAX_COLUMNS)
def plain(column: str) -> str:
    """`Response A` and `response_a` are one name."""
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


@dataclass(frozen=True)
class Batch:
    file: str
    unit: str
    """What `places` count: lines or rows, from 1."""
    places: Sequence[int]
    columns: dict[str, Any]
    """Arrow arrays or plain lists."""
    uniform: bool = True
    """Whether the whole file has these columns and types. JSON makes no such promise."""
    decimal_comma: bool = False

    def __len__(self) -> int:
        return len(self.places)

    def where(self, index: int) -> str:
        return f"{self.file}, {self.unit} {self.places[index]}"

    def take(self, indices: Sequence[int]) -> "Batch":
        columns = {
            key: [column[i] for i in indices] if isinstance(column, list) else column.take(pa.array(indices, "int64"))
            for key, column in self.columns.items()
        }
        return replace(self, places=[self.places[i] for i in indices], columns=columns)

    def find(self, path: str) -> tuple[str, list[str]] | None:
        """The column in which a dotted path starts, and the steps that remain."""
        steps = path.split(".")
        for length in range(len(steps), 0, -1):
            head = ".".join(steps[:length])
            matches = [head] if head in self.columns else [key for key in self.columns if plain(key) == plain(head)]
            if len(matches) > 1:
                raise InputError(f"{self.file}: {head!r} could be any of the columns {matches}. Rename all but one.")
            if matches:
                return matches[0], steps[length:]
        return None

    def values(self, path: str | None) -> list[Any]:
        if not path or not (found := self.find(path)):
            return [None] * len(self)
        column = self.columns[found[0]]
        values: list[Any] = column if isinstance(column, list) else column.to_pylist(maps_as_pydicts="lossy")
        for step in found[1]:
            values = [_inside(value, step) for value in values]
        return values

    def read(self, path: str | None, parse: Callable[[Any], T]) -> list[T]:
        parsed: list[T] = []
        try:
            for value in self.values(path):
                parsed.append(parse(value))
        except BadValue as error:
            raise InputError(f"{self.where(len(parsed))}: {path!r} {error}") from None
        return parsed

    def type(self, key: str) -> pa.DataType:
        column = self.columns[key]
        if not isinstance(column, list):
            kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
            return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)
        kinds = set(map(type, column))
        if int in kinds and any(type(value) is int and abs(value) >= 2**63 for value in column):
            return pa.string()
        return shared_type(TYPES.get(kind, pa.string()) for kind in kinds)

    def array(self, key: str, kind: pa.DataType) -> pa.Array:
        """One of the user's columns, in the type that it has over the whole input."""
        column = self.columns.get(key)
        if column is None:
            return pa.nulls(len(self), kind)
        if kind in (pa.string(), pa.large_string()):
            return strings(self.read(key, text)).cast(kind)
        if not isinstance(column, list):
            return column.cast(kind, safe=False)
        return pa.array([v if v is None else float(v) for v in column] if kind == pa.float64() else column, kind)


def shared_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The type that holds them all: text, if no other does."""
    schemas = [pa.schema({"": kind}) for kind in (pa.null(), *kinds)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def gather(rows: Iterable[tuple[int, int, T]]) -> Iterator[tuple[list[int], list[T]]]:
    """Cuts a stream of (line, size, row) into batches."""
    lines: list[int] = []
    held: list[T] = []
    total = 0
    for line, size, row in rows:
        lines.append(line)
        held.append(row)
        total += size
        if total >= BATCH_SIZE or len(held) == BATCH_ROWS:
            yield lines, held
            lines, held, total = [], [], 0
    if held:
        yield lines, held


def check_header(file: str, names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{file} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{file} has two columns named {twice!r}. Rename one.")


def transpose(file: str, records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    keys = list({key: None for record in records for key in record})
    check_header(file, keys)
    return {key: [record.get(key) for record in records] for key in keys}


def _inside(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        return (
            value[step] if step in value else next((v for k, v in value.items() if plain(str(k)) == plain(step)), None)
        )
    if isinstance(value, list) and re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
        return value[int(step)]
    return None
