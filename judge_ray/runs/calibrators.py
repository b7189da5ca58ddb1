"""Calibrator files: one plain JSON document for each criterion, which says what it was fitted for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder, file_name
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import CALIBRATORS
from judge_ray.runs.run_folder import RunFolder

FORMAT = 2


@dataclass(frozen=True)
class SavedCalibrator:
    kind: str
    """`pointwise` or `pairwise`."""
    criterion: str
    provenance: Provenance
    labels: dict[str, list[str]]
    """By variant, in the order of the arrays' columns."""
    recommended_method: str
    fitted: dict[str, Any]
    """The task's own parameters."""

    @property
    def file_name(self) -> str:
        return f"{file_name(self.criterion)}.json"


def save_calibrators(folder: Folder, calibrators: Sequence[SavedCalibrator]) -> None:
    for calibrator in calibrators:
        folder.write_json(calibrator.file_name, {"format": FORMAT, **asdict(calibrator)})


def load_calibrators(folder: Folder) -> list[SavedCalibrator]:
    calibrators = [_load(folder, name) for name in _file_names(folder)]
    if not calibrators:
        raise InputError(f"{folder} holds no calibrator. Name the run folder of a finished audit of a model.")
    if any((one.kind, one.provenance) != (calibrators[0].kind, calibrators[0].provenance) for one in calibrators):
        raise InputError(f"The calibrators in {folder} come from different audits. Run `judge-ray reduce` again.")
    return calibrators


@contextmanager
def reading(location: object) -> Iterator[None]:
    """Reports a missing or malformed field, met while objects are rebuilt from a calibrator file, as damage."""
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The calibrator {location} is damaged: {cause}. Run `judge-ray reduce` again.") from error


def _file_names(folder: Folder) -> list[str]:
    """In a run folder, only the run's own."""
    run = RunFolder.find(Folder(folder.filesystem, folder.path.rpartition("/")[0]))
    names = [name.partition("/")[2] for name in run.record.files_in(CALIBRATORS)] if run else folder.names()
    return [name for name in names if folder.has(name) and name.endswith(".json")]


def _load(folder: Folder, name: str) -> SavedCalibrator:
    with reading(folder / name):
        content = folder.read_json(name)
        if content["format"] > FORMAT:
            raise InputError(
                f"{folder / name} has format {content['format']}, and this judge-ray reads up to {FORMAT}. "
                "Upgrade judge-ray, or run `judge-ray reduce` again with this version."
            )
        return SavedCalibrator(
            content["kind"],
            content["criterion"],
            Provenance(**content["provenance"]),
            {variant: list(labels) for variant, labels in content["labels"].items()},
            content["recommended_method"],
            dict(content["fitted"]),
        )
