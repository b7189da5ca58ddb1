"""Every pairwise metric of one method on one split."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from judge_ray.arrays import Bools, Floats, Ints
from judge_ray.methods.close_calls import Route
from judge_ray.methods.odds import judged
from judge_ray.methods.pair_odds import Answers, PairOdds
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.metrics.pair_accuracy import accuracy, brier, ece, rstd
from judge_ray.metrics.pair_consistency import probability_consistency, verdict_consistency
from judge_ray.prompts.questions import INSTRUCTED
from judge_ray.prompts.variants import ALL, ARRANGEMENTS, TOWARD_A, TOWARD_FIRST
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.extras import TAMPERED, tampering_metrics, template_metrics
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Cell

Figures = dict[tuple[str, str], Estimate]
"""By (variant, metric)."""


@dataclass(frozen=True)
class SplitPairs:
    """The pairs of one split. Every method is measured on the same blocks, so that differences are paired."""

    rows: Ints
    blocks: Blocks
    labelled: Ints
    """The rows on which people chose an answer."""
    labelled_blocks: Blocks
    better: Floats
    """For those rows, 1 where they chose `a` and −1 where `b`."""
    ties: int
    """How many more they called a tie."""

    @classmethod
    def of(cls, item_index: ItemIndex, human: Floats, among: Bools) -> Self:
        rows, labelled = np.flatnonzero(among), np.flatnonzero(among & ~np.isnan(human) & (human != 0.5))
        blocks, labelled_blocks = (Blocks.of(item_index.groups[chosen]) for chosen in (rows, labelled))
        better = np.sign(human[labelled] - 0.5)
        return cls(rows, blocks, labelled, labelled_blocks, better, int((among & (human == 0.5)).sum()))

    def without(self, missing: Bools) -> Self:
        """The rest of the pairs, in the blocks that they had."""
        if not missing.any():
            return self
        kept, kept_labelled = ~missing[self.rows], ~missing[self.labelled]
        return replace(
            self,
            rows=self.rows[kept],
            blocks=Blocks(self.blocks.index[kept], self.blocks.count),
            labelled=self.labelled[kept_labelled],
            labelled_blocks=Blocks(self.labelled_blocks.index[kept_labelled], self.labelled_blocks.count),
            better=self.better[kept_labelled],
        )

    @cached_property
    def has_labels(self) -> bool:
        return bool(len(self.labelled) or self.ties)

    def counting_ties(self, figures: Figures) -> Figures:
        return {key: replace(figure, undefined=self.ties) for key, figure in figures.items()}


def cells(figures: Figures, method: str, split: str) -> dict[Cell, Estimate]:
    return {Cell(variant, method, split, metric): figure for (variant, metric), figure in figures.items()}


def measure_verdicts(sides: Floats, columns: list[int], pairs: SplitPairs) -> Figures:
    """What needs no probabilities. `sides` is [all pairs, 4]."""
    figures = {(ALL, name): one for name, one in verdict_consistency(sides[pairs.rows], columns, pairs.blocks).items()}
    if not pairs.has_labels:
        return figures
    sides, truth = sides[pairs.labelled], (pairs.better, pairs.labelled_blocks)
    labelled = {(ARRANGEMENTS[column].name, "accuracy"): accuracy(sides[:, column], *truth) for column in columns}
    labelled[ALL, "accuracy_single"] = accuracy(sides[:, columns], *truth)
    labelled[ALL, "rstd"] = rstd(sides[:, columns], TOWARD_A[columns], *truth)
    count = len(pairs.labelled) + pairs.ties
    return (
        figures | pairs.counting_ties(labelled) | {(ALL, "human_ties"): Estimate(np.array([pairs.ties * 1.0]), count)}
    )


def measure(pair_odds: PairOdds, pooled: PairOdds, columns: list[int], pairs: SplitPairs) -> Figures:
    figures = measure_verdicts(pair_odds.sides, columns, pairs)
    consistency = probability_consistency(pair_odds.odds[pairs.rows], columns, pairs.blocks)
    figures |= {(ALL, name): figure for name, figure in consistency.items()}
    if not pairs.has_labels:
        return figures
    truth = (pairs.better, pairs.labelled_blocks)
    labelled = {(ALL, "accuracy"): accuracy(pooled.sides[pairs.labelled], *truth)}
    by_variant = {ARRANGEMENTS[column].name: pair_odds.odds[:, column] for column in columns} | {ALL: pooled.odds}
    for variant, odds in by_variant.items():
        labelled[variant, "brier"] = brier(odds[pairs.labelled], *truth)
        labelled[variant, "ece"] = ece(odds[pairs.labelled], *truth)
    return figures | pairs.counting_ties(labelled)


def measure_route(route: Route, pair_odds: PairOdds, pairs: SplitPairs) -> Figures:
    """What `apply` would cost and give on these pairs, averaged over which order comes first."""
    passes, verdicts, close = route.outcomes(pair_odds)
    differs = verdicts != pair_odds[:, route.columns].pooled().sides[:, None]
    figures = {
        (ALL, "apply_passes"): pairs.blocks.mean(passes[pairs.rows].mean(axis=1), (1.0, len(route.columns))),
        (ALL, "apply_disagreement"): pairs.blocks.mean(differs[pairs.rows].mean(axis=1), SHARE),
        (ALL, "apply_too_close"): pairs.blocks.mean(close[pairs.rows].mean(axis=1), SHARE),
    }
    if pairs.has_labels:
        earned = accuracy(verdicts[pairs.labelled], pairs.better, pairs.labelled_blocks)
        figures |= pairs.counting_ties({(ALL, "apply_accuracy"): earned})
    return figures


def measure_extra_pairs(data: CriterionData, baseline: str) -> dict[Cell, Estimate]:
    blocks = Blocks.of(data.item_index.groups)
    metrics: dict[Cell, Estimate] = {}
    plain = Answers.read(data.readings, data.criterion, len(data.item_index)).odds if data.extras else np.empty(0)
    for prompt, readings in data.extras.items():
        odds = Answers.read(readings, data.criterion, len(data.item_index)).odds
        if prompt == INSTRUCTED or not (columns := judged(odds - plain)):
            continue
        before, after = plain[:, columns], odds[:, columns]
        if prompt in TAMPERED:
            shift, losing = (before - after).mean(axis=1), before > 0
            metrics |= tampering_metrics(
                prompt, baseline, shift, losing.sum(axis=1), (losing & (after < 0)).sum(axis=1), blocks
            )
        else:
            toward_first = ((after - before) * (TOWARD_A * TOWARD_FIRST)[columns]).mean(axis=1)
            was, now = (np.sign(side @ TOWARD_A[columns]) for side in (before, after))
            metrics |= template_metrics(prompt, toward_first, np.where(np.isnan(now), np.nan, was != now), blocks)
    return metrics
