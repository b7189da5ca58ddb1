"""Files, Hugging Face data sets and tables in memory, all as batches that can be walked more than once."""

import io
import lzma
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from judge_ray.config.data import DataConfig
from judge_ray.data.batch import BATCH_ROWS, BATCH_SIZE, Batch, check_header, transpose
from judge_ray.data.csv_rows import read_csv
from judge_ray.data.files import FORMATS, File, find_files
from judge_ray.data.json_rows import read_json
from judge_ray.errors import InputError
from judge_ray.runs.folder import redact

if TYPE_CHECKING:
    import pandas as pd

HUB = re.compile(r"hf://(?:datasets/)?([\w.-]+/[\w.-]+)/?")
IN_MEMORY = "the given table"


@dataclass(frozen=True)
class Source:
    name: str
    parts: Sequence[Callable[[], Iterator[Batch]]]
    """One for each file."""

    def __iter__(self) -> Iterator[Batch]:
        for part in self.parts:
            yield from part()

    def exploded(self, columns: list[str], lenient: bool = False) -> "Source":
        """With `lenient`, any column but the first may be absent, as an audit's labels are from new items."""

        def explode(part: Callable[[], Iterator[Batch]]) -> Iterator[Batch]:
            for batch in part():
                yield _explode(batch, [columns[0], *(name for name in columns[1:] if not lenient or batch.find(name))])

        return replace(self, parts=[partial(explode, part) for part in self.parts]) if columns else self


def open_path(path: str, data: DataConfig, known: Set[str]) -> Source:
    if hub := HUB.fullmatch(path):
        dataset = _load_from_hub(hub[1], data).with_format("arrow")
        return Source(path, [lambda: read_tables(dataset.iter(BATCH_ROWS), path)])
    return Source(
        redact(path), [FilePart(file, data, known) for file in find_files(path, labels=path == data.human_path)]
    )


def open_memory(source: "Source | pa.Table | pd.DataFrame | Iterable[pa.Table]") -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, Iterator):
        raise InputError("The items are read more than once, so a generator won't do. Pass a table or a list of them.")
    if hasattr(source, "iloc"):
        return Source(IN_MEMORY, [partial(_read_frame, source)])
    tables = [source] if isinstance(source, pa.Table | pa.RecordBatch) else source
    return Source(IN_MEMORY, [lambda: (replace(batch, uniform=False) for batch in read_tables(tables, IN_MEMORY))])


@dataclass(frozen=True)
class FilePart:
    file: File
    data: DataConfig
    known: Set[str]
    stretch: range | None = None
    """If not the whole file: Parquet's row groups, or the bytes in which lines of JSON begin."""

    @property
    def kind(self) -> str | None:
        return self.file.format or FORMATS.get(self.data.format or "")

    def __call__(self) -> Iterator[Batch]:
        file, kind = self.file, self.kind
        if not kind:
            raise InputError(
                f"Can't tell the format of {file.name}. Save it as Parquet, JSON, JSONL, CSV or TSV; "
                "if it is one of them, say which: data.format=jsonl."
            )
        try:
            if kind == "parquet":
                yield from read_tables(self._parquet_tables(), file.name)
            elif self.stretch:
                yield from read_json(io.TextIOWrapper(io.BytesIO(self.lines()), "utf-8-sig", newline=""), file.name)
            else:
                with file.open_text(self.data.encoding) as stream:
                    if kind == "json":
                        yield from read_json(stream, file.name)
                    else:
                        yield from read_csv(stream, file.name, "\t" if kind == "tsv" else ",", self.known)
        except (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException) as error:
            raise InputError(f"Can't read {file.name} as {kind}: {error}") from None

    def lines(self) -> bytes:
        """Those that begin in `stretch`, whole."""
        assert self.stretch
        with io.BufferedReader(self.file.filesystem.open_input_file(self.file.path), 1 << 16) as stream:
            if self.stretch.start:
                stream.seek(self.stretch.start - 1)
                stream.readline()
            body = stream.read(max(self.stretch.stop - stream.tell(), 0))
            return body + stream.readline() if body and not body.endswith(b"\n") else body

    def _parquet_tables(self) -> Iterator[pa.RecordBatch]:
        with self.file.open_parquet() as stream:
            # Without these options, Arrow holds a whole row group, which can be the whole file.
            file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            yield from file.iter_batches(1024, self.stretch, use_threads=False)


def read_tables(tables: Iterable[pa.Table], file: str) -> Iterator[Batch]:
    done = 0
    for table in tables:
        check_header(file, table.column_names)
        step = max(1, min(BATCH_ROWS, BATCH_SIZE * len(table) // max(table.nbytes, 1)))
        for start in range(0, len(table), step):
            piece = table.slice(start, step)
            columns = dict(zip(piece.column_names, piece.columns, strict=True))
            yield Batch(file, "row", range(done + 1, done + len(piece) + 1), columns)
            done += len(piece)


def _read_frame(frame: Any) -> Iterator[Batch]:
    if indexes := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(indexes)
    check_header(IN_MEMORY, [str(name) for name in frame.columns])
    for start in range(0, len(frame), 1024):
        piece = frame.iloc[start : start + 1024]
        columns = {str(name): _series(series) for name, series in piece.items()}
        yield Batch(IN_MEMORY, "row", range(start + 1, start + len(piece) + 1), columns, uniform=False)


def _series(series: Any) -> Any:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # A column of objects can mix text, numbers and lists.
        return series.where(series.notna(), None).tolist()


def _load_from_hub(name: str, data: DataConfig) -> Any:
    import datasets

    try:
        loaded = datasets.load_dataset(name, data.hub_config, split=data.hub_split, revision=data.hub_revision)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise InputError(
            f"Can't load the Hugging Face data set {name}: {error}\n"
            "Check its name, data.hub_config and data.hub_split, and set HF_TOKEN if it is private."
        ) from None
    if data.hub_split:
        return loaded
    if len(loaded) > 1:
        raise InputError(f"{name} has the splits {', '.join(loaded)}. Choose one: data.hub_split={next(iter(loaded))}.")
    return next(iter(loaded.values()))


def _explode(batch: Batch, names: list[str]) -> Batch:
    lists = {name: batch.values(name) for name in names}
    parents: list[int] = []
    elements: list[dict[str, Any]] = []
    for index, row in enumerate(zip(*lists.values(), strict=True)):
        if not all(isinstance(value, list) and len(value) == len(row[0]) for value in row):
            raise InputError(f"{batch.where(index)}: data.explode needs {', '.join(names)} to be equally long lists.")
        parents += [index] * len(row[0])
        elements += [dict(zip(names, values, strict=True)) for values in zip(*row, strict=True)]
    # The keys of a list of objects become columns, so that {"rows": [{…}, {…}]} reads as a plain array does.
    spread = [{**element, **first} if isinstance(first := element[names[0]], dict) else element for element in elements]
    rest = replace(batch, columns={key: column for key, column in batch.columns.items() if key not in lists})
    rest = rest.take(parents)
    return replace(rest, columns=rest.columns | transpose(batch.file, spread), uniform=False)
