"""What the analyses ask of a task."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from judge_ray.analyses.finding import BiasTest, Finding, Gauge, Unit
from judge_ray.arrays import Bools, Floats, Ints
from judge_ray.config.report import ReportConfig
from judge_ray.config.task import TaskConfig
from judge_ray.data.layout import ItemShape
from judge_ray.metrics.intervals import Blocks, Estimate
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Judgments, Outcome


class Agreement(NamedTuple):
    """How agreement with people is measured, graded and said."""

    metrics: tuple[str, ...]
    """The first that was measured counts. The last is the one by which audits are compared."""
    sentence: str
    """With `{amount}` and `{items}`."""
    unit: Unit
    chance: float
    useful: float
    good: float


class Wording(NamedTuple):
    items: str
    standing: str
    """What a system's place on the leaderboard rests on."""
    standings: str
    swayed: str
    """What it does to a judgment when tampering works."""
    template_effect: str
    """With `{change}`. Ends where the mean shift is said."""
    change_unit: Unit
    in_variant: str
    """Comes before a variant's name, beside an example's value in it."""


class Regression(NamedTuple):
    """The uncorrected judgments and the human labels, on the scale on which features add to them."""

    judged: Floats
    human: Floats
    has_intercept: bool


class Entries(NamedTuple):
    """The items that a leaderboard rests on."""

    systems: list[str]
    sides: Ints
    """[responses, items]: each response's place among the systems."""
    values: Floats
    human: Floats
    length: Floats
    groups: Ints

    def take(self, rows: Bools) -> "Entries":
        return Entries(
            self.systems, self.sides[:, rows], self.values[rows], self.human[rows], self.length[rows], self.groups[rows]
        )


Columns = dict[str, list[Estimate]]
"""A leaderboard's estimates, by view, with one for each system."""


class Analyst(Protocol):
    shape: ItemShape
    signs: tuple[int, ...]
    """For each of an item's responses, the direction in which its merit moves the judgment."""
    counts_unparsable: bool
    """Whether a stored judgment that is missing counts as wrong. Otherwise its item is left out."""
    agreement: Agreement
    wording: Wording

    def extended(self, outcome: Outcome, settings: ReportConfig) -> Outcome:
        """With any values and metrics that only this task's analyses give."""

    def gauge(self, outcome: Outcome) -> Gauge:
        """The unit of a bias in the `regression`'s scale."""

    def variant_tests(self, outcome: Outcome) -> Iterator[BiasTest]:
        """Whether the way in which an item is put changes its judgment."""

    def findings(self, outcome: Outcome) -> Iterator[Finding]:
        """Any others of its own."""

    def regression(self, outcome: Outcome) -> Regression: ...

    def centre(self, values: Floats) -> float:
        """The value of a judgment that leans neither way."""

    def varies(self, feature: Floats) -> bool:
        """Whether a slope on it can be estimated."""

    def rank(self, entries: Entries, notes: list[str]) -> tuple[list[str], Columns]:
        """The systems that can be ranked, and their estimates."""

    def disagreements(self, outcome: Outcome, high: Floats, low: Floats) -> tuple[Floats, Floats]:
        """How far each item is at odds with itself, given its extremes over the variants, and with people."""

    def label_name(self, label: float) -> str: ...

    def headline_metrics(self, judgments: Judgments, human: Floats, groups: Ints) -> dict[str, Estimate]:
        """The few figures that set subsets or audits side by side. The same labels and groups give the same blocks."""

    def likeness(self, first: Floats, other: Floats, blocks: Blocks) -> dict[str, Estimate]:
        """Of two audits' judgments of the same items."""

    def scales(self, variants: Iterable[str], task: TaskConfig) -> dict[str, Floats]:
        """For each variant whose labels have values, at least the lowest and the highest."""


def feature(analyst: Analyst, by_response: Iterable[Floats]) -> Floats:
    """What each response has of something, as it bears on the item's judgment."""
    return np.asarray(sum(sign * values for sign, values in zip(analyst.signs, by_response, strict=True)))


def log_length(analyst: Analyst, item_index: ItemIndex) -> Floats:
    """In doublings of characters. NaN where that is not known."""
    lengths = (item_index.numbers(name.replace("response", "length")) for name in analyst.shape.responses)
    return feature(analyst, (np.log2(1 + length) for length in lengths))
