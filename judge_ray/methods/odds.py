"""What the pairwise methods work on: `odds[pair, arrangement]`, the log-odds of the label A.

The columns follow `ARRANGEMENTS`, and NaN stands for a prompt that was not run. Log-odds keep a confident judge's
answers apart where its probabilities all round to 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from judge_ray.arrays import Floats, Ints
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.prompts.variants import ARRANGEMENTS, ORDERS

LIMIT = 100.0
"""Stands in for the infinite log-odds of a label with probability 0."""


def complete(values: Floats) -> Floats:
    """The rows with nothing missing."""
    rows: Floats = values[~np.isnan(values).any(axis=1)]
    return rows


def judged(odds: Floats) -> list[int]:
    """The columns of the arrangements that were run."""
    return [int(column) for column in np.flatnonzero(~np.isnan(odds).all(axis=0))]


def checked(odds: Floats) -> Floats:
    odds = np.asarray(odds, dtype=np.float64)
    if odds.ndim != 2 or odds.shape[1] != len(ARRANGEMENTS):
        names = ", ".join(f"'{arrangement.name}'" for arrangement in ARRANGEMENTS)
        raise InputError(
            f"Got log-odds of shape {odds.shape}. Give one row per pair and the four columns {names}, "
            "with NaN for an arrangement that was not run."
        )
    return np.nan_to_num(odds, nan=np.nan, posinf=LIMIT, neginf=-LIMIT) if np.isinf(odds).any() else odds


@dataclass(frozen=True)
class Curve:
    """A monotone map of log-odds: straight between its knots, and of slope 1 beyond them. By default the identity."""

    x: tuple[float, ...] = (0.0,)
    y: tuple[float, ...] = (0.0,)

    @classmethod
    def offset(cls, bias: float) -> "Curve":
        return cls((float(bias),), (0.0,))

    @classmethod
    def through(cls, x: Floats, y: Floats) -> "Curve":
        """Equal values of `x` become one knot, at the mean of their `y`."""
        knots, knot = np.unique(x, return_inverse=True)
        return cls(tuple(knots.tolist()), tuple((np.bincount(knot, y) / np.bincount(knot)).tolist()))

    def __call__(self, odds: Floats) -> Floats:
        inside = np.clip(odds, self.x[0], self.x[-1])
        return np.interp(inside, self.x, self.y) + (odds - inside)


@dataclass(frozen=True)
class PairSample:
    """The tuning pairs."""

    odds: Floats
    groups: Ints
    contrast: float
    """The weight with which the assistant's log-odds have been subtracted from `odds` and the probes'."""
    has_assistant: bool
    probes: Mapping[str, Callable[[], Floats]]
    """By prompt, a way to get the log-odds on content-free input."""


class PairCalibrator:
    """One curve for each format. Subclasses differ only in how they fit the curves; this one changes nothing."""

    name: ClassVar[str] = "raw"
    learns_from_pairs: ClassVar[bool] = False
    """Whether it has to be cross-fitted before it is compared with others on the tuning pairs."""

    def __init__(self) -> None:
        self.curves = dict.fromkeys(ORDERS, Curve())
        self.contrast = 0.0
        """The assistant's weight in the log-odds that it takes. With 0 the assistant isn't run."""

    @classmethod
    def configured(cls, settings: MethodConfig) -> Self:
        return cls()

    def learn(self, sample: PairSample) -> Self | None:
        return self

    def transform(self, odds: Floats) -> Floats:
        odds = checked(odds)
        calibrated = np.empty_like(odds)
        for format_, columns in ORDERS.items():
            calibrated[:, columns] = self.curves[format_](odds[:, columns])
        return calibrated

    def to_json(self) -> dict[str, Any]:
        return {format_: {"x": list(curve.x), "y": list(curve.y)} for format_, curve in self.curves.items()}

    @classmethod
    def from_json(cls, curves: dict[str, Any]) -> Self:
        calibrator = cls()
        for format_ in ORDERS:
            x, y = knots = np.array([curves[format_]["x"], curves[format_]["y"]], dtype=np.float64)
            if not (knots.size and np.isfinite(knots).all() and (np.diff(knots) > -1e-9).all()):
                raise ValueError(f"the curve of format {format_} is not monotone")
            calibrator.curves[format_] = Curve(tuple(x.tolist()), tuple(y.tolist()))
        return calibrator
