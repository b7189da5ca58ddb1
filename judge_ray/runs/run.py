"""A run folder: who may write to it, and the record of what it holds."""

import html
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from typing import TYPE_CHECKING, Any

import yaml

from judge_ray.config import Config
from judge_ray.errors import InputError, JudgeRayError
from judge_ray.runs.folder import Folder, locate
from judge_ray.runs.lock import exclusive
from judge_ray.runs.provenance import Provenance

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
RECORD, CONFIG, REPORT = "run.json", "config.yaml", "report.html"
ITEM_INDEX = "roster.parquet"
"""The items without their text, with the labels and columns that the last `reduce` used."""
UNFINISHED, SCORED, FINISHED = "unfinished", "scored", "finished"
AUDIT, APPLY, TABLE = "audit", "apply", "table"
PURPOSES = {AUDIT: "an audit of a model", APPLY: "the results of `apply`", TABLE: "an audit of another tool's table"}
ALL_JUDGMENTS = "all_judgments"
DERIVED = (
    *(f"{name}.parquet" for name in ("judgments", "metrics", "differences", "leaderboard", "breakdown", "results")),
    ITEM_INDEX,
    REPORT,
)
OWN_NAMES = {
    *DERIVED,
    CONFIG,
    "items.parquet",
    "errors.parquet",
    "prompts.parquet",
    "logprobs",
    "calibrators",
    ALL_JUDGMENTS,
    UNFINISHED,
}
LIBRARIES = ("judge-ray", "ray", "vllm", "torch", "transformers", "tokenizers", "pyarrow", "numpy", "scipy")


@dataclass(repr=False)
class Run:
    """What a command leaves behind. Its tables are read when asked for."""

    location: str
    record: dict[str, Any]
    """The content of `run.json`."""
    summary: str = ""
    problems: list[JudgeRayError] = field(default_factory=list)
    """Reasons for a failing exit code, once every result is written."""

    @classmethod
    def open(cls, location: str) -> "Run":
        folder = Folder.at(location)
        if not folder.has(RECORD):
            raise InputError(f"{folder} is not a run folder: it has no {RECORD}. Run `judge-ray audit` first.")
        record = folder.read_json(RECORD)
        if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
            raise InputError(f"{folder}/{RECORD} was not written by judge-ray. Choose another folder.")
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {record['format_version']}, from a later judge-ray. Upgrade to open it."
            )
        return cls(location, record)

    def __post_init__(self) -> None:
        self.location = self.location if "://" in self.location else locate(self.location)[1]
        self.folder = Folder.at(self.location)

    def __repr__(self) -> str:
        return f"{self.summary}\n\nRun folder: {self.folder}".lstrip()

    def _repr_html_(self) -> str:
        shown = f"<pre>{html.escape(repr(self))}</pre>"
        if not self.folder.has(REPORT):
            return shown
        page = html.escape(self.folder.read_text(REPORT))
        frame = f'<iframe sandbox srcdoc="{page}" style="width:100%;height:70vh;border:0"></iframe>'
        return f"{shown}<details{'' if self.summary else ' open'}><summary>Report</summary>{frame}</details>"

    @property
    def provenance(self) -> Provenance:
        return Provenance(**self.record.get("provenance", {}))

    @property
    def recommended_method(self) -> str | None:
        return self.record.get("recommended_method")

    @property
    def metrics(self) -> "pd.DataFrame":
        return self.table("metrics")

    @property
    def judgments(self) -> "pd.DataFrame":
        return self.table("judgments")

    @property
    def results(self) -> "pd.DataFrame":
        """Of `apply`: each item's own columns and its judgment, in the input's order."""
        return self.table("results")

    def table(self, name: str) -> "pd.DataFrame":
        """Any of the folder's tables, such as `errors` or `differences`."""
        if not self.folder.has(f"{name}.parquet"):
            raise InputError(f"{self.folder} has no {name}.parquet.")
        frame: pd.DataFrame = self.folder.read_table(f"{name}.parquet").to_pandas()
        return frame

    def note(self, **facts: Any) -> None:
        self.record.update(facts)
        self.folder.write_json(RECORD, self.record)

    def forget_results(self) -> None:
        """Removes what was derived from earlier log-probabilities, before they are replaced."""
        for name in DERIVED:
            self.folder.delete(name)
        (self.folder / "calibrators").clear()
        (self.folder / ALL_JUDGMENTS).clear()
        for key in ("recommended_method", "details", "findings", "gate"):
            self.record.pop(key, None)


@contextmanager
def writing(location: str, purpose: str | None) -> Iterator[Run]:
    """Holds a new folder, or one of an earlier run of the same purpose. None stands for any purpose."""
    folder = Folder.at(location)
    if not folder.has(RECORD) and (theirs := OWN_NAMES.intersection(folder.names())):
        raise InputError(
            f"{folder} is not a run folder, and a run would overwrite its {min(theirs)}. Choose another `output`."
        )
    with exclusive(folder):
        run = Run.open(location) if folder.has(RECORD) else Run(location, {"format_version": FORMAT_VERSION})
        held = run.record.get("purpose")
        if purpose and held and held != purpose:
            raise InputError(f"{folder} holds {PURPOSES[held]}, which this would overwrite. Choose another `output`.")
        run.note(purpose=held or purpose)
        folder.sweep_drafts()
        yield run


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(asdict(config), sort_keys=False, allow_unicode=True, width=120)


def save_config(folder: Folder, config: Config) -> None:
    folder.write_text(CONFIG, as_yaml(config))


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
