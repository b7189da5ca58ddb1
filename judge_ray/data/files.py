"""From a path, a folder, a glob or a URI to the files that it names."""

import io
import lzma
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TextIO

import pyarrow as pa
from fsspec.utils import glob_translate  # type: ignore[import-untyped, unused-ignore]
from pyarrow import fs

from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder, locate, redact
from judge_ray.runs.record import EXPORT, RECORD
from judge_ray.runs.run_folder import RunFolder

FORMATS = {"parquet": "parquet", "pq": "parquet", "json": "json", "jsonl": "json", "ndjson": "json"}
FORMATS |= {"csv": "csv", "tsv": "tsv", "tab": "tsv"}
COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd", "lz4": "lz4", "xz": "xz"}


@dataclass(frozen=True)
class File:
    filesystem: fs.FileSystem
    path: str
    name: str
    """As messages show it."""

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.path).name.lower().split(".")[1:]

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self.path.lower().rpartition(".")[2])

    @property
    def format(self) -> str | None:
        suffixes = self.suffixes[:-1] if self.compression else self.suffixes
        return FORMATS.get(suffixes[-1]) if suffixes else None

    @contextmanager
    def _decompressed(self) -> Iterator[Any]:
        xz = self.compression == "xz"
        with (
            self.filesystem.open_input_stream(self.path, compression=None if xz else self.compression) as stream,
            lzma.open(stream) if xz else nullcontext(stream) as unpacked,
        ):
            yield unpacked

    @contextmanager
    def open_parquet(self) -> Iterator[Any]:
        """Parquet is read from its end, so a file that was compressed as a whole is unpacked first."""
        with self.filesystem.open_input_file(self.path) as file:
            if not self.compression or file.read(4) == b"PAR1":
                yield file
                return
        with self._decompressed() as stream, tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(stream, unpacked)
            yield unpacked

    @contextmanager
    def open_text(self, encoding: str) -> Iterator[TextIO]:
        with self._decompressed() as stream:
            codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
            try:
                text = io.TextIOWrapper(stream, codec, newline="")
            except LookupError:
                raise InputError(f"data.encoding={encoding} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
            try:
                yield text
            except UnicodeError as error:
                start = getattr(error, "start", 0)
                near = getattr(error, "object", b"")[max(start - 20, 0) : start + 20]
                raise InputError(
                    f"{self.name} is not {encoding} text, near {near!r}. Save it as UTF-8, or name its encoding: "
                    "data.encoding=cp1252 for Excel's CSV on Windows, data.encoding=utf-16 for its Unicode text. "
                    "For data.human_path, the setting is data.human_encoding."
                ) from None


def find_files(location: str, labels: bool = False) -> list[File]:
    """A `to_label.csv` that people have filled in is a file of `labels`, and not of items."""
    shown = redact(location)
    try:
        files = _list(location, labels)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Can't open {shown}: {error}") from None
    if not files:
        raise InputError(f"No data file is at {shown}. Name a Parquet, JSON, JSONL, CSV or TSV file, or their folder.")
    return files


def _list(location: str, labels: bool) -> list[File]:
    address, mark, query = location.partition("?") if "://" in location else (location, "", "")
    base, pattern = address, ""
    wildcard = re.search(r"[^/]*[*?\[].*", address)
    if wildcard and ("://" in address or _type(*locate(address)) == fs.FileType.NotFound):
        base, pattern = address[: wildcard.start()], wildcard[0]
    filesystem, root = locate((base or ".") + mark + query)
    if not pattern and _type(filesystem, root) == fs.FileType.File:
        return [File(filesystem, root, redact(location))]
    root = root.rstrip("/")
    deep = not pattern or "/" in pattern or "**" in pattern
    entries = filesystem.get_file_info(fs.FileSelector(root or "/", recursive=deep, allow_not_found=True))
    names = sorted(entry.path[len(root) + 1 :] for entry in entries if entry.is_file)
    if not pattern.endswith("results.parquet"):  # Those of `apply` may well be the next run's data.
        names = _without_runs(Folder(filesystem, root), names, labels)
    prefix = base and redact(base).rstrip("/") + "/"
    if pattern:
        return [File(filesystem, f"{root}/{n}", prefix + n) for n in names if re.match(glob_translate(pattern), n)]
    # Spark's `_SUCCESS`, hidden files and a README are not data.
    files = [File(filesystem, f"{root}/{n}", prefix + n) for n in names if not re.search(r"(^|/)[._]", n)]
    files = [file for file in files if FORMATS.keys() & file.suffixes]
    if len(formats := sorted({file.format for file in files if file.format})) > 1:
        raise InputError(f"{prefix} holds {' and '.join(formats)} files. Choose with a glob: {prefix}*.{formats[0]}")
    return files


def _without_runs(root: Folder, names: list[str], labels: bool) -> list[str]:
    """Leaves out what runs have written, in their own folders or in a cache, and nothing else."""
    written = {name for name in names if re.search(r"(^|/)v\d+/[0-9a-f]{16}/.*\.parquet$", name)}
    for start in [name.removesuffix(RECORD) for name in names if PurePosixPath(name).name == RECORD]:
        with suppress(InputError):  # Then the file is the user's own.
            run = RunFolder.open(root / start.rstrip("/") if start else root)
            written |= set() if labels else {start + EXPORT}
            written |= {name for name in names if name.startswith(start) and run.wrote(name[len(start) :])}
    return [name for name in names if name not in written]


def _type(filesystem: fs.FileSystem, path: str) -> fs.FileType:
    return filesystem.get_file_info(path).type
