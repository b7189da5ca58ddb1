"""Reading a run folder."""

import os
import posixpath
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import yaml
from pydantic import ValidationError

from judge_ray.config import Config, typed
from judge_ray.digest import fingerprint
from judge_ray.errors import InputError, RunError
from judge_ray.runs import format_1
from judge_ray.runs.folder import Folder
from judge_ray.runs.lock import exclusive
from judge_ray.runs.record import CONFIG, EXPORT, FORMAT_VERSION, LOGPROBS, RECORD, Record

if TYPE_CHECKING:
    import pyarrow.dataset as ds

FOOTER_BYTES = 1 << 16


@dataclass
class RunFolder:
    folder: Folder
    record: Record

    @classmethod
    def open(cls, folder: Folder) -> "RunFolder":
        if not (run := cls.find(folder)):
            raise InputError(f"{folder} is not a run folder: it has no {RECORD}. Run `judge-ray audit` first.")
        return run

    @classmethod
    def find(cls, folder: Folder) -> "RunFolder | None":
        if not folder.has(RECORD):
            return None
        run = cls(folder, read_record(folder))
        if run.record.commit:
            with exclusive(folder):
                run = cls(folder, read_record(folder))
                run.finish_commit()
        return run

    def refuse_if_changed(self) -> None:
        """For what was read before the lock was held."""
        if read_record(self.folder).files != self.record.files:
            raise RunError(f"Another run has just written to {self.folder}. Run this command again.")

    def save(self) -> None:
        self.folder.write_json(RECORD, self.record.as_json())

    def finish_commit(self) -> None:
        """Can be repeated, so a run that was killed half-way through is completed by whoever opens it next."""
        if not (commit := self.record.commit):
            return
        staging = self.folder / commit.folder
        waiting = [name for name in staging.files() if name in self.record.files] * self.encloses(f"{commit.folder}/-")
        for name, held in commit.replaced.items():
            if (name in waiting or name not in self.record.files) and self.holds(name, held):
                self.folder.delete(name)
        for name in {posixpath.dirname(name) for name in commit.replaced if self.encloses(name)} - {""}:
            (self.folder / name).prune()
        for name in waiting:
            if self.encloses(name) and not self.folder.has(name):
                staging.move(name, self.folder)
        self.remove_staging(commit.folder)
        self.record.commit = None
        self.save()

    def encloses(self, name: str) -> bool:
        """A link within the folder could lead anywhere."""
        return f"{(self.folder / posixpath.dirname(name)).real_path}/".startswith(f"{self.folder.real_path}/")

    def remove_staging(self, name: str) -> None:
        if self.encloses(f"{name}/-"):
            self.folder.remove(name)

    def holds(self, name: str, held: str | None) -> bool:
        """Whether the file is there, and has that fingerprint."""
        try:
            return (
                held is not None
                and self.encloses(name)
                and held in (fingerprint_of(self.folder, name), format_1.UNKNOWN)
            )
        except OSError:
            return False

    def is_own(self, name: str) -> bool:
        """Whether the run wrote the file, and nobody has changed it since."""
        return self.holds(name, self.record.files.get(name))

    def wrote(self, name: str) -> bool:
        """Whether the file is a run's work, finished or not."""
        return bool(re.fullmatch(rf"{RECORD}|unfinished(-[0-9a-f]{{12}})?/.*", name)) or self.is_own(name)

    def require_own(self, *names: str) -> None:
        """Results are derived only from files that are as the run left them."""
        for file in (file for name in names for file in self.record.files_in(name)):
            if not self.is_own(file):
                raise InputError(
                    f"{self.folder}/{file} has been changed or deleted since the run wrote it. Put it back, or move "
                    "it away and run the `audit` again, which computes nothing that its cache holds."
                )

    @property
    def export_edited(self) -> bool:
        return self.folder.has(EXPORT) and not self.is_own(EXPORT)

    def logprobs(self) -> "ds.Dataset":
        return self.folder.dataset(self.record.files_in(LOGPROBS))

    def config(self) -> Config:
        return stored_config(self.folder)

    def path_to(self, other: Folder) -> str | None:
        """A path that still leads there when a folder that holds both is moved."""
        if not self.folder.filesystem.equals(other.filesystem):
            return None
        return os.path.relpath(other.real_path, self.folder.real_path)


def read_record(folder: Folder) -> Record:
    try:
        content = folder.read_json(RECORD)
    except UnicodeError:
        content = None
    if not isinstance(content, dict) or not isinstance(version := content.get("format_version"), int):
        raise InputError(f"{folder}/{RECORD} was not written by judge-ray. Choose another folder.")
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has format {version}, from a later judge-ray. Upgrade to open it.")
    try:
        return Record.model_validate(format_1.upgrade(content, folder) if version == 1 else content)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{folder}/{RECORD} is damaged at {first['loc'][0]}: {first['msg']}.") from None


def stored_config(folder: Folder) -> Config:
    try:
        content: Any = yaml.load(folder.read_text(CONFIG), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return typed(content)
    except (OSError, UnicodeError, yaml.YAMLError, InputError) as error:
        cause = getattr(error, "problem", None) or error  # A parser's own message quotes the file.
        raise InputError(
            f"{folder} has no readable {CONFIG}. Is it the folder of a finished audit? ({cause})"
        ) from None


def fingerprint_of(folder: Folder, name: str) -> str:
    """A Parquet file ends with its sizes and statistics, so its end stands for the whole."""
    with folder.filesystem.open_input_file(f"{folder.path}/{name}") as file:
        size = file.size()
        file.seek(max(0, size - FOOTER_BYTES) if name.endswith(".parquet") else 0)
        return f"{size}-{fingerprint(file.read())}"
