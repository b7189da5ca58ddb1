"""Quantile alignment: maps each range's scores to the mean of all the ranges' quantile functions."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.methods.score_method import ByVariant, ScoreMethod, ScoreSample
from judge_ray.methods.scores import expected, to_unit
from judge_ray.methods.user_arrays import ByRange, as_arrays, as_unit, check_fitted, whole_items

MAX_KNOTS = 200


class Aligned(ScoreMethod):
    """Piecewise linear and increasing, on 0–1, so that the order of items within a range is kept.

    `fit` and `transform` take, by range, scores [items] in its units or label log-probabilities [items, labels].
    """

    name, on_unit, ranks_as = "aligned", True, ScoreMethod.name

    def __init__(self) -> None:
        self.knots: dict[str, list[float]] = {}
        self.targets: dict[str, list[float]] = {}

    def fit(self, scores: ByRange) -> Self:
        return self._fit(whole_items({name: as_unit(name, values) for name, values in as_arrays(scores).items()}))

    def transform(self, scores: ByRange) -> dict[str, Floats]:
        check_fitted(scores, self.knots)
        return {name: self._map(name, as_unit(name, values)) for name, values in as_arrays(scores).items()}

    def learn(self, sample: ScoreSample) -> Self:
        return self._fit({v: to_unit(expected(sample.main[v], scale), scale) for v, scale in sample.scales.items()})

    def score(self, variant: str, scale: Floats, *logprobs: Floats) -> Floats:
        return self._map(variant, to_unit(expected(logprobs[0], scale), scale))

    def save(self, content: dict[str, Any]) -> None:
        content["alignment"] = {"knots": self.knots, "targets": self.targets}

    def load(self, content: Mapping[str, Any]) -> Self:
        self.knots, self.targets = content["alignment"]["knots"], content["alignment"]["targets"]
        for variant, knots in self.knots.items():
            if len(knots) != len(self.targets[variant]) or not np.all(np.diff(knots) > 0):
                raise ValueError(f"the alignment of {variant} needs rising knots, each with a target")
        return self

    def _fit(self, units: ByVariant) -> Self:
        count = min(MAX_KNOTS, *map(len, units.values()))
        levels = (np.arange(count) + 0.5) / count
        quantiles = {variant: np.quantile(values, levels, method="hazen") for variant, values in units.items()}
        target, self.knots, self.targets = np.mean(list(quantiles.values()), axis=0), {}, {}
        for variant, knots in quantiles.items():
            self.knots[variant], self.targets[variant] = _merged(np.asarray(knots, np.float64), target)
        return self

    def _map(self, variant: str, units: Floats) -> Floats:
        return np.asarray(np.interp(units, self.knots[variant], self.targets[variant]))


def _merged(knots: Floats, targets: Floats) -> tuple[list[float], list[float]]:
    """Tied knots share the mean of their targets. Beyond the outer knots, the map runs straight to the corners."""
    distinct, place, counts = np.unique(knots, return_inverse=True, return_counts=True)
    x, y = distinct.tolist(), (np.bincount(place, targets) / counts).tolist()
    below, above = [0.0] * (x[0] > 0), [1.0] * (x[-1] < 1)
    return below + x + above, below + y + above
