"""Means in bins, for curves of one figure against another."""

import numpy as np

from judge_ray.arrays import Floats

BINS = 10


def binned(x: Floats, y: Floats, bins: int = BINS) -> tuple[Floats, Floats]:
    """The means of both, in bins of `x` of equal count, of about twenty rows or more. NaN rows are left out."""
    known = ~np.isnan(x + y)
    x, y = x[known], y[known]
    if not len(x):
        return x, y
    cuts = np.linspace(0, 1, int(np.clip(len(x) // 20, 2, bins)) + 1)[1:-1]
    index = np.searchsorted(np.quantile(x, cuts), x)
    counts = np.bincount(index)
    means = [np.bincount(index, values)[counts > 0] / counts[counts > 0] for values in (x, y)]
    return means[0], means[1]
