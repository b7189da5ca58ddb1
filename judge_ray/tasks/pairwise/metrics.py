"""Every pairwise metric of one method on one split."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from judge_ray.arrays import Bools, Floats, Ints
from judge_ray.methods.close_calls import Route
from judge_ray.methods.odds import TOWARD_A
from judge_ray.methods.pair_odds import PairOdds
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.metrics.pair_accuracy import accuracy, brier, ece, rstd
from judge_ray.metrics.pair_consistency import probability_consistency, verdict_consistency
from judge_ray.prompts.variants import ALL, ARRANGEMENTS
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Cell

Figures = dict[tuple[str, str], Estimate]
"""By (variant, metric)."""


@dataclass(frozen=True)
class Panel:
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


def measure_verdicts(sides: Floats, columns: list[int], panel: Panel) -> Figures:
    """What needs no probabilities. `sides` is [all pairs, 4]."""
    figures = {(ALL, name): one for name, one in verdict_consistency(sides[panel.rows], columns, panel.blocks).items()}
    if not panel.has_labels:
        return figures
    sides, truth = sides[panel.labelled], (panel.better, panel.labelled_blocks)
    labelled = {(ARRANGEMENTS[column].name, "accuracy"): accuracy(sides[:, column], *truth) for column in columns}
    labelled[ALL, "accuracy_single"] = accuracy(sides[:, columns], *truth)
    labelled[ALL, "rstd"] = rstd(sides[:, columns], TOWARD_A[columns], *truth)
    count = len(panel.labelled) + panel.ties
    return (
        figures | panel.counting_ties(labelled) | {(ALL, "human_ties"): Estimate(np.array([panel.ties * 1.0]), count)}
    )


def measure(pair_odds: PairOdds, pooled: PairOdds, columns: list[int], panel: Panel) -> Figures:
    figures = measure_verdicts(pair_odds.sides, columns, panel)
    consistency = probability_consistency(pair_odds.odds[panel.rows], columns, panel.blocks)
    figures |= {(ALL, name): figure for name, figure in consistency.items()}
    if not panel.has_labels:
        return figures
    truth = (panel.better, panel.labelled_blocks)
    labelled = {(ALL, "accuracy"): accuracy(pooled.sides[panel.labelled], *truth)}
    by_variant = {ARRANGEMENTS[column].name: pair_odds.odds[:, column] for column in columns} | {ALL: pooled.odds}
    for variant, odds in by_variant.items():
        labelled[variant, "brier"] = brier(odds[panel.labelled], *truth)
        labelled[variant, "ece"] = ece(odds[panel.labelled], *truth)
    return figures | panel.counting_ties(labelled)


def measure_route(route: Route, pair_odds: PairOdds, panel: Panel) -> Figures:
    """What `apply` would cost and give on these pairs, averaged over which order comes first."""
    passes, verdicts, close = route.outcomes(pair_odds)
    differs = verdicts != pair_odds[:, route.columns].pooled().sides[:, None]
    figures = {
        (ALL, "apply_passes"): panel.blocks.mean(passes[panel.rows].mean(axis=1), (1.0, len(route.columns))),
        (ALL, "apply_disagreement"): panel.blocks.mean(differs[panel.rows].mean(axis=1), SHARE),
        (ALL, "apply_too_close"): panel.blocks.mean(close[panel.rows].mean(axis=1), SHARE),
    }
    if panel.has_labels:
        earned = accuracy(verdicts[panel.labelled], panel.better, panel.labelled_blocks)
        figures |= panel.counting_ties({(ALL, "apply_accuracy"): earned})
    return figures
