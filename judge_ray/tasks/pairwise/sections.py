"""The sections of a pairwise audit."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import expit, logit

from judge_ray.analyses.escalation import confidence, earned
from judge_ray.config.report import ReportConfig
from judge_ray.config.task import PAIRWISE
from judge_ray.methods.odds import PairCalibrator
from judge_ray.metrics.bins import binned
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.metrics.pair_consistency import flip_rate
from judge_ray.prompts.variants import ALL, Arrangement
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.charts import AFTER, BEFORE, Chart, dots, lines
from judge_ray.report.parts import Section, methods_section
from judge_ray.tasks.pairwise.analyst import PairAnalyst
from judge_ray.tasks.pairwise.summary import summarise

METRICS = ("accuracy", "accuracy_single", "accuracy_both", "flip_rate", "fleiss_kappa", "rstd", "brier", "ece")
UNCURVED = ("raw", "contrastive")


class PairPresenter:
    kind, analyst, summary = PAIRWISE, PairAnalyst(), staticmethod(summarise)

    def sections(self, outcome: Outcome, settings: ReportConfig) -> Iterator[Section]:
        lead = (
            "An arrangement lists the labels in the order shown, each with its response. "
            "A fair and steady judge gives one verdict in all of them."
        )
        yield Section("Flips by arrangement", lead, list(_flips(outcome)))
        yield methods_section(outcome, _agreement(outcome, settings.agreement), METRICS)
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

    wins = {method: [first_wins(method, variant) for variant in variants] for method in methods}
    yield dots("How often the first response wins", variants, wins, "share of pairs", colours, 0.5)
    if couples := list(combinations(variants, 2)):
        flips = {
            m: [flip_rate(sides[m][one], sides[m][other], blocks=blocks) for one, other in couples] for m in methods
        }
        names = [" / ".join(two) for two in couples]
        yield dots("How often two verdicts differ", names, flips, "share of pairs", colours)


def _agreement(outcome: Outcome, rate: float) -> Iterator[Chart]:
    rows, human = outcome.item_index.splits[outcome.split], outcome.human
    right = earned(outcome, human)
    if np.isnan(right[rows]).all():
        return
    methods = outcome.methods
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
    for method, chosen in (outcome.fitted or {}).get("methods", {}).items():
        if method not in UNCURVED:
            curves = PairCalibrator.from_json(chosen["curves"]).curves
            series = {f"{name} first": (chances, expit(curves[name](logit(chances)))) for name in sorted(formats)}
            yield lines(method, series, "the judge's probability", "calibrated", guide=((0, 1), (0, 1)))
