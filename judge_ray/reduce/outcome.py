"""What a task's reducer returns for one criterion, and the tables that it becomes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from judge_ray.arrays import Floats, Ints
from judge_ray.methods.pointwise import unit_scores
from judge_ray.methods.policy import TEST, judgment_rows
from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import EVERY, ItemIndex
from judge_ray.runs.folder import Folder
from judge_ray.runs.tables import JUDGMENTS

_NAME = pa.string()
FIGURES = {
    **dict.fromkeys(("value", "ci_low", "ci_high"), pa.float64()),
    **dict.fromkeys(("n", "undefined"), pa.int64()),
}
METRICS = pa.schema({**dict.fromkeys(("criterion", "variant", "method", "split", "metric"), _NAME), **FIGURES})
DIFFERENCES = METRICS.insert(3, pa.field("baseline", _NAME))


class Cell(NamedTuple):
    variant: str
    method: str
    split: str
    metric: str


class Judgments(NamedTuple):
    """One method's judgments of some items."""

    overall: Floats
    by_variant: Mapping[str, Floats]
    """On 0–1."""
    has_probabilities: bool

    def take(self, rows: Ints) -> "Judgments":
        parts = {name: values[rows] for name, values in self.by_variant.items()}
        return self._replace(overall=self.overall[rows], by_variant=parts)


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
    baseline: str
    """The method that corrects nothing."""
    details: dict[str, Any] = field(default_factory=dict)
    """For run.json."""
    scales: Mapping[str, Floats] = field(default_factory=dict)
    """By variant whose labels have values, those values."""
    gain: Estimate | None = None
    """By how much the recommended method beat the default on the tuning split, where that is to be shown."""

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

    @property
    def human(self) -> Floats:
        return self.item_index.human(self.criterion)

    @property
    def methods(self) -> list[str]:
        """Those that were measured."""
        return list(dict.fromkeys(cell.method for cell in self.metrics))

    def get(self, metric: str, method: str | None = None, variant: str = ALL) -> Estimate | None:
        """On the split to read, or on the other if it is only measured there. By default of the applied method."""
        cells = (Cell(variant, method or self.applied, split, metric) for split in (self.split, EVERY, TEST))
        return next((self.metrics[cell] for cell in cells if cell in self.metrics), None)

    def on_all(self, metric: str, variant: str = ALL) -> Estimate | None:
        """Of the uncorrected judge. That was fitted on nothing, so every item counts."""
        return self.metrics.get(Cell(variant, self.baseline, EVERY, metric))

    def judgments(self, method: str) -> Judgments:
        parts = {variant: self.values[variant, method] for variant in self.variants if (variant, method) in self.values}
        return Judgments(self.values[ALL, method], unit_scores(method, parts, self.scales), self.has_probabilities)

    @property
    def differences(self) -> dict[tuple[Cell, str], Estimate]:
        """By cell and baseline, the method's figure minus the baseline's."""
        return {
            (cell, baseline): estimate - self.metrics[other]
            for method, baseline in self.comparisons
            for cell, estimate in self.metrics.items()
            if cell.method == method and (other := cell._replace(method=baseline)) in self.metrics
        }

    def metrics_table(self) -> pa.Table:
        return pa.Table.from_pylist([self._row(cell, figure) for cell, figure in self.metrics.items()], METRICS)

    def differences_table(self) -> pa.Table:
        rows = [self._row(cell, figure) | {"baseline": other} for (cell, other), figure in self.differences.items()]
        return pa.Table.from_pylist(rows, DIFFERENCES)

    def _row(self, cell: Cell, estimate: Estimate) -> dict[str, Any]:
        return {"criterion": self.criterion, **cell._asdict(), **figures(estimate)}


def write_judgments(out: Folder, outcomes: Iterable[Outcome]) -> None:
    with out.table_writer("judgments.parquet", JUDGMENTS) as writer:
        for outcome in outcomes:
            values = {(outcome.criterion, *key): values for key, values in outcome.values.items()}
            for table in judgment_rows(values, outcome.item_index.ids.cast(pa.large_string()), outcome.item_index.tune):
                writer.write_table(table)


def write_parts(out: Folder, name: str, parts: Sequence[pa.Table]) -> None:
    """One table from each criterion's part. With no part there is no file."""
    if parts:
        out.write_table(f"{name}.parquet", pa.concat_tables(parts))


def figures(estimate: Estimate) -> dict[str, Any]:
    """An estimate as plain JSON values, with None for what is undefined."""
    numbers = [number if np.isfinite(number) else None for number in (estimate.value, *estimate.interval())]
    return dict(zip(FIGURES, [*numbers, int(estimate.n), int(estimate.undefined)], strict=True))
