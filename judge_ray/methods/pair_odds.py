"""A method's judgments of pairs, and the verdicts that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from judge_ray.arrays import ASSISTANT, MAIN, Bools, Floats, Ints, Readings
from judge_ray.methods.odds import PairCalibrator
from judge_ray.methods.unknown import FLOOR
from judge_ray.prompts.variants import ARRANGEMENTS, ORDERS, TOWARD_A


@dataclass(frozen=True)
class PairOdds:
    odds: Floats
    """[pairs, arrangements], or [pairs] once pooled: the log-odds that `response_a` wins, or NaN."""
    tie: Floats | None = None
    """Likewise, the tie label's share of the three labels, where there is one."""

    def __getitem__(self, index: Bools | Ints | tuple[slice, int | list[int]]) -> "PairOdds":
        return PairOdds(self.odds[index], None if self.tie is None else self.tie[index])

    @cached_property
    def sides(self) -> Floats:
        """The verdicts: 1 for `a`, −1 for `b`, and 0 for even odds or where the tie label is the likeliest of three."""
        side = np.sign(self.odds)
        if self.tie is None:
            return side
        return np.where(self.tie > (1 - self.tie) * expit(np.abs(self.odds)), 0 * side, side)

    def pooled(self) -> "PairOdds":
        """The mean over the arrangements that each pair has."""
        return PairOdds(_known_mean(self.odds), None if self.tie is None else _known_mean(self.tie))

    def without_inconsistent(self) -> "PairOdds":
        """A tie wherever the arrangements disagree."""
        disagree = np.fmax.reduce(self.sides, axis=1) > np.fmin.reduce(self.sides, axis=1)
        return PairOdds(np.where(disagree[:, None], 0 * np.abs(self.odds), self.odds), self.tie)


@dataclass(frozen=True)
class Answers:
    """What the judge answered, before calibration."""

    odds: Floats
    """[pairs, 4]: the log-odds of the label A."""
    tie: Floats | None

    @classmethod
    def read(cls, readings: Readings, criterion: str, pairs: int, contrast: float = 0.0) -> "Answers":
        """`contrast` is the weight with which the assistant's log-odds are subtracted."""
        odds, tie = np.full((pairs, len(ARRANGEMENTS)), np.nan), None
        for column, arrangement in enumerate(ARRANGEMENTS):
            if (main := readings.get((criterion, arrangement.name, MAIN))) is None:
                continue
            odds[:, column] = _label_odds(main)
            if contrast:
                assistant = readings.get((criterion, arrangement.name, ASSISTANT))
                odds[:, column] -= np.nan if assistant is None else contrast * _label_odds(assistant)
            if main.shape[1] > 2:
                tie = np.full_like(odds, np.nan) if tie is None else tie
                tie[:, column] = softmax(np.maximum(main, FLOOR), axis=1)[:, 2]
        return cls(odds, tie)

    def pair_odds(self, calibrator: PairCalibrator | None = None, rows: Ints | slice = slice(None)) -> PairOdds:
        odds = self.odds[rows] if calibrator is None else calibrator.transform(self.odds[rows])
        return PairOdds(odds * TOWARD_A, None if self.tie is None else self.tie[rows])


def arrangement_names(columns: Sequence[int]) -> list[str]:
    return [ARRANGEMENTS[column].name for column in columns]


def _label_odds(logprobs: Floats) -> Floats:
    odds: Floats = np.maximum(logprobs[:, 0], FLOOR) - np.maximum(logprobs[:, 1], FLOOR)
    return odds


def _known_mean(values: Floats) -> Floats:
    count = (~np.isnan(values)).sum(axis=1)
    # Each format is summed on its own, so that two orders that cancel give exactly 0.
    formats = [values[:, columns] for columns in ORDERS.values()] if values.shape[1] == len(ARRANGEMENTS) else [values]
    total = np.sum([np.nansum(orders, axis=1) for orders in formats], axis=0)
    return np.asarray(total / np.where(count > 0, count, np.nan))
