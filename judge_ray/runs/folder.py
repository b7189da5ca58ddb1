"""A folder on a local disk or an object store, in which a file is either whole or absent."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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

    def clear(self) -> None:
        """Deletes the finished files directly inside."""
        for name in self.names():
            self.delete(name)

    def move(self, name: str, target: "Folder") -> None:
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

    def read_text(self, name: str) -> str:
        with self.filesystem.open_input_stream(f"{self.path}/{name}") as stream:
            return str(stream.read().decode())

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read_text(name))
        except json.JSONDecodeError as error:
            raise InputError(f"{self}/{name} is not valid JSON: {error}") from error

    def open_table(self, name: str) -> pq.ParquetFile:
        return pq.ParquetFile(f"{self.path}/{name}", filesystem=self.filesystem)

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        with self.open_table(name) as file:
            return file.read(columns, use_threads=False)

    def dataset(self) -> "ds.Dataset":
        """This folder's Parquet files as one data set."""
        import pyarrow.dataset as ds  # It loads pandas.

        return ds.dataset(self.path, filesystem=self.filesystem, format="parquet")
