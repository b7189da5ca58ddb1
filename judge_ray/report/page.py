"""Putting an audit on one page."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jinja2
import pyarrow as pa

from judge_ray.analyses.analyst import Analyst
from judge_ray.analyses.finding import PROBLEM
from judge_ray.analyses.stage import Analysis
from judge_ray.config.compose import quoted
from judge_ray.config.report import ReportConfig
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.parts import Section
from judge_ray.report.rankings import breakdown_sections, leaderboard_section
from judge_ray.report.texts import TextsById

MAX_TEXT = 2000
"""Characters of any one text, so that the page stays small whatever the data."""
FAILED_ROWS = 20


def _shortened(value: object) -> object:
    if type(value) is str and len(value) > MAX_TEXT:
        start, end = value[: MAX_TEXT // 2], value[-MAX_TEXT // 2 :]
        return f"{start} [… {len(value) - MAX_TEXT:,} characters left out …] {end}"
    return value


_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("judge_ray", "report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_shortened,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **content: Any) -> str:
    return _PAGES.get_template(f"{template}.jinja").render(content)


class Presenter(Protocol):
    """What the report asks of a task."""

    @property
    def kind(self) -> str: ...

    @property
    def analyst(self) -> Analyst: ...

    def summary(self, outcome: Outcome) -> str:
        """For the terminal, at most 100 columns wide."""

    def sections(self, outcome: Outcome, settings: ReportConfig) -> Iterable[Section]:
        """The evidence that comes before the leaderboard."""


@dataclass(frozen=True)
class RunFacts:
    """What the page says of the run itself."""

    location: str
    """The run folder, as the command to copy should name it."""
    items: int
    errors: pa.Table
    """(id, reason), for each item that failed."""
    judge: str | None
    knows_judge: bool
    """Whether the run recorded its judge and prompt. Another tool's table has neither."""
    provenance: Mapping[str, str]
    export_edited: bool = False
    """Whether the folder has a `to_label.csv` in which someone has written."""


@dataclass(frozen=True)
class Page:
    task: Presenter
    analysis: Analysis
    facts: RunFacts
    notes: Sequence[str]
    texts: TextsById
    reasoning: Mapping[tuple[str, str], Mapping[str, str]]

    def html(self) -> str:
        return render("audit", page=self, failed=self.facts.errors.slice(0, FAILED_ROWS).to_pylist())

    @property
    def judge(self) -> str:
        return (self.facts.judge or "the judge").rstrip("/").rpartition("/")[2]

    def sections(self, outcome: Outcome) -> Iterator[Section]:
        yield from self.task.sections(outcome, self.analysis.settings)
        if board := self.analysis.boards.get(outcome.criterion):
            yield leaderboard_section(outcome, board, self.task.analyst.wording)
        yield from breakdown_sections(outcome, self.analysis.slices[outcome.criterion])

    @property
    def recommendation(self) -> tuple[str, str]:
        """A sentence, and a command."""
        outcomes = self.analysis.reduction.outcomes.values()
        settings = {
            outcome.criterion: {"method.use": outcome.applied, "method.range": outcome.details.get("apply_range")}
            for outcome in outcomes
        }
        first = next(iter(settings.values()))
        picks = [f"{' on '.join(filter(None, chosen.values()))} for {name}" for name, chosen in settings.items()]
        model = self.facts.judge or "MODEL"
        doubted = any(found[0].verdict == PROBLEM for found in self.analysis.findings.values())
        lead = f"Use the method {', and '.join(picks)}." + " No method makes a poor judge a good one." * doubted
        if not all(outcome.has_probabilities for outcome in outcomes):
            lead += " The other corrections need the judge's probabilities, which an audit of its model reads:"
            return lead, _command("audit", {"task": self.task.kind, "judge.main": model, "data.path": "ITEMS"})
        shared = {key: value for key, value in first.items() if all(one[key] == value for one in settings.values())}
        unknown = {} if self.facts.knows_judge else {"judge.main": model, "allow_mismatch": "true"}
        lead += " To judge new items that way, name their file"
        lead += " and the model that made this table, and add its prompt as task.template:" if unknown else ":"
        return lead, _command("apply", {"audit": self.facts.location, **shared, **unknown, "data.path": "NEW_ITEMS"})


def _command(name: str, settings: Mapping[str, str | None]) -> str:
    """Quoted for Hydra and then for the shell, where either needs it."""
    lines = [f"{key}={_for_hydra(value)}" for key, value in settings.items() if value]
    return shlex.join(["judge-ray", name, *lines])


def _for_hydra(value: str) -> str:
    return value if re.fullmatch(r"[\w./:@ -]+", value, re.ASCII) else quoted(value)
