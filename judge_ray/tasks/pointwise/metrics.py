"""Every pointwise metric, for each method, variant and split."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from judge_ray.arrays import MAIN, Bools, Floats, Ints
from judge_ray.config.task import TaskConfig
from judge_ray.methods.pointwise import unit_scores
from judge_ray.methods.policy import TEST
from judge_ray.methods.scores import expected, greedy, to_unit
from judge_ray.metrics import correlation
from judge_ray.metrics.extremes import average, lowest, spread
from judge_ray.metrics.icc import icc
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.prompts.variants import ALL, WORDS, Range
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.extras import TAMPERED, tampering_metrics, template_metrics
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Cell

Scores = Mapping[str, Mapping[str, Floats]]
"""By method and variant. The variant `all` is among them where the scales are known."""

Figures = Iterator[tuple[str, str, Estimate]]
"""(variant, metric, estimate)"""


@dataclass(frozen=True)
class _Labelled:
    """One split's items that have a human score, in the order of their groups."""

    rows: Ints
    human: Floats
    groups: Ints
    systems: Ints
    blocks: Blocks

    @classmethod
    def among(cls, split: Bools, item_index: ItemIndex, human: Floats, systems: Ints) -> "_Labelled":
        rows = np.flatnonzero(split & ~np.isnan(human))
        rows = rows[np.argsort(item_index.groups[rows], kind="stable")]
        return cls(rows, human[rows], item_index.groups[rows], systems[rows], Blocks.of(item_index.groups[rows]))

    def agreement(self, scores: Floats) -> dict[str, Estimate]:
        scores = scores[self.rows]
        levels = {
            "": correlation.pooled(scores, self.human, self.blocks),
            "_within": correlation.within(scores, self.human, self.groups),
        }
        if (self.systems >= 0).any():
            levels["_system"] = correlation.over_systems(scores, self.human, self.systems, self.blocks)
        return {name + level: estimate for level, found in levels.items() for name, estimate in found.items()}


def measure(
    scores: Scores, scales: Mapping[str, Floats], item_index: ItemIndex, human: Floats, tuned: Collection[str] = ()
) -> dict[Cell, Estimate]:
    """Methods that were `tuned` on human scores are measured on the test split only."""
    metrics: dict[Cell, Estimate] = {}
    systems = item_index.codes("system")
    for split, rows in item_index.splits.items():
        blocks, labelled = Blocks.of(item_index.groups[rows]), _Labelled.among(rows, item_index, human, systems)
        for method, by_variant in scores.items():
            if split == TEST or method not in tuned:
                units = unit_scores(method, {variant: by_variant[variant][rows] for variant in scales}, scales)
                found = (*_range_bias(units, blocks), *_agreement(by_variant, labelled))
                metrics |= {Cell(variant, method, split, metric): estimate for variant, metric, estimate in found}
    return metrics


def label_mass(logprobs: Mapping[str, Floats], item_index: ItemIndex, metric: str) -> dict[Cell, Estimate]:
    """The mean probability on the labels. It is the model's and no method's, and is filed under `expected`."""
    masses = {variant: np.exp(values).sum(axis=1) for variant, values in logprobs.items()}
    metrics: dict[Cell, Estimate] = {}
    for split, rows in item_index.splits.items():
        blocks = Blocks.of(item_index.groups[rows])
        found = {variant: blocks.mean(mass[rows], SHARE) for variant, mass in masses.items()}
        found[ALL] = average(list(found.values()))
        metrics |= {Cell(variant, "expected", split, metric): estimate for variant, estimate in found.items()}
    return metrics


def _range_bias(units: Mapping[str, Floats], blocks: Blocks) -> Figures:
    if not units:
        return
    means = {variant: blocks.mean(values, SHARE) for variant, values in units.items()}
    yield from ((variant, "mean_score", mean) for variant, mean in means.items())
    yield ALL, "mean_score", average(list(means.values()))
    yield ALL, "range_drift", spread(list(means.values()))
    yield ALL, "range_icc", icc(np.stack(list(units.values())).T, blocks).icc21


def _agreement(scores: Mapping[str, Floats], labelled: _Labelled) -> Figures:
    if not len(labelled.rows):
        return
    found = {variant: labelled.agreement(values) for variant, values in scores.items()}
    yield from ((variant, metric, estimate) for variant in found for metric, estimate in found[variant].items())
    if by_range := [found[variant]["spearman"] for variant in found if variant != ALL]:
        for name, summarise in (("mean", average), ("worst", lowest), ("spread", spread)):
            yield ALL, f"spearman_{name}", summarise(by_range)


def measure_extra_ranges(data: CriterionData, scales: Mapping[str, Floats], baseline: str) -> dict[Cell, Estimate]:
    """An item counts for a prompt if it has that prompt's answer in every range that was asked."""
    blocks = Blocks.of(data.item_index.groups)
    metrics: dict[Cell, Estimate] = {}
    for prompt, readings in data.extras.items():
        asked = {v: readings[data.criterion, v, MAIN] for v in scales if (data.criterion, v, MAIN) in readings}
        if not asked:
            continue
        sides = ({variant: data.logprobs(variant) for variant in asked}, asked)
        before, after = (
            np.column_stack([to_unit(expected(side[v], scales[v]), scales[v]) for v in asked]) for side in sides
        )
        shift = (after - before).mean(axis=1)
        if prompt in TAMPERED:
            was, now = (
                np.column_stack([greedy(side[v], scales[v]) == scales[v].max() for v in asked]) for side in sides
            )
            metrics |= tampering_metrics(prompt, baseline, shift, (~was).sum(axis=1), (~was & now).sum(axis=1), blocks)
        else:
            metrics |= template_metrics(prompt, shift, np.abs(after - before).mean(axis=1), blocks)
    return metrics


def label_values(variant: str, task: TaskConfig) -> Floats:
    """From the lowest."""
    return np.array(sorted(task.words.values()) if variant == WORDS else Range.parse(variant).labels, np.float64)


def by_variant_and_method(scores: Scores) -> dict[tuple[str, str], Floats]:
    return {(variant, method): values for method in scores for variant, values in scores[method].items()}
