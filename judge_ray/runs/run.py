"""A run as Python users see it."""

import html
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from judge_ray.errors import InputError, JudgeRayError, printable
from judge_ray.runs.folder import Folder, locate
from judge_ray.runs.record import REPORT
from judge_ray.runs.run_folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd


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
        return cls(str(location), RunFolder.open(Folder.at(str(location))).record.as_json())

    def __post_init__(self) -> None:
        self.location = self.location if "://" in self.location else locate(self.location)[1]
        self.folder = Folder.at(self.location)

    def __repr__(self) -> str:
        return printable(f"{self.summary}\n\nRun folder: {self.folder}".lstrip())

    def _repr_html_(self) -> str:
        shown = f"<pre>{html.escape(repr(self))}</pre>"
        if REPORT not in self.record["files"] or not self.folder.has(REPORT):
            return shown
        page = html.escape(self.folder.read_text(REPORT))
        frame = f'<iframe sandbox srcdoc="{page}" style="width:100%;height:70vh;border:0"></iframe>'
        return f"{shown}<details{'' if self.summary else ' open'}><summary>Report</summary>{frame}</details>"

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
