"""Writing to a run folder: into a staging folder first, and over no file but the run's own."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from judge_ray.errors import AllFailed, InputError
from judge_ray.runs import format_1
from judge_ray.runs.folder import Folder, redact
from judge_ray.runs.lock import LOCK, exclusive
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import (
    CALIBRATORS,
    EXPORT,
    FORMAT_VERSION,
    RECORD,
    RESULTS,
    Attempt,
    Commit,
    LoadedModel,
    Purpose,
    Record,
)
from judge_ray.runs.run_folder import RunFolder, fingerprint_of, read_record


@dataclass
class Writer(RunFolder):
    """`record` is the folder's as it stands. What the command writes goes to `out`, and counts only once committed."""

    names: Collection[str]
    """The files and folders that this command replaces."""
    staging: str

    @property
    def out(self) -> Folder:
        return self.folder / self.staging

    @property
    def logs(self) -> Folder:
        return self.folder / "logs"

    def begin_scoring(self, models: dict[str, LoadedModel], provenance: Provenance) -> None:
        """From here on an interrupted command leaves its items, so that `reduce` can say what is missing."""
        self.drop_attempt()
        self.record.unfinished = Attempt(models, self.staging, provenance)
        self.record.status = self.record.status or "unfinished"
        self.save()

    def drop_attempt(self) -> None:
        if self.record.unfinished:
            self.remove_staging(self.record.unfinished.folder)
            self.record.unfinished = None
            self.record.status = self.record.status if self.record.has_results else None

    def commit(self, record: Record | None = None) -> None:
        """Saving the record is the one step that turns the earlier results into the new. With none, it stays."""
        new = {name: fingerprint_of(self.out, name) for name in self.out.files() if "/." not in f"/{name}"}
        self.refuse_others_files(new)
        earlier = self.record.files
        replaced = {file for name in self.names for file in self.record.files_in(name)}
        kept = {
            name: held or fingerprint_of(self.folder, name)
            for name, held in earlier.items()
            if name not in replaced and self.folder.has(name)
        }
        if record and self.record.unfinished and self.record.unfinished.folder != self.staging:
            self.drop_attempt()
        commit = Commit(self.staging, {name: earlier[name] for name in replaced})
        self.record = (record or self.record).model_copy(
            update={"files": kept | new, "staging": None, "commit": commit}
        )
        self.save()
        self.finish_commit()

    def refuse_others_files(self, new: Collection[str] = ()) -> None:
        """A file in a table's folder would be read as part of the table, so it is in the way under any name."""
        for name in self.folder.files(self.names):
            beside = name == EXPORT or name.startswith(f"{CALIBRATORS}/") or "/." in name
            if (name in new or not beside) and not self.is_own(name):
                self._refuse(name)
        for name in self.names:
            in_a_files_place = self.folder.is_folder(name) and "." in name and not self.record.files_in(name)
            if in_a_files_place or (self.folder.is_folder(name) and not self.encloses(f"{name}/-")):
                self._refuse(name)

    def _refuse(self, name: str) -> None:
        whose = "has been changed since a run wrote it" if name in self.record.files else "no run wrote"
        raise InputError(
            f"A run in {self.folder} would overwrite its {name}, or mix it with its own results. That is a file "
            f"which {whose}. Move it away, or choose another folder for the output."
        )

    def refuse_own_input(self, locations: Iterable[str | None]) -> None:
        for location in filter(None, locations):
            if "://" not in location or location.partition("://")[0] in ("file", str(self.folder).partition("://")[0]):
                path = Folder.at(location).real_path
                for name in set(self.names) - {EXPORT}:
                    if f"{path}/".startswith(f"{(self.folder / name).real_path}/"):
                        raise InputError(
                            f"The input {redact(location)} lies where the run writes its own {name}. "
                            "Choose another `output`."
                        )


@contextmanager
def writing(
    location: str, purpose: Purpose, names: Collection[str], inputs: Iterable[str | None] = ()
) -> Iterator[Writer]:
    """Holds the folder. A command that fails on its input leaves the folder as it found it, or absent."""
    folder = Folder.at(location)
    _checked(folder, purpose, names).refuse_own_input(inputs)  # Before even the lock is made.
    absent = [path for path in (Path(folder.path), *Path(folder.path).parents) if folder.is_local and not path.exists()]
    try:
        with exclusive(folder):
            try:
                fresh, run = not folder.has(RECORD), _checked(folder, purpose, names, locked=True)
                with _staged(run, fresh):
                    yield run
            finally:
                if absent and folder.files() == [LOCK]:
                    folder.delete(LOCK)
    finally:
        with suppress(OSError):
            for path in absent:
                path.rmdir()


def _checked(folder: Folder, purpose: Purpose, names: Collection[str], locked: bool = False) -> Writer:
    if folder.is_local and Path(folder.path).is_file():
        raise InputError(f"{folder} is a file. The output must be a folder.")
    if folder.has(RECORD):
        record = read_record(folder)
    else:
        record = Record(format_version=FORMAT_VERSION, purpose=purpose, files=format_1.unrecorded_files(folder))
    run = Writer(folder, record, names, f"unfinished-{uuid.uuid4().hex[:12]}")
    if purpose in RESULTS and record.status and record.purpose != purpose:
        raise InputError(
            f"{folder} holds {RESULTS[record.purpose]}, which this would overwrite. Choose another `output`."
        )
    if locked:
        run.finish_commit()
        run.refuse_others_files()
        if purpose in RESULTS:
            record.purpose = purpose
    return run


@contextmanager
def _staged(run: Writer, fresh: bool) -> Iterator[None]:
    def clear(staging: str | None) -> None:
        if staging and not (run.record.unfinished and run.record.unfinished.folder == staging):
            run.remove_staging(staging)

    run.folder.sweep_drafts()
    clear(run.record.staging)
    run.record.staging = run.staging
    run.save()
    try:
        yield
    except (InputError, AllFailed) as error:
        # The same command would fail again, so an attempt that can't end must not stand before earlier results.
        own = run.record.unfinished and run.record.unfinished.folder == run.staging
        if own and (run.record.has_results or isinstance(error, InputError)):
            run.drop_attempt()
        raise
    finally:
        if run.record.staging:
            clear(run.staging)
            run.record.staging = None
            with suppress(OSError):
                run.folder.delete(RECORD) if fresh and not run.record.status else run.save()
