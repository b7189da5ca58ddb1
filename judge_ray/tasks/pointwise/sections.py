"""The sections of a pointwise audit."""

from collections.abc import Iterator

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.config.report import ReportConfig
from judge_ray.config.task import POINTWISE
from judge_ray.metrics.bins import binned
from judge_ray.metrics.intervals import ratio
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.charts import AFTER, BEFORE, PEOPLE, Chart, bars, dots, lines
from judge_ray.report.parts import Section, methods_section
from judge_ray.tasks.pointwise.analyst import ScoreAnalyst
from judge_ray.tasks.pointwise.summary import summarise

MAX_BARS = 11
CURVE_ITEMS = 50_000
CALIBRATORS = ("aligned", "prior", "contrastive_expected")
METRICS = ("spearman_mean", "spearman_worst", "spearman_within", "spearman_system", "range_drift", "range_icc")
ONE_SCALE = ("spearman", "kendall", "pearson", "spearman_within", "spearman_system", "mean_score")


class ScorePresenter:
    kind, analyst, summary = POINTWISE, ScoreAnalyst(), staticmethod(summarise)

    def sections(self, outcome: Outcome, settings: ReportConfig) -> Iterator[Section]:
        lead = (
            "Where the scores fall, before correction (grey) and after it (blue), rounded to the nearest step. "
            "Human labels are stretched from their lowest to their highest."
        )
        yield Section("Score distributions", lead, list(_distributions(outcome)))
        yield methods_section(outcome, _comparisons(outcome), METRICS if len(outcome.scales) > 1 else ONE_SCALE)
        if curves := list(_curves(outcome)):
            lead = "What each makes of the judge's score, on 0–1. The dotted line is no change."
            yield Section("Calibrators", lead, curves)


def _distributions(outcome: Outcome) -> Iterator[Chart]:
    before = "greedy" if outcome.has_probabilities else outcome.baseline
    units = {method: outcome.judgments(method).by_variant for method in (before, outcome.applied)}
    colours = [*(BEFORE, AFTER)[: len(units)], PEOPLE]
    human = outcome.human
    people = {} if np.isnan(human).all() else {"people": _stretched(human[~np.isnan(human)])}
    for variant, scale in outcome.scales.items():
        steps = min(MAX_BARS, len(scale) if outcome.has_probabilities else int(np.ptp(scale)) + 1)
        series = {name: by_variant[variant] for name, by_variant in units.items()} | people
        yield _histogram(f"Range {variant}", series, scale, steps, colours)
    if not outcome.scales:
        given = outcome.values[ALL, before]
        yield _histogram("All scores", {before: _stretched(given)} | people, given, 6, colours)


def _histogram(title: str, units: dict[str, Floats], scale: Floats, steps: int, colours: list[str]) -> Chart:
    shares = {
        name: np.bincount(np.rint(values.clip(0, 1) * (steps - 1)).astype(int), minlength=steps) / len(values)
        for name, values in units.items()
    }
    ticks = [f"{tick:.3g}" for tick in np.linspace(scale.min(), scale.max(), steps)]
    return bars(title, ticks, shares, colours, "score")


def _stretched(values: Floats) -> Floats:
    return np.nan_to_num(ratio(values - values.min(), np.ptp(values)), nan=0.5)


def _comparisons(outcome: Outcome) -> Iterator[Chart]:
    methods, variants = outcome.methods, outcome.variants or [ALL]
    agreement = {name: [outcome.get("spearman", method, name) for method in methods] for name in variants}
    if any(agreement[variants[0]]):
        yield dots("Agreement with people", methods, agreement, "Spearman's correlation")
    if len(variants) > 1:
        means = {name: [outcome.get("mean_score", method, name) for method in methods] for name in variants}
        yield dots("Mean score on each range", methods, means, "mean score, on 0–1", mark=np.nan)
    rows, human = outcome.item_index.splits[outcome.split], outcome.human
    if not np.isnan(human[rows]).all():
        points = {outcome.applied: binned(outcome.values[ALL, outcome.applied][rows], human[rows])}
        yield lines("Reliability: what a score means", points, "the judge's score", "mean human label", marker="o")


def _curves(outcome: Outcome) -> Iterator[Chart]:
    rows = slice(None, None, 1 + len(outcome.item_index) // CURVE_ITEMS)
    plain = outcome.judgments(outcome.baseline).by_variant
    for method in CALIBRATORS:
        if (ALL, method) in outcome.values:
            mapped = outcome.judgments(method).by_variant
            series = {name: binned(plain[name][rows], mapped[name][rows], 25) for name in plain}
            ends = [extreme(extreme(x) for x, _ in series.values()) for extreme in (min, max)]
            yield lines(method, series, outcome.baseline, method, guide=(ends, ends))
