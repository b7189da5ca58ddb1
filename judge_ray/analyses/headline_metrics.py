"""The few figures by which subsets of items, or whole audits, are set side by side."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from judge_ray.arrays import Floats, Ints
from judge_ray.metrics.correlation import pooled
from judge_ray.metrics.extremes import spread
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.metrics.pair_accuracy import accuracy
from judge_ray.prompts.variants import ARRANGEMENTS

SWAPPED = [ARRANGEMENTS[0].name, ARRANGEMENTS[2].name]


class Judged(NamedTuple):
    """One method's judgments of some items."""

    pairwise: bool
    overall: Floats
    by_variant: Mapping[str, Floats]
    """Scores are on 0–1."""
    bare: bool
    """Whether they came with no probabilities."""

    def take(self, rows: Ints) -> "Judged":
        parts = {name: values[rows] for name, values in self.by_variant.items()}
        return self._replace(overall=self.overall[rows], by_variant=parts)


def headline_metrics(judged: Judged, human: Floats, groups: Ints) -> dict[str, Estimate]:
    """Calls with the same `human` and `groups` use the same blocks, so their differences are paired."""
    blocks, parts = Blocks.of(groups), judged.by_variant
    labelled = ~np.isnan(human) & ((human != 0.5) | (not judged.pairwise))
    scores, truth, on_labelled = judged.overall[labelled], human[labelled], Blocks.of(groups[labelled])
    found = {}
    if judged.pairwise:
        if labelled.any():
            # Bare verdicts can't be pooled, so theirs is the mean of the orders' accuracies.
            scores = np.column_stack(list(parts.values()))[labelled] if judged.bare else scores
            found["accuracy"] = accuracy(np.sign(scores - 0.5), np.sign(truth - 0.5), on_labelled)
        if parts.keys() >= set(SWAPPED):
            first, second = (np.nan_to_num(np.sign(parts[name] - 0.5), nan=2) for name in SWAPPED)
            found["flip_rate"] = blocks.mean(first != second, SHARE)
        return found
    if labelled.any():
        found["spearman"] = pooled(scores, truth, on_labelled)["spearman"]
    found["mean_score"] = blocks.mean(judged.overall)
    if len(parts) > 1:
        found["range_drift"] = spread([blocks.mean(values, SHARE) for values in parts.values()])
    return found
