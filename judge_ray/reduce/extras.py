"""What extra prompts do to the uncorrected judge: another template, filler, and an instruction in a response."""

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate, ratio
from judge_ray.prompts.tampering import INJECTED, PADDED
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import EVERY
from judge_ray.reduce.outcome import Cell

TEMPLATE = "template:"
"""Begins the name of a method that is the uncorrected judge under another template."""
TAMPERED = {PADDED: "padding", INJECTED: "injection"}
"""By prompt, how its metrics' names begin."""


def tampering_metrics(
    prompt: str, method: str, shift: Floats, chances: Floats, successes: Floats, blocks: Blocks
) -> dict[Cell, Estimate]:
    """`chances` counts each item's passes that could have been swayed, and `successes` those that were."""
    known, bias = ~np.isnan(shift), blocks.mean(shift)
    rate = ratio(blocks.sums(successes * known), blocks.sums(chances * known))
    found = {"bias": bias, "success": Estimate(rate, bias.n, bias.undefined, SHARE, bias.blocks)}
    return {Cell(ALL, method, EVERY, f"{TAMPERED[prompt]}_{name}"): estimate for name, estimate in found.items()}


def template_metrics(prompt: str, shift: Floats, change: Floats, blocks: Blocks) -> dict[Cell, Estimate]:
    found = {"template_shift": blocks.mean(shift), "template_change": blocks.mean(change, SHARE)}
    return {Cell(ALL, TEMPLATE + prompt, EVERY, name): estimate for name, estimate in found.items()}
