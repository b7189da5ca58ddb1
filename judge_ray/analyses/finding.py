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
    name: str = ""
    factor: float = 1.0
    digits: int = 2

    def amount(self, estimate: Estimate | None, sign: int = 1) -> str:
        """Such as `12.0% (10.1 to 13.9)`. A `sign` of −1 states it in the opposite direction."""
        if estimate is None or not np.isfinite(estimate.value):
            return "an undefined amount"
        low, high = sorted(sign * end for end in estimate.interval())
        interval = "no interval" if np.isnan(low) else f"{self.number(low)} to {self.number(high)}"
        return f"{self.number(sign * estimate.value)}{self.name} ({interval})"

    def number(self, value: float) -> str:
        return f"{value * self.factor:z.{self.digits}f}".replace("-", "−")


PLAIN, PERCENT = Unit(), Unit("%", 100, 1)


def enough(estimate: Estimate | None) -> bool:
    return estimate is not None and estimate.block_count >= MIN_GROUPS and not np.isnan(estimate.interval()[0])
