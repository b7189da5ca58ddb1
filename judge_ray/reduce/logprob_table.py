"""One prompt's rows for one criterion and variant and role, checked and laid out as a dense array."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.arrays import MAX_MASS, Floats, Ints
from judge_ray.errors import InputError
from judge_ray.methods.unknown import fill_unknown, floored


class LogprobTable:
    def __init__(self, name: str, items: int, labels: Sequence[str]) -> None:
        self.name = name
        self.labels = tuple(labels)
        self.logprobs = np.full((items, len(labels)), np.nan)
        self.seen = np.zeros(items, dtype=bool)
        self.guessed = np.zeros(items, dtype=bool)
        """Rows in which some label was unknown."""

    def add(self, rows: pa.Table, places: Ints) -> None:
        """Puts each row at its item's place. A row with no log-probabilities at all stays NaN."""
        self._mark(rows, places)
        filled = np.asarray(pc.list_value_length(rows["logprobs"]).fill_null(0)) > 0
        if not filled.all():
            rows, places = rows.filter(filled), places[filled]
        order = self._label_order(rows)
        flat = pc.list_flatten(rows["logprobs"])
        values = np.take_along_axis(flat.to_numpy().reshape(order.shape), order, axis=1)
        self._check_values(rows, values)
        if flat.null_count:
            unknown = np.take_along_axis(flat.is_null().to_numpy().reshape(order.shape), order, axis=1)
            values = fill_unknown(values, unknown, rows["bound"].to_numpy())
            self.guessed[places] = unknown.any(axis=1)
        self.logprobs[places] = floored(values)

    def _mark(self, rows: pa.Table, places: Ints) -> None:
        repeated = self.seen[places] | (np.bincount(places)[places] > 1)
        if repeated.any():
            self._refuse(rows, int(repeated.argmax()), "occurs more than once. Keep one row for each key")
        self.seen[places] = True

    def _label_order(self, rows: pa.Table) -> Ints:
        """Where each row keeps each label."""
        lengths = [np.asarray(pc.list_value_length(rows[name]).fill_null(0)) for name in ("labels", "logprobs")]
        if (differ := lengths[0] != lengths[1]).any():
            row = int(differ.argmax())
            self._refuse(rows, row, f"has {lengths[0][row]} labels but {lengths[1][row]} logprobs. Give one for each")
        wrong = lengths[0] != len(self.labels)
        if not wrong.any():
            found = pc.index_in(pc.utf8_trim_whitespace(pc.list_flatten(rows["labels"])), pa.array(self.labels))
            columns = found.fill_null(-1).to_numpy().reshape(len(rows), len(self.labels))
            order = np.argsort(columns, axis=1)
            wrong = (np.take_along_axis(columns, order, axis=1) != np.arange(len(self.labels))).any(axis=1)
        if wrong.any():
            row = int(wrong.argmax())
            given = _abridged(rows["labels"][row].as_py())
            self._refuse(rows, row, f"has the labels {given}. It needs each of {_abridged(self.labels)} once")
        return order

    def _check_values(self, rows: pa.Table, values: Floats) -> None:
        mass = np.nansum(np.exp(np.minimum(values, 1.0)), axis=1)
        if (excess := mass > MAX_MASS).any():
            row = int(excess.argmax())
            problem = "has logprobs that can't be log-probabilities: " + _abridged(values[row].round(3).tolist())
            self._refuse(rows, row, f"{problem}. Take the natural log of probabilities, or the log-softmax of logits")

    def _refuse(self, rows: pa.Table, row: int, problem: str) -> NoReturn:
        raise InputError(f"In the table, the row of id {rows['id'][row].as_py()!r} for {self.name} {problem}.")


def _abridged(values: Sequence[object]) -> str:
    shown = [repr(value) for value in values]
    return f"[{', '.join(shown if len(shown) <= 8 else [*shown[:5], '…', shown[-1]])}]"
