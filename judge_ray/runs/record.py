"""`run.json`: what kind of folder this is, which files the run wrote, and what it found."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, StringConstraints

from judge_ray.runs.provenance import Provenance

FORMAT_VERSION = 2
RECORD, CONFIG, REPORT = "run.json", "config.yaml", "report.html"
ITEMS, LOGPROBS, ERRORS, CALIBRATORS = "items.parquet", "logprobs", "errors.parquet", "calibrators"
ALL_JUDGMENTS, EXPORT, LABELS = "all_judgments", "to_label.csv", "labels.parquet"
ITEM_INDEX = "roster.parquet"
"""The items without their text, with the labels and columns that the last `reduce` used."""
REDUCED = (
    *(f"{name}.parquet" for name in ("judgments", "metrics", "differences", "leaderboard", "breakdown")),
    *(CONFIG, ERRORS, ITEM_INDEX, LABELS, REPORT, EXPORT, CALIBRATORS, ALL_JUDGMENTS),
)
AUDITED = (ITEMS, LOGPROBS, *REDUCED)
APPLIED = (CONFIG, ITEMS, LOGPROBS, ERRORS, "judgments.parquet", "results.parquet")

Purpose = Literal["audit", "apply", "table", "reduction", "plan", "sweep", "comparison"]
RESULTS = {
    "audit": "an audit of a model",
    "apply": "the results of `apply`",
    "table": "an audit of another tool's table",
    "reduction": "a reduction of another folder's audit",
}
"""A folder holds results of one of these kinds at most. A plan, a sweep's table or a comparison may lie beside them."""


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("a run's files lie inside its folder")
    return name


Files = dict[Annotated[str, AfterValidator(_inside)], str]
"""By path within the run folder, a fingerprint of the content."""
Staging = Annotated[str, StringConstraints(pattern=r"^unfinished(-[0-9a-f]{12})?$")]


@dataclass(frozen=True)
class LoadedModel:
    name: str
    revision: str | None
    dtype: str


@dataclass(frozen=True)
class Attempt:
    """Scoring that has begun and not ended. The folder's results, if it has any, are an earlier run's."""

    models: dict[str, LoadedModel]
    folder: Staging = "unfinished"
    provenance: Provenance | None = None


@dataclass(frozen=True)
class Commit:
    """New files that are whole in `folder`, and are being moved in."""

    folder: Staging
    replaced: Files


@dataclass(frozen=True)
class Spent:
    """A rerun computes nothing, so this adds up the runs of one judge that did."""

    judge: dict[str, str]
    prompts: int
    tokens: dict[str, int]
    seconds: float


@dataclass(frozen=True)
class Round:
    """One file of human labels."""

    number: int
    source: str
    labels: int
    columns: list[str]
    digest: str
    withdrawn: bool = False


class Record(BaseModel, defer_build=True):
    format_version: int
    purpose: Purpose
    status: Literal["unfinished", "scored", "finished"] | None = None
    """`scored` has log-probabilities alone. With `unfinished` there are no results yet."""
    work: str | None = None
    """A digest of the settings that say what was judged. Results of format 1 have none."""
    working_folder: str | None = None
    """Where the relative paths of `config.yaml` start."""

    items: int = 0
    items_failed: int = 0
    fields: list[str] | None = None
    """The text fields that the judge read."""
    models: dict[str, LoadedModel] = {}
    provenance: Provenance | None = None
    prompts_computed: int = 0
    prompts_reused: int = 0
    prompts_per_item: float | None = None
    tokens_computed: dict[str, int] = {}
    items_by_actor: dict[str, int] = {}
    spent: Spent | None = None
    seconds: float = 0
    seconds_scoring: float = 0
    seconds_reducing: float = 0
    versions: dict[str, str] = {}

    audit: str | None = None
    """Of `apply`: the audit that it followed."""
    source: str | None = None
    """Of a reduction: the audit's folder, relative to this one."""
    scored_in: str | None = None
    """Where that folder was at the time."""
    label_rounds: list[Round] = []
    recommended_method: str | None = None
    details: dict[str, Any] | None = None
    findings: dict[str, list[dict[str, Any]]] | None = None
    gate: list[dict[str, Any]] | None = None

    files: Files = {}
    """A run replaces or deletes these alone, and only as long as they are as it wrote them."""
    staging: Staging | None = None
    """The folder in which the last command wrote its files, until it has ended."""
    unfinished: Attempt | None = None
    commit: Commit | None = None

    @property
    def has_results(self) -> bool:
        return self.status in ("scored", "finished")

    @property
    def prompts(self) -> int:
        return self.prompts_computed + self.prompts_reused

    def files_in(self, name: str) -> list[str]:
        """The run's own file of this name, or its own files in the folder of this name."""
        return sorted(file for file in self.files if file.partition("/")[0] == name)

    def as_json(self) -> dict[str, Any]:
        content = self.model_dump(mode="json", include=self.model_fields_set)
        return {key: value for key, value in content.items() if value is not None}
