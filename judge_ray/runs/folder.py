"""A folder on a local disk or an object store, in which a file is either whole or absent."""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from judge_ray.errors import InputError

if TYPE_CHECKING:
    import pyarrow.dataset as ds

MAX_COPY_BYTES = 5 * 10**9
"""S3 renames by a copy of its own, which it refuses for a larger object."""


def redact(location: str) -> str:
    """A URI without the parts that can hold a key."""
    return re.sub(r"://.*@", "://", location).partition("?")[0] if "://" in location else location


def within(location: str, name: str) -> str:
    """The path or URI of `name` in a folder. A URI's options, such as `?region=…`, stay at its end."""
    folder, mark, options = location.partition("?") if "://" in location else (location, "", "")
    return f"{folder.rstrip('/')}/{name}{mark}{options}"


def file_name(text: str) -> str:
    """Quoted, so that no name can leave its folder or hide its file."""
    return quote(text, safe="").replace(".", "%2E")


def locate(location: str) -> tuple[fs.FileSystem, str]:
    """The file system of a local path or a URI, and the path within it."""
    if "://" not in location:
        return fs.LocalFileSystem(), str(Path(location).expanduser().absolute())
    try:
        filesystem, path = fs.FileSystem.from_uri(quote(location, safe="%/:?=&@[]+,;"))
    except (pa.ArrowException, OSError) as error:
        # Arrow's message may quote the URI.
        cause = error if redact(location) == location else "check its scheme, options and keys."
        raise InputError(f"Can't open {redact(location)}: {cause}") from None
    return filesystem, path


@dataclass(frozen=True)
class Folder:
    filesystem: fs.FileSystem
    path: str

    @classmethod
    def at(cls, location: str) -> "Folder":
        filesystem, path = locate(location)
        return cls(filesystem, path.rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.filesystem, f"{self.path}/{name}")

    def __str__(self) -> str:
        scheme = {"local": "", "gcs": "gs://"}.get(self.filesystem.type_name, f"{self.filesystem.type_name}://")
        return scheme + self.path

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def real_path(self) -> str:
        return os.path.realpath(self.path) if self.is_local else self.path

    def has(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(f"{self.path}/{name}").type != fs.FileType.NotFound)

    def names(self) -> list[str]:
        """The finished files and the folders directly inside, sorted."""
        return sorted(name for name in self._entries() if not name.startswith("."))

    def sweep_drafts(self) -> None:
        """Deletes what killed writers left. Only for a folder that nobody else is writing to."""
        for name in self._entries():
            if re.fullmatch(r"\.[0-9a-f]{32}\.tmp", name):
                self.delete(name)

    def _entries(self) -> list[str]:
        selector = fs.FileSelector(self.path, allow_not_found=True)
        return [entry.base_name for entry in self.filesystem.get_file_info(selector)]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.path}/{name}")

    def files(self, within: Iterable[str] | None = None) -> list[str]:
        """The paths of the files at any depth, or only of those at or under the names `within`."""
        found = []
        for name in [""] if within is None else set(within).intersection(self._entries()):
            path = f"{self.path}/{name}".rstrip("/")
            if name and not self.is_folder(name):
                found.append(name)
            else:
                entries = self.filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
                found += [entry.path[len(self.path) + 1 :] for entry in entries if entry.type != fs.FileType.Directory]
        return sorted(found)

    def is_folder(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(f"{self.path}/{name}").type == fs.FileType.Directory)

    def remove(self, name: str) -> None:
        """Deletes a file, or a folder with all that is in it."""
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(f"{self.path}/{name}") if self.is_folder(name) else self.delete(name)

    def prune(self) -> None:
        """Deletes this folder if it is empty."""
        if not self._entries():
            with suppress(OSError):
                self.filesystem.delete_dir(self.path)

    def move(self, name: str, target: "Folder") -> None:
        if target.is_local:
            Path(target.path, name).parent.mkdir(parents=True, exist_ok=True)
        self._rename(f"{self.path}/{name}", f"{target.path}/{name}")

    def _rename(self, source: str, target: str) -> None:
        store = self.filesystem
        if store.type_name != "s3" or store.get_file_info(source).size <= MAX_COPY_BYTES:
            store.move(source, target)
            return
        with store.open_input_stream(source) as old:
            new = store.open_output_stream(target)
            try:
                with new:
                    new.upload(old, buffer_size=8 << 20)
            except BaseException:  # Arrow completes an upload even after an error.
                with suppress(OSError):
                    store.delete_file(target)
                raise
        store.delete_file(source)

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        """A stream that becomes the file `name` only if the block ends without an error."""
        # Parquet readers skip names that begin with a dot, so a killed writer leaves nothing that gets read.
        draft = f"{self.path}/.{uuid.uuid4().hex}.tmp"
        if self.is_local:
            self.filesystem.create_dir(self.path)
        try:
            with pa.OSFile(draft, "wb") if self.is_local else self.filesystem.open_output_stream(draft) as stream:
                yield stream
                if self.is_local:
                    os.fsync(stream.fileno())
            self._rename(draft, f"{self.path}/{name}")
        except BaseException:
            with suppress(OSError):
                self.filesystem.delete_file(draft)
            raise

    def write_bytes(self, name: str, content: bytes | pa.Buffer) -> None:
        # An object store shows an upload only once it is complete, so it needs no draft.
        path = f"{self.path}/{name}"
        with self.create(name) if self.is_local else self.filesystem.open_output_stream(path) as stream:
            stream.write(content)

    def write_text(self, name: str, text: str) -> None:
        self.write_bytes(name, text.encode())

    def write_json(self, name: str, content: object) -> None:
        self.write_text(name, json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False) + "\n")

    def write_table(self, name: str, table: pa.Table, rows_per_group: int | None = None) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, compression="zstd", row_group_size=rows_per_group)
        self.write_bytes(name, buffer.getvalue())

    @contextmanager
    def table_writer(self, name: str, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
        """Writes a table that is too large to hold, piece by piece."""
        with self.create(name) as stream, pq.ParquetWriter(stream, schema, compression="zstd") as writer:
            yield writer

    def write_tables(self, name: str, tables: Iterable[pa.Table]) -> None:
        """One file from at least one table."""
        rest = iter(tables)
        first = next(rest)
        with self.table_writer(name, first.schema) as writer:
            for table in chain([first], rest):
                writer.write_table(table)

    def read_bytes(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(f"{self.path}/{name}") as stream:
            return bytes(stream.read())

    def read_text(self, name: str) -> str:
        return self.read_bytes(name).decode()

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read_text(name))
        except json.JSONDecodeError as error:
            raise InputError(f"{self}/{name} is not valid JSON: {error}") from error

    def open_table(self, name: str) -> pq.ParquetFile:
        return pq.ParquetFile(f"{self.path}/{name}", filesystem=self.filesystem)

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """From a file, or from a folder of parts."""
        if self.is_folder(name):
            return pa.concat_tables((self / name).read_table(part, columns) for part in (self / name).names())
        with self.open_table(name) as file:
            return file.read(columns, use_threads=False)

    def dataset(self, names: Sequence[str] | None = None) -> "ds.Dataset":
        """This folder's Parquet files, or those that are named, as one data set."""
        import pyarrow.dataset as ds  # It loads pandas.

        paths = self.path if names is None else [f"{self.path}/{name}" for name in names]
        return ds.dataset(paths, filesystem=self.filesystem, format="parquet")
