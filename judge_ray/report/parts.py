"""What a page is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from judge_ray.analyses.finding import Unit, enough
from judge_ray.arrays import Floats
from judge_ray.metrics.intervals import Estimate
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.charts import Chart

FIGURE = Unit(digits=3)
BINS = 10
MEANINGS = {
    "accuracy": "how often the verdict is people's",
    "accuracy_single": "the same from one pass",
    "accuracy_both": "how often both orders are right",
    "flip_rate": "how often swapping the responses changes the verdict",
    "fleiss_kappa": "agreement between arrangements, from 0 for chance to 1",
    "rstd": "how much accuracy depends on the better response's label",
    "brier": "the probability's squared error",
    "ece": "the gap between confidence and accuracy",
    "spearman": "rank correlation with the human labels",
    "spearman_mean": "rank correlation with the human labels, averaged over ranges",
    "spearman_worst": "on the worst range",
    "spearman_within": "among one group's items",
    "spearman_system": "over systems' means",
    "range_drift": "the widest gap between two ranges' mean scores, on 0–1",
    "range_icc": "1 if every range gives an item the same score",
}


class Entry(NamedTuple):
    """One cell of a table."""

    text: str
    small: str = ""
    span: tuple[float, ...] = ()
    """For a bar: the interval's start, the value and its end, as percentages of the cell's width."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    chosen: str = ""
    """The first cell of the row to stress."""

    @property
    def meanings(self) -> dict[str, str]:
        return {name: MEANINGS[name] for name in self.header[1:] if name in MEANINGS}


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()


def entry(estimate: Estimate | None) -> Entry:
    if estimate is None:
        return Entry("–")
    if not np.isfinite(estimate.value):
        return Entry("undefined")
    interval = " to ".join(map(FIGURE.number, estimate.interval())) if enough(estimate) else "too few to tell"
    return Entry(FIGURE.number(estimate.value), interval)


def methods_of(outcome: Outcome) -> list[str]:
    return list(dict.fromkeys(cell.method for cell in outcome.metrics))


def methods_table(outcome: Outcome, metrics: Sequence[str]) -> Table:
    """Leaves out the metrics that no method has."""
    methods = methods_of(outcome)
    columns = {metric: [outcome.get(metric, method) for method in methods] for metric in metrics}
    shown = {name: found for name, found in columns.items() if any(one and np.isfinite(one.value) for one in found)}
    rows = [[Entry(method), *(entry(found[at]) for found in shown.values())] for at, method in enumerate(methods)]
    return Table(["method", *shown], rows, outcome.applied)


def estimates_table(header: Sequence[str], rows: Sequence[tuple[Sequence[str], Mapping[str, Estimate]]]) -> Table:
    """Each row has some names, and then figures by metric."""
    metrics = list(dict.fromkeys(metric for _, figures in rows for metric in figures))
    body = [[*map(Entry, names), *(entry(figures.get(metric)) for metric in metrics)] for names, figures in rows]
    return Table([*header, *metrics], body)


def binned(x: Floats, y: Floats, bins: int = BINS) -> tuple[Floats, Floats]:
    """The means of both, in bins of `x` of equal count, of about twenty rows or more. NaN rows are left out."""
    known = ~np.isnan(x + y)
    x, y = x[known], y[known]
    if not len(x):
        return x, y
    cuts = np.linspace(0, 1, int(np.clip(len(x) // 20, 2, bins)) + 1)[1:-1]
    index = np.searchsorted(np.quantile(x, cuts), x)
    counts = np.bincount(index)
    means = [np.bincount(index, values)[counts > 0] / counts[counts > 0] for values in (x, y)]
    return means[0], means[1]
