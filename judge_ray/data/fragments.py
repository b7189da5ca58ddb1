"""Dividing an input into fragments that separate processes can read."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from judge_ray.data.batch import Batch
from judge_ray.data.files import File
from judge_ray.data.sources import FilePart, Source

COMPRESSION_RATIO = 4
"""A guess, for a file that doesn't state its size when unpacked."""
FIRST_LINE_BYTES = 1 << 20


@dataclass(frozen=True)
class Span:
    """A part of the input, or a stretch of one."""

    read: Callable[[], Iterator[Batch]]
    size: int = 0
    """About how many bytes it holds."""
    before: int = 0
    """The lines or rows that come before it in its file."""
    stamp: tuple[int | None, int | None] | None = None
    """Its file's size and time, as the driver saw them."""
    portable: bool = True
    """False for what is in this process's memory."""

    def __call__(self) -> Iterator[Batch]:
        return (replace(batch, places=[place + self.before for place in batch.places]) for batch in self.read())

    def is_here(self) -> bool:
        """Whether this process can read it. Another node may have no such file, or another by the same name."""
        return not isinstance(self.read, FilePart) or _stamp(self.read.file) == self.stamp

    def count_lines(self) -> int | None:
        """Of a stretch of JSON Lines, whose `before` nobody knows until the earlier ones are counted."""
        part = self.read
        return (
            part.lines().count(b"\n") if isinstance(part, FilePart) and part.stretch and part.kind == "json" else None
        )


def split(source: Source, size: int | None) -> list[list[Span]]:
    """Fragments of up to about `size` bytes, in order: small files together, and large ones cut. None gives one."""
    with ThreadPoolExecutor(16) as threads:
        spans = [span for part in threads.map(partial(_spans, size=size), source.parts) for span in part]
    return [spans[start:stop] for start, stop in _runs([span.size for span in spans], size)]


def numbered(fragments: Sequence[Sequence[Span]], lines: Sequence[Sequence[int | None]]) -> list[list[Span]]:
    """With each span's `count_lines`, lines are numbered as in their whole files."""
    done: dict[str, int] = {}

    def placed(span: Span, count: int | None) -> Span:
        if count is None or not isinstance(span.read, FilePart):
            return span
        before = done.get(span.read.file.path, 0)
        done[span.read.file.path] = before + count
        return replace(span, before=before)

    return [list(map(placed, spans, counts)) for spans, counts in zip(fragments, lines, strict=True)]


def _spans(part: Callable[[], Iterator[Batch]], size: int | None) -> list[Span]:
    if not isinstance(part, FilePart):
        return [part if isinstance(part, Span) else Span(part, portable=False)]
    stamp = _stamp(part.file)
    stored = stamp[0] or 0
    whole = Span(part, stored * (COMPRESSION_RATIO if part.file.compression else 1), stamp=stamp)
    # A file that can't be cut is read whole, and the reader says what is wrong with it.
    with suppress(OSError, ValueError, RecursionError, pa.ArrowException):
        if size and not part.file.compression and part.kind == "parquet":
            return _row_groups(part, whole, size) or [whole]
        if size and not part.file.compression and part.kind == "json" and stored > size and _is_json_lines(part):
            count = -(-stored // size)
            cuts = pairwise(stored * index // count for index in range(count + 1))
            return [Span(replace(part, stretch=range(start, stop)), stop - start, 0, stamp) for start, stop in cuts]
    return [whole]


def _row_groups(part: FilePart, whole: Span, size: int) -> list[Span]:
    with part.file.open_parquet() as stream:
        file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        footer, head = file.metadata, next(file.iter_batches(64, use_threads=False), None)
    # A text that many rows share is stored once, so the stored size can be a tiny part of what is read.
    row_bytes = head.nbytes // len(head) if head else 0
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    sizes, spans, before = [max(group.total_byte_size, group.num_rows * row_bytes) for group in groups], [], 0
    for start, stop in _runs(sizes, size) if groups else ():
        spans.append(Span(replace(part, stretch=range(start, stop)), sum(sizes[start:stop]), before, whole.stamp))
        before += sum(group.num_rows for group in groups[start:stop])
    return spans


def _is_json_lines(part: FilePart) -> bool:
    """By its first line. If a later row has several lines, a stretch that cuts it fails to parse."""
    with part.file.filesystem.open_input_file(part.file.path) as stream:
        line, ending, _ = stream.read(FIRST_LINE_BYTES).partition(b"\n")
    return part.data.encoding.lower() in ("utf-8", "utf8") and bool(ending) and isinstance(json.loads(line), dict)


def _runs(sizes: Sequence[int], most: int | None) -> Iterator[tuple[int, int]]:
    """Consecutive places whose sizes add up to no more than `most`, or else single ones."""
    start = total = 0
    for index, size in enumerate(sizes):
        if most and index > start and total + size > most:
            yield start, index
            start, total = index, 0
        total += size
    yield start, len(sizes)


def _stamp(file: File) -> tuple[int | None, int | None]:
    try:
        found = file.filesystem.get_file_info(file.path)
    except OSError:
        return None, None
    return found.size, found.mtime_ns
