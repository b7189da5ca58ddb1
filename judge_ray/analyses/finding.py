"""One statement about a judge, and how its figures are written."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from judge_ray.metrics.intervals import Estimate

PROBLEM, FINE, UNKNOWN, NOTE = "problem", "fine", "unknown", "note"
MIN_GROUPS = 5
"""With fewer, an interval is too rough to rest a statement on."""


@dataclass(frozen=True)
class Finding:
    topic: str
    """The metric that it rests on, or its subject."""
    verdict: str
    headline: str
    text: str


class Unit(NamedTuple):
    """Writes every estimate that a person reads: in a sentence, in a table of the page, or in the terminal."""

    name: str = ""
    factor: float = 1.0
    digits: int = 2

    def amount(self, estimate: Estimate | None) -> str:
        """Such as `12.0% (10.1 to 13.9)`."""
        if estimate is None or not np.isfinite(estimate.value):
            return "an undefined amount"
        return f"{self.value(estimate)}{self.name} ({self.interval(estimate) or 'no interval'})"

    def value(self, estimate: Estimate) -> str:
        return self._number(estimate.value) if np.isfinite(estimate.value) else "undefined"

    def interval(self, estimate: Estimate, between: str = " to ") -> str:
        """Empty where there is none."""
        ends = estimate.interval()
        return "" if np.isnan(ends[0]) else between.join(map(self._number, ends))

    def _number(self, value: float) -> str:
        return f"{value * self.factor:z.{self.digits}f}".replace("-", "−")


PLAIN, PERCENT, FIGURE = Unit(), Unit("%", 100, 1), Unit(digits=3)
MIN_LABELLED = 20
"""With fewer labelled items, nothing is said of agreement, and nothing is controlled for."""


class Gauge(NamedTuple):
    unit: Unit
    slight: float
    """A bias below this is not worth a claim, however many items show it."""
    large: float
    """An interval that reaches beyond this can't clear the judge."""


OF_SCALE = Gauge(Unit("% of the scale", 100, 1), 0.005, 0.05)
LOG_ODDS = Gauge(Unit(" in log-odds"), 0.02, 0.4)
POINTS = Gauge(Unit(" percentage points", 100, 1), 0.005, 0.1)
SPEARMAN = Gauge(PLAIN, 0.02, 0.15)


@dataclass(frozen=True)
class BiasTest:
    metric: str
    subject: str
    estimate: Estimate
    gauge: Gauge
    claims: tuple[str, str]
    """The headline if the estimate is above 0, and if it is below. An empty one is no fault."""
    lead: str
    """The sentence up to the amount."""
    more: str = ""
    """Said only if the bias is claimed."""
    strict: Estimate | None = None
    """Must lie on the same side of 0."""
    always: str = ""


def enough(estimate: Estimate | None) -> bool:
    return estimate is not None and estimate.block_count >= MIN_GROUPS and not np.isnan(estimate.interval()[0])
