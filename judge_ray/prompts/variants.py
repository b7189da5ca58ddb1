"""Variants: the ways in which one item is put to the judge. A score range, or an arrangement of two responses."""

import re
from typing import NamedTuple

import numpy as np

from judge_ray.errors import InputError

ALL = "all"
"""Stands for a value over all variants."""

WORDS = "words"
"""The one variant of a pointwise task whose labels are words with values."""

MAX_LABELS = 1001


class Range(NamedTuple):
    low: int
    high: int

    @classmethod
    def parse(cls, text: str) -> "Range":
        match = re.fullmatch(r"\s*(-?\d+)\s*[-–]\s*(-?\d+)\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"{text!r} is not a score range. Write two integers, the lower first: 1-5, 0-100, -2-2.")
        if int(match[2]) - int(match[1]) >= MAX_LABELS:
            raise InputError(f"The range {text} has more than {MAX_LABELS:,} scores, which is the limit.")
        return cls(int(match[1]), int(match[2]))

    @property
    def name(self) -> str:
        return f"{self.low}-{self.high}"

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(str(score) for score in range(self.low, self.high + 1))


class Arrangement(NamedTuple):
    """`A` and `B` stand for the task's first and second label, whatever their spelling."""

    name: str
    format: str
    """The label that is shown first: `A` or `B`."""
    a_is_A: bool
    """Whether `response_a` carries the label `A`."""

    @classmethod
    def parse(cls, text: str) -> "Arrangement":
        for arrangement in ARRANGEMENTS:
            if arrangement.name == text.replace(" ", ""):
                return arrangement
        choices = ", ".join(f"'{arrangement.name}'" for arrangement in ARRANGEMENTS)
        raise InputError(f"{text!r} is not an arrangement. Choose from {choices}, with the quotes.")

    @property
    def a_first(self) -> bool:
        """Whether `response_a` is shown first."""
        return (self.format == "A") == self.a_is_A


ARRANGEMENTS = (
    Arrangement("A=a,B=b", "A", True),
    Arrangement("B=b,A=a", "B", True),
    Arrangement("A=b,B=a", "A", False),
    Arrangement("B=a,A=b", "B", False),
)
ORDERS = {"A": [0, 2], "B": [1, 3]}
"""By format, the places of its two orders among the arrangements."""
TOWARD_A = np.array([1.0 if arrangement.a_is_A else -1.0 for arrangement in ARRANGEMENTS])
"""Turns the log-odds of the label A in each arrangement into the log-odds that `response_a` wins."""
TOWARD_FIRST = np.array([1.0 if arrangement.a_first else -1.0 for arrangement in ARRANGEMENTS])
"""Turns those into the log-odds that the response which is shown first wins."""
