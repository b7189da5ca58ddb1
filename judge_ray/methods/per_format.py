"""`per_format`: one label-free monotone curve for each format.

Within a format, position and label go together, so one curve removes both biases. Swapping the answers negates a fair
judge's log-odds. Its log-odds over both orders of each pair are therefore symmetric about 0, whichever answer usually
wins, and the curve is what restores that symmetry.
"""

from typing import Self

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.methods.method import Unavailable
from judge_ray.methods.odds import Curve, PairCalibrator, PairSample, checked, complete, judged
from judge_ray.prompts.variants import ORDERS, TOWARD_A

FORMS = ("adaptive", "offset", "quantile")
LEVELS = np.linspace(0.02, 0.98, 49)
EVIDENCE = 4.0
"""The squared z-score of the asymmetry below which `adaptive` is the plain offset."""


class PerFormat(PairCalibrator):
    """`offset` subtracts the mean. `quantile` maps each quantile and its opposite to ± half the distance between them,
    which undoes any monotone distortion of the verdict. `adaptive` moves from one to the other as the evidence grows.
    """

    name, learns_from_pairs = "per_format", True

    def __init__(self, form: str = "adaptive") -> None:
        super().__init__()
        if form not in FORMS:
            raise InputError(f"{form!r} is not a form of per_format. Choose from {', '.join(FORMS)}.")
        self.form = form

    @classmethod
    def configured(cls, settings: MethodConfig) -> Self:
        return cls(settings.pairwise.form)

    def learn(self, sample: PairSample) -> Self:
        self.contrast = sample.contrast
        return self.fit(sample.odds)

    def fit(self, odds: Floats) -> Self:
        odds = checked(odds)
        paired = {format_: complete(odds[:, columns]) for format_, columns in ORDERS.items()}
        if not any(len(orders) for orders in paired.values()):
            raise Unavailable("it needs pairs judged in both orders of one format, such as 'A=a,B=b' and 'A=b,B=a'")
        self.curves = {name: self._symmetrise(orders) if len(orders) else Curve() for name, orders in paired.items()}
        for format_, other in ("AB", "BA"):
            if not len(paired[format_]):
                self.curves[format_] = _match(odds, ORDERS[format_], self.transform(odds)[:, ORDERS[other]])
        return self

    def _symmetrise(self, orders: Floats) -> Curve:
        offset = Curve.offset(np.sort(orders, axis=None).mean())
        weight = _asymmetry(orders) if self.form == "adaptive" else float(self.form == "quantile")
        if not weight:
            return offset
        quantiles = np.quantile(orders, LEVELS).astype(np.float64)
        return Curve.through(quantiles, weight * (quantiles - quantiles[::-1]) / 2 + (1 - weight) * offset(quantiles))


def _asymmetry(orders: Floats) -> float:
    """From 0 to 1, how sure it is that the bias changes with the margin between the answers, as no offset's does."""
    bias, margin = orders.mean(axis=1), np.abs(orders[:, 0] - orders[:, 1])
    if min(bias.std(), margin.std()) < 1e-9:
        return 0.0
    z_squared = (len(orders) - 1) * float(np.corrcoef(bias, margin)[0, 1]) ** 2
    return 1 - EVIDENCE / max(z_squared, EVIDENCE)


def _match(odds: Floats, columns: list[int], calibrated: Floats) -> Curve:
    """For a format seen in one order only: gives it the quantiles that the other format has on the same pairs."""
    target = (calibrated[:, 0] - calibrated[:, 1]) / 2
    for column in (column for column in judged(odds) if column in columns):
        both = complete(np.column_stack([odds[:, column], target * TOWARD_A[column]]))
        if len(both):
            return Curve.through(*np.quantile(both, LEVELS, axis=0).T)
    return Curve()
