"""What a task's reducer returns for one criterion, and the tables that it becomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from judge_ray.analyses.headline_metrics import Judged
from judge_ray.arrays import Floats
from judge_ray.methods.scores import unit_scores
from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import EVERY, TEST, TUNE, ItemIndex
from judge_ray.runs.tables import JUDGMENTS

_NAME = pa.string()
FIGURES = {
    **dict.fromkeys(("value", "ci_low", "ci_high"), pa.float64()),
    **dict.fromkeys(("n", "undefined"), pa.int64()),
}
METRICS = pa.schema({**dict.fromkeys(("criterion", "variant", "method", "split", "metric"), _NAME), **FIGURES})
DIFFERENCES = METRICS.insert(3, pa.field("baseline", _NAME))
JUDGMENT_ROWS = 1_000_000


class Cell(NamedTuple):
    variant: str
    method: str
    split: str
    metric: str


@dataclass(frozen=True)
class Outcome:
    criterion: str
    item_index: ItemIndex
    values: dict[tuple[str, str], Floats]
    """By (variant, method), each item's judgment. NaN is no judgment, and gets no row."""
    metrics: dict[Cell, Estimate]
    comparisons: Sequence[tuple[str, str]]
    """(method, baseline): each metric that both have gets a paired difference, so both must use the same blocks."""
    recommended_method: str
    fitted: dict[str, Any] | None
    """What goes into the calibrator file, as plain JSON values. None writes no file."""
    summary: str
    """For the terminal, at most 100 columns wide."""
    details: dict[str, Any] = field(default_factory=dict)
    """For run.json."""
    baseline: str = "raw"
    """The method that corrects nothing."""
    scales: dict[str, Floats] = field(default_factory=dict)
    """For scores, by range, each label's value."""

    @property
    def pairwise(self) -> bool:
        return self.baseline == "raw"

    @property
    def has_probabilities(self) -> bool:
        return self.fitted is not None

    @property
    def applied(self) -> str:
        """The recommended method, or the best that `apply` can use if it can't use that one."""
        return str((self.fitted or {}).get("applied", self.recommended_method))

    @property
    def split(self) -> str:
        """The split to read: `test`, unless there is none or nothing was fitted."""
        fitted = self.has_probabilities or self.applied != self.baseline
        return TEST if fitted and TEST in self.item_index.splits else EVERY

    @property
    def variants(self) -> list[str]:
        return [variant for variant, method in self.values if method == self.baseline and variant != ALL]

    def get(self, metric: str, method: str | None = None, variant: str = ALL) -> Estimate | None:
        """On the split to read, or on the other if it is only measured there. By default of the applied method."""
        cells = (Cell(variant, method or self.applied, split, metric) for split in (self.split, EVERY, TEST))
        return next((self.metrics[cell] for cell in cells if cell in self.metrics), None)

    def judged(self, method: str) -> Judged:
        parts = {variant: self.values[variant, method] for variant in self.variants if (variant, method) in self.values}
        if not self.pairwise:
            parts = dict(zip(parts, unit_scores(method, parts, self.scales), strict=True))
        return Judged(self.pairwise, self.values[ALL, method], parts, not self.has_probabilities)

    @property
    def differences(self) -> dict[tuple[Cell, str], Estimate]:
        """By cell and baseline, the method's figure minus the baseline's."""
        return {
            (cell, baseline): estimate - self.metrics[other]
            for method, baseline in self.comparisons
            for cell, estimate in self.metrics.items()
            if cell.method == method and (other := cell._replace(method=baseline)) in self.metrics
        }

    def judgment_tables(self) -> Iterator[pa.Table]:
        ids = self.item_index.ids.cast(pa.large_string())
        splits = pa.array([TEST, TUNE]).take(self.item_index.tune.astype(np.int8))
        for (variant, method), values in self.values.items():
            for start in range(0, len(ids), JUDGMENT_ROWS):
                rows = slice(start, start + JUDGMENT_ROWS)
                names = [pa.repeat(name, len(values[rows])) for name in (self.criterion, variant, method)]
                table = pa.table([ids[rows], *names, splits[rows], values[rows]], schema=JUDGMENTS)
                judged = ~np.isnan(values[rows])
                yield table if judged.all() else table.filter(judged)

    def metrics_table(self) -> pa.Table:
        return pa.Table.from_pylist([self._row(cell, figure) for cell, figure in self.metrics.items()], METRICS)

    def differences_table(self) -> pa.Table:
        rows = [self._row(cell, figure) | {"baseline": other} for (cell, other), figure in self.differences.items()]
        return pa.Table.from_pylist(rows, DIFFERENCES)

    def _row(self, cell: Cell, estimate: Estimate) -> dict[str, Any]:
        return {"criterion": self.criterion, **cell._asdict(), **figures(estimate)}


def figures(estimate: Estimate) -> dict[str, Any]:
    """An estimate as plain JSON values, with None for what is undefined."""
    numbers = [number if np.isfinite(number) else None for number in (estimate.value, *estimate.interval())]
    return dict(zip(FIGURES, [*numbers, int(estimate.n), int(estimate.undefined)], strict=True))
