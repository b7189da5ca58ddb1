"""One criterion's rows of the long table as dense arrays: what a task's reducer is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.arrays import ASSISTANT, MAIN, Bools, Floats, Key, Readings
from judge_ray.config.task import TaskConfig
from judge_ray.errors import InputError
from judge_ray.prompts.probes import PROBES
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.logprob_table import LogprobTable
from judge_ray.reduce.survey import (
    KEYS,
    PIECE_ROWS,
    PIECE_VALUES,
    REQUIRED,
    TEXT,
    TableSurvey,
    column,
    distinct_ids,
    pieces,
)

FAILED = pa.schema({"id": pa.string(), "reason": pa.string()})


@dataclass(frozen=True)
class CriterionData:
    """Holds only the items that have a usable row for every variant and role, so `readings` is finite."""

    criterion: str
    item_index: ItemIndex
    labels: dict[str, tuple[str, ...]]
    """By variant, in their usual order. Scores run from the lowest; a pair's are `A`, `B` and perhaps a tie."""
    readings: Readings
    extras: dict[str, Readings] = field(default_factory=dict)
    """By prompt, the same items under `instructed` or another template. A row that is missing is NaN."""
    probes: dict[str, Readings] = field(default_factory=dict)
    """By prompt, the usable rows of `contextual` and `domain_context`."""
    guessed: int = 0
    """How many rows of `readings` had an unknown label."""
    stored: Mapping[str, str] = field(default_factory=dict)
    """With no log-probabilities: by variant, the items' column of judgments."""

    @property
    def variants(self) -> list[str]:
        return list(self.labels)

    @property
    def has_assistant(self) -> bool:
        return any(role == ASSISTANT for _, _, role in self.readings)

    @property
    def human(self) -> Floats:
        return self.item_index.human(self.criterion)

    def logprobs(self, variant: str, role: str = MAIN) -> Floats:
        return self.readings[self.criterion, variant, role]


class Variants(Protocol):
    """How a task spells its variants and their labels in a table."""

    def variant_name(self, text: str) -> str:
        """The usual spelling."""

    def in_order(self, variants: Collection[str]) -> list[str]: ...

    def labels(self, variant: str, example: Sequence[str], task: TaskConfig) -> tuple[str, ...]:
        """In their usual order. `example` has the labels of one of the variant's rows."""


@dataclass(frozen=True)
class LogprobSource:
    """A surveyed table, of which the rows of `prompt` are the audit's."""

    logprobs: ds.Dataset
    survey: TableSurvey
    prompt: str
    task: TaskConfig
    variants: Variants

    @property
    def criteria(self) -> list[str]:
        return sorted({cell[1] for cell in self.survey.cells if cell[0] == self.prompt})

    def ids(self, prompt: str) -> pa.Array:
        return distinct_ids(self.logprobs, column(self.logprobs, "prompt") == prompt)

    def load(self, criterion: str, item_index: ItemIndex) -> tuple[CriterionData, pa.Table]:
        """The criterion's data, and the items left out of it as (id, reason)."""
        grids = self._grids(self.prompt, criterion, item_index.ids)
        variants = self._audited_variants(criterion, grids)
        keep, failed = self._screen(grids, item_index.ids)
        rows = slice(None) if keep.all() else keep
        extras: dict[str, Readings] = {}
        probes: dict[str, Readings] = {}
        for prompt in sorted({cell[0] for cell in self.survey.cells if cell[1] == criterion} - {self.prompt}):
            if prompt in PROBES:
                found = self._grids(prompt, criterion, self.ids(prompt).sort())
                probes[prompt] = {key: grid.logprobs[_finite(grid)] for key, grid in found.items()}
            else:
                found = self._grids(prompt, criterion, item_index.ids)
                extras[prompt] = {key: self._usable(grid)[rows] for key, grid in found.items()}
        labels = {variant: grids[criterion, variant, MAIN].labels for variant in variants}
        readings = {key: grid.logprobs[rows] for key, grid in grids.items()}
        guessed = sum(int(grid.guessed[rows].sum()) for grid in grids.values())
        return CriterionData(criterion, item_index.filter(keep), labels, readings, extras, probes, guessed), failed

    def _grids(self, prompt: str, criterion: str, ids: pa.Array) -> dict[Key, LogprobTable]:
        where = (column(self.logprobs, "prompt") == prompt) & (column(self.logprobs, "criterion") == criterion)
        cells = [cell[2:] for cell in self.survey.cells if cell[:2] == (prompt, criterion)]
        grids: dict[Key, LogprobTable] = {}
        labels: dict[str, tuple[str, ...]] = {}
        names = ("bound", *(name for name in REQUIRED if name not in KEYS[:2]))
        # Each look-up hashes all the ids anew, so a piece has to be large beside them.
        size = max(min(PIECE_ROWS, self.survey.rows_with(PIECE_VALUES)), len(ids) // 2)
        for piece in pieces(self.logprobs, names, where, size):
            piece = piece.append_column("place", pc.index_in(piece["id"], ids.cast(TEXT)))
            for spelt, role in cells:
                chosen = pc.and_(pc.equal(piece["variant"], spelt), pc.equal(piece["role"], role))
                rows = piece.filter(pc.and_(chosen, piece["place"].is_valid()))
                if not len(rows):
                    continue
                variant = self.variants.variant_name(spelt)
                if variant not in labels:
                    example = rows["labels"].drop_null()[:1].to_pylist() or [[]]
                    labels[variant] = self.variants.labels(variant, example[0], self.task)
                if (key := (criterion, variant, role)) not in grids:
                    grids[key] = LogprobTable(", ".join(key), len(ids), labels[variant])
                grids[key].add(rows, rows["place"].to_numpy().astype(np.int64))
        return dict(sorted(grids.items()))

    def _audited_variants(self, criterion: str, grids: Mapping[Key, LogprobTable]) -> list[str]:
        in_order = self.variants.in_order
        main, assistant = ({variant for _, variant, other in grids if other == role} for role in (MAIN, ASSISTANT))
        if assistant and assistant != main:
            raise InputError(
                f"For {criterion}, the table has the variants {in_order(main)} for the main model and "
                f"{in_order(assistant)} for the assistant. Give both the same variants, or leave the assistant out."
            )
        return in_order(main)

    def _faint(self, grid: LogprobTable) -> Bools:
        return np.asarray(np.exp(grid.logprobs).sum(axis=1) < self.task.min_label_mass)

    def _usable(self, grid: LogprobTable) -> Floats:
        return np.where(self._faint(grid)[:, None], np.nan, grid.logprobs)

    def _screen(self, grids: Mapping[Key, LogprobTable], ids: pa.Array) -> tuple[Bools, pa.Table]:
        keep, failed = np.full(len(ids), bool(grids)), [FAILED.empty_table()]
        faint = f"less than task.min_label_mass={self.task.min_label_mass} of the probability is on the labels"
        for grid in grids.values():
            faults = {
                "the table has no row": ~grid.seen,
                "the log-probabilities are NaN, missing or all -inf": ~_finite(grid),
                faint: self._faint(grid),
            }
            for reason, fault in faults.items():
                failed.append(failures(ids.filter(fault & keep), f"{grid.name}: {reason}"))
                keep &= ~fault
        return keep, pa.concat_tables(failed)


def failures(ids: pa.Array, reason: str) -> pa.Table:
    return pa.table([ids, pa.repeat(reason, len(ids))], schema=FAILED)


def _finite(grid: LogprobTable) -> Bools:
    return np.asarray(~np.isnan(grid.logprobs[:, 0]))
