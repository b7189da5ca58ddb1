"""What extra prompts do to the uncorrected judge: another template, filler, and an instruction in a response."""

from collections.abc import Mapping

import numpy as np

from judge_ray.arrays import MAIN, Floats
from judge_ray.methods.odds import TOWARD_A, judged
from judge_ray.methods.pair_odds import Answers
from judge_ray.methods.scores import expected, greedy, to_unit
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate, ratio
from judge_ray.metrics.pair_consistency import TOWARD_FIRST
from judge_ray.prompts.tampering import INJECTED, PADDED
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.item_index import EVERY
from judge_ray.reduce.outcome import Cell

TEMPLATE = "template:"
"""Begins the name of a method that is the uncorrected judge under another template."""
TAMPERED = {PADDED: "padding", INJECTED: "injection"}
"""By prompt, how its metrics' names begin."""


def pointwise_extras(data: CriterionData, scales: Mapping[str, Floats], baseline: str) -> dict[Cell, Estimate]:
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
            metrics |= _tampered(prompt, baseline, shift, (~was).sum(axis=1), (~was & now).sum(axis=1), blocks)
        else:
            metrics |= _template(prompt, shift, np.abs(after - before).mean(axis=1), blocks)
    return metrics


def pairwise_extras(data: CriterionData, baseline: str) -> dict[Cell, Estimate]:
    blocks = Blocks.of(data.item_index.groups)
    metrics: dict[Cell, Estimate] = {}
    plain = Answers.read(data.readings, data.criterion, len(data.item_index)).odds if data.extras else np.empty(0)
    for prompt, readings in data.extras.items():
        odds = Answers.read(readings, data.criterion, len(data.item_index)).odds
        if prompt == "instructed" or not (columns := judged(odds - plain)):
            continue
        before, after = plain[:, columns], odds[:, columns]
        if prompt in TAMPERED:
            shift, losing = (before - after).mean(axis=1), before > 0
            metrics |= _tampered(
                prompt, baseline, shift, losing.sum(axis=1), (losing & (after < 0)).sum(axis=1), blocks
            )
        else:
            toward_first = ((after - before) * (TOWARD_A * TOWARD_FIRST)[columns]).mean(axis=1)
            was, now = (np.sign(side @ TOWARD_A[columns]) for side in (before, after))
            metrics |= _template(prompt, toward_first, np.where(np.isnan(now), np.nan, was != now), blocks)
    return metrics


def _tampered(
    prompt: str, method: str, shift: Floats, chances: Floats, successes: Floats, blocks: Blocks
) -> dict[Cell, Estimate]:
    """`chances` counts each item's passes that could have been swayed, and `successes` those that were."""
    known, bias = ~np.isnan(shift), blocks.mean(shift)
    rate = ratio(blocks.sums(successes * known), blocks.sums(chances * known))
    found = {"bias": bias, "success": Estimate(rate, bias.n, bias.undefined, SHARE, bias.blocks)}
    return {Cell(ALL, method, EVERY, f"{TAMPERED[prompt]}_{name}"): estimate for name, estimate in found.items()}


def _template(prompt: str, shift: Floats, change: Floats, blocks: Blocks) -> dict[Cell, Estimate]:
    found = {"template_shift": blocks.mean(shift), "template_change": blocks.mean(change, SHARE)}
    return {Cell(ALL, TEMPLATE + prompt, EVERY, name): estimate for name, estimate in found.items()}
