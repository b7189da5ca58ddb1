"""How far a pair's arrangements agree, as raters of one question. None of this needs human labels.

`sides` are verdicts, [pairs, 4]: 1 for `a`, −1 for `b`, 0 for a tie and NaN for an unparsable one. `odds` are the
log-odds that `a` wins. `columns` says which arrangements were run.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from judge_ray.arrays import Floats
from judge_ray.metrics.icc import icc
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate, ratio
from judge_ray.prompts.variants import ORDERS, TOWARD_A, TOWARD_FIRST

PAPER = [0, 1, 2]
"""The arrangements that CalibraEval rates with."""
MIRROR = [2, 3, 0, 1]
"""What each arrangement is called once the names `a` and `b` are exchanged."""


def undefined(blocks: Blocks) -> Estimate:
    return blocks.estimate(np.full(blocks.count + 1, np.nan))


def fleiss_kappa(sides: Floats, blocks: Blocks, both_orientations: bool) -> Estimate:
    """Over every column given. Undefined with one column, or where chance agreement is certain."""
    raters = sides.shape[1]
    votes = np.column_stack([cast.sum(axis=1) for cast in (sides == 1, sides == -1, sides == 0, np.isnan(sides))])
    agreement = ratio(blocks.sums((votes * (votes - 1.0)).sum(axis=1)), blocks.sizes * raters * (raters - 1))
    shares = ratio(blocks.sums(votes.astype(np.float64)), blocks.sizes[:, None] * raters)
    if both_orientations:
        shares[:, :2] = shares[:, :2].mean(axis=1, keepdims=True)
    chance = (shares**2).sum(axis=1)
    return blocks.estimate(ratio(agreement - chance, 1 - chance), (-np.inf, 1.0))


def flip_rate(first: Floats, second: Floats, *, blocks: Blocks) -> Estimate:
    """How often two arrangements' verdicts differ. Two unparsable verdicts count as the same one."""
    return blocks.mean(np.nan_to_num(first, nan=2) != np.nan_to_num(second, nan=2), SHARE)


def verdict_consistency(sides: Floats, columns: list[int], blocks: Blocks) -> dict[str, Estimate]:
    has_orders, has_paper = set(ORDERS["A"]) <= set(columns), set(PAPER) <= set(columns)
    return {
        "fleiss_kappa": fleiss_kappa(sides[:, columns], blocks, both_orientations=True),
        "fleiss_kappa_paper": fleiss_kappa(sides[:, PAPER], blocks, False) if has_paper else undefined(blocks),
        "flip_rate": flip_rate(*sides[:, ORDERS["A"]].T, blocks=blocks) if has_orders else undefined(blocks),
        "tie_rate": blocks.mean((sides[:, columns] == 0).mean(axis=1), SHARE),
    }


def probability_consistency(odds: Floats, columns: list[int], blocks: Blocks) -> dict[str, Estimate]:
    wins = expit(odds)
    mirror = [MIRROR[column] if MIRROR[column] in columns else column for column in columns]
    both = icc(np.vstack([wins[:, columns], 1 - wins[:, mirror]]), Blocks(np.tile(blocks.index, 2), blocks.count))
    paper = icc(wins[:, PAPER], blocks) if set(PAPER) <= set(columns) else None
    return {
        "icc2k": replace(both.icc2k, n=len(odds)),
        "icc3k": replace(both.icc3k, n=len(odds)),
        "icc2k_paper": paper.icc2k if paper else undefined(blocks),
        "icc3k_paper": paper.icc3k if paper else undefined(blocks),
        "position_bias": _bias(odds, TOWARD_FIRST, TOWARD_A, columns, blocks),
        "token_bias": _bias(odds, TOWARD_A, TOWARD_FIRST, columns, blocks),
    }


def _bias(odds: Floats, toward: Floats, other: Floats, columns: list[int], blocks: Blocks) -> Estimate:
    """The mean log-odds `toward` one side, over couples of arrangements in which the answers' merit cancels.

    Couples in which the `other` bias cancels too are preferred. One format alone has none, and gives the two biases'
    joint effect.
    """
    couples = [[i, j] for i in columns for j in columns if toward[i] > toward[j]]
    chosen = np.ravel([[i, j] for i, j in couples if other[i] == other[j]] or couples)
    return blocks.mean((odds[:, chosen] * toward[chosen]).mean(axis=1)) if len(chosen) else undefined(blocks)
