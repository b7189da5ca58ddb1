"""What a page is made of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from judge_ray.analyses.finding import FIGURE, enough
from judge_ray.metrics.intervals import Estimate
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.charts import Chart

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
    interval = FIGURE.interval(estimate) if enough(estimate) else "too few to tell"
    return Entry(FIGURE.value(estimate), interval)


def methods_section(outcome: Outcome, charts: Iterable[Chart], metrics: Sequence[str]) -> Section:
    """Its table leaves out the metrics that no method has."""
    methods = outcome.methods
    columns = {metric: [outcome.get(metric, method) for method in methods] for metric in metrics}
    shown = {name: found for name, found in columns.items() if any(one and np.isfinite(one.value) for one in found)}
    rows = [[Entry(method), *(entry(found[at]) for found in shown.values())] for at, method in enumerate(methods)]
    lead = f"Each method on the split “{outcome.split}”, with 95% intervals. The one to use is marked."
    return Section("Methods", lead, list(charts), [Table(["method", *shown], rows, outcome.applied)])


def estimates_table(header: Sequence[str], rows: Sequence[tuple[Sequence[str], Mapping[str, Estimate]]]) -> Table:
    """Each row has some names, and then figures by metric."""
    metrics = list(dict.fromkeys(metric for _, figures in rows for metric in figures))
    body = [[*map(Entry, names), *(entry(figures.get(metric)) for metric in metrics)] for names, figures in rows]
    return Table([*header, *metrics], body)
