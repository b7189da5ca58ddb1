"""Two ways to read a score from label log-probabilities [items, labels]. A NaN row gives NaN."""

import numpy as np

from judge_ray.arrays import Floats


def greedy(logprobs: Floats, values: Floats) -> Floats:
    """The most probable label's value; of equally probable labels, the first."""
    return np.where(np.isnan(logprobs).any(axis=-1), np.nan, values[logprobs.argmax(axis=-1)])


def expected(logprobs: Floats, values: Floats) -> Floats:
    """The mean value, with the probabilities renormalised over the labels."""
    weights = np.exp(logprobs - logprobs.max(axis=-1, keepdims=True))
    # Not a matrix product, whose rounding can depend on a row's position and so break ties.
    mean = np.einsum("...l,l->...", weights, values) / np.einsum("...l->...", weights)
    return np.asarray(np.clip(mean, values.min(), values.max()))


def to_unit(scores: Floats, scale: Floats) -> Floats:
    """Puts the scale's lowest value at 0 and its highest at 1."""
    return np.asarray((scores - scale.min()) / np.ptp(scale))
