"""The sections of a pairwise audit."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import expit, logit

from judge_ray.methods.odds import PairCalibrator
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.prompts.variants import ALL, Arrangement
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.charts import AFTER, BEFORE, Chart, dots, lines
from judge_ray.report.parts import Section, binned, methods_of, methods_table
from judge_ray.tasks.pairwise.escalation import confidence, earned

METRICS = ("accuracy", "accuracy_single", "accuracy_both", "flip_rate", "fleiss_kappa", "rstd", "brier", "ece")
UNCURVED = ("raw", "contrastive")


def sections(outcome: Outcome, rate: float) -> Iterator[Section]:
    yield Section(
        "Flips by arrangement",
        "An arrangement lists the labels in the order shown, each with its response. "
        "A fair and steady judge gives one verdict in all of them.",
        list(_flips(outcome)),
    )
    yield Section(
        "Methods",
        f"Each method on the split “{outcome.split}”, with 95% intervals. The one to use is marked.",
        list(_agreement(outcome, rate)),
        [methods_table(outcome, METRICS)],
    )
    if curves := list(_curves(outcome)):
        lead = "What each makes of the judge's probability of the label A. The dotted line is no change."
        yield Section("Calibrators", lead, curves)


def _shown(outcome: Outcome) -> tuple[list[str], list[str]]:
    """The methods before and after correction, and their colours."""
    methods = list(dict.fromkeys([outcome.baseline, outcome.applied]))
    return methods, [BEFORE, AFTER][-len(methods) :]


def _flips(outcome: Outcome) -> Iterator[Chart]:
    (methods, colours), rows = _shown(outcome), outcome.item_index.splits[outcome.split]
    blocks, variants = Blocks.of(outcome.item_index.groups[rows]), outcome.variants
    sides = {method: {v: np.sign(outcome.values[v, method][rows] - 0.5) for v in variants} for method in methods}

    def first_wins(method: str, variant: str) -> Estimate:
        toward = 1 if Arrangement.parse(variant).a_first else -1
        return blocks.mean((1 + toward * sides[method][variant]) / 2, SHARE)

    def differ(method: str, couple: tuple[str, str]) -> Estimate:
        return blocks.mean(np.not_equal(*(np.nan_to_num(sides[method][name], nan=2) for name in couple)), SHARE)

    wins = {method: [first_wins(method, variant) for variant in variants] for method in methods}
    yield dots("How often the first response wins", variants, wins, "share of pairs", colours, 0.5)
    if couples := list(combinations(variants, 2)):
        flips = {method: [differ(method, couple) for couple in couples] for method in methods}
        yield dots(
            "How often two verdicts differ", [" / ".join(two) for two in couples], flips, "share of pairs", colours
        )


def _agreement(outcome: Outcome, rate: float) -> Iterator[Chart]:
    rows, human = outcome.item_index.splits[outcome.split], outcome.item_index.human(outcome.criterion)
    right = earned(outcome, human)
    if np.isnan(right[rows]).all():
        return
    methods = methods_of(outcome)
    series = {name: [outcome.get("accuracy", method, name) for method in methods] for name in [*outcome.variants, ALL]}
    yield dots("Agreement with people", methods, series, "accuracy", mark=0.5)
    shown, colours = _shown(outcome)
    points = {
        method: binned(confidence(outcome, method)[rows], earned(outcome, human, method)[rows]) for method in shown
    }
    yield lines("Reliability", points, "confidence", "accuracy", colours, ((0.5, 1), (0.5, 1)), "o")
    known = rows & ~np.isnan(right + confidence(outcome))
    if known.any():
        _, level, counts = np.unique(-confidence(outcome)[known], return_inverse=True, return_counts=True)
        covered, agreed = counts.cumsum(), np.bincount(level, right[known]).cumsum()
        steps = np.unique(np.searchsorted(covered, np.linspace(0.05, 1, 39) * covered[-1]))
        curve = {outcome.applied: (covered[steps] / covered[-1], agreed[steps] / covered[steps])}
        title = "Agreement on the most confident pairs"
        yield lines(title, curve, "share of pairs kept", "accuracy", [AFTER], ((0, 1), (rate, rate)), ".")


def _curves(outcome: Outcome) -> Iterator[Chart]:
    chances = np.linspace(0.002, 0.998, 125)
    formats = {Arrangement.parse(variant).format for variant in outcome.variants}
    for method, recipe in (outcome.fitted or {}).get("methods", {}).items():
        if method not in UNCURVED:
            curves = PairCalibrator.from_json(recipe["curves"]).curves
            series = {f"{name} first": (chances, expit(curves[name](logit(chances)))) for name in sorted(formats)}
            yield lines(method, series, "the judge's probability", "calibrated", guide=((0, 1), (0, 1)))
