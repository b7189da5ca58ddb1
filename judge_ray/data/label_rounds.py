"""Human labels that a run folder keeps apart from its items. They add up over rounds, one for each file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.data.later_labels import ESCALATED, Label, LabelFile, add_label, refuse_unmatched
from judge_ray.data.layout import LaterLabels
from judge_ray.digest import digest
from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import LABELS, Round
from judge_ray.runs.run_folder import RunFolder

SCHEMA = pa.schema(
    {
        **{"round": pa.int64(), "source": pa.string(), "id": pa.string(), "criterion": pa.string()},
        **{"value": pa.float64(), ESCALATED: pa.bool_(), "responses": pa.uint64()},
    }
)
"""`responses` is a hash of the text that was labelled, where the run knew it."""
OWN = "own."
"""Before a column's name in the item index: that column as the items themselves had it."""


@dataclass
class LabelRounds:
    rounds: list[Round] = field(default_factory=list)
    table: pa.Table = field(default_factory=SCHEMA.empty_table)
    lost: int = 0
    """Rounds whose table has been deleted."""
    _counts: Counter[tuple[int, str]] = field(default_factory=Counter)

    @classmethod
    def of(cls, run: RunFolder) -> "LabelRounds":
        if not run.record.label_rounds:
            return cls()
        if not run.folder.has(LABELS):
            return cls(lost=len(run.record.label_rounds))
        if not run.is_own(LABELS):
            raise InputError(f"{run.folder}/{LABELS} has been changed. Put it back, or move it away to do without it.")
        return cls(list(run.record.label_rounds), run.folder.read_table(LABELS))

    def save(self, out: Folder) -> None:
        if self.rounds:
            out.write_table(LABELS, self.table)

    def withdraw(self, numbers: Sequence[int]) -> None:
        """The labels stay in the table, and count no longer."""
        if unknown := set(numbers) - {one.number for one in self.rounds}:
            held = "; ".join(f"{one.number} is {one.source}" for one in self.rounds) or "it has none"
            raise InputError(f"data.withdraw_labels: the folder has no round {min(unknown)} of labels ({held}).")
        self.rounds = [replace(one, withdrawn=True) if one.number in numbers else one for one in self.rounds]

    def adopt(self, source: "LabelRounds") -> None:
        """The rounds of the audit that is reduced come first, with their numbers. Either folder can withdraw one."""
        rounds, table, withdrawn = (
            self.rounds,
            self.table,
            {one.digest for one in self.rounds} - {one.digest for one in self._live},
        )
        self.rounds = [replace(one, withdrawn=one.withdrawn or one.digest in withdrawn) for one in source.rounds]
        self.table = source.table
        for one in rounds:
            if all(one.digest != theirs.digest for theirs in source.rounds):
                self._append(one, table.filter(pc.field("round") == one.number))

    def for_reading(self, files: Sequence[LabelFile]) -> LaterLabels:
        """What the reader of the items must know of the rounds so far, and of `files`."""
        given = {id: label.place for file in files for (_, id), label in file.labels.items()}
        live = self.table.filter(pc.field("round").isin([one.number for one in self._live]))
        drawn = {id for file in files for (_, id), label in file.labels.items() if not label.escalated}
        drawn |= set(live.filter(~pc.field(ESCALATED))["id"].to_pylist())
        columns = {column for one in (*self.rounds, *files) for column in one.columns}  # type: ignore[attr-defined]
        return LaterLabels(frozenset(drawn), tuple(given.items()), frozenset(columns))

    def add(self, files: Sequence[LabelFile], items: Iterable[pa.Table], narrowed: bool) -> None:
        """A file that is already a round adds none. With `narrowed`, the run has only some of the data's items."""
        if not files:
            return
        ids = pa.array({id for file in files for _, id in file.labels}, pa.string())
        responses: dict[str, int | None] = {}
        for table in items:
            table = table.filter(pc.is_in(table["id"].cast(pa.string()), ids))
            responses.update(zip(table["id"].to_pylist(), response_hashes(table).to_pylist(), strict=True))
        together: dict[tuple[str, str], Label] = {}
        for file in files:
            unmatched = {id: label.place for (_, id), label in file.labels.items() if id not in responses}
            if not narrowed or not any(id in responses for _, id in file.labels):
                refuse_unmatched(unmatched)
            rows = [
                (id, name, one.value, one.escalated, one.responses or responses.get(id))
                for (name, id), one in file.labels.items()
            ]
            content = digest(sorted(row[:4] for row in rows), [one.responses for _, one in sorted(file.labels.items())])
            if self._is_new(file, content):
                for key, label in file.labels.items():
                    add_label(together, key, label)
                table = pa.table([[0] * len(rows), [file.name] * len(rows), *zip(*rows, strict=True)], schema=SCHEMA)
                self._append(Round(0, file.name, len(rows), file.columns, content), table)
        now = pa.array([responses.get(id) for id in self.table["id"].to_pylist()], pa.uint64())
        self.table = self.table.drop_columns("responses").append_column(
            "responses", pc.coalesce(self.table["responses"], now)
        )

    def joined(self, items: pa.Table) -> pa.Table:
        """The items with the rounds' labels. A later label replaces an earlier one, and one for other text is stale."""
        ids, responses = items["id"].cast(pa.string()).combine_chunks(), response_hashes(items)
        columns: dict[str, np.ndarray] = {}
        for name in (name for name in items.column_names if name.startswith("human.")):
            self._counts[0, "used"] += int(np.isfinite(_numbers(items, name)).sum())
        for number, criterion, labels, corrections in self._by_round():
            place = pc.index_in(labels["id"], ids)
            stale = pc.not_equal(labels["responses"], responses.take(place)).fill_null(False)
            usable = pc.and_not(place.is_valid(), stale)
            rows, labels = place.filter(usable).to_numpy(), labels.filter(usable)
            human, escalated = (
                columns.setdefault(name, _numbers(items, name))
                for name in (f"human.{criterion}", f"{ESCALATED}.{criterion}")
            )
            values, earlier = labels["value"].to_numpy(), np.where(np.isnan(human[rows]), escalated[rows], human[rows])
            # An item with a label of the usual kind was not picked as a close call. Mere corrections keep their kind.
            picked = (labels[ESCALATED].to_numpy() | (corrections & ~np.isnan(earlier))) & np.isnan(human[rows])
            human[rows], escalated[rows] = np.where(picked, np.nan, values), np.where(picked, values, np.nan)
            self._counts[number, "used"] += len(rows)
            self._counts[number, "stale"] += pc.sum(stale).as_py()
            self._counts[number, "replaced"] += int((~np.isnan(earlier) & (earlier != values)).sum())
            self._counts[number, "repeated"] += int((earlier == values).sum())
        for name, values in columns.items():
            items = items.append_column(OWN + name, pa.array(_numbers(items, name), from_pandas=True))
            items = items.drop_columns({name} & set(items.column_names))
            items = items.append_column(name, pa.array(values, from_pandas=True))
        return items

    def summary(self, items: Iterable[pa.Table]) -> str:
        """How many labels came from where."""
        self._counts.clear()
        for table in items:
            self.joined(table)
        lines = [f"{self._counts[0, 'used']:,} from the data"] * bool(self._counts[0, "used"])
        for one in self.rounds:
            used, stale = (self._counts[one.number, what] for what in ("used", "stale"))
            remarks = {
                "replace an earlier label": self._counts[one.number, "replaced"],
                "repeat an earlier label": self._counts[one.number, "repeated"],
                "more are not used, as their responses have changed": stale,
                "more are for items that are not in this run": one.labels - used - stale,
            }
            said = "".join(f"; {count:,} {remark}" for remark, count in remarks.items() if count)
            name = f"round {one.number} ({one.source})"
            lines.append(f"none from {name}, which is withdrawn" if one.withdrawn else f"{used:,} from {name}{said}")
        lines += [f"none from {self.lost} earlier round(s), as {LABELS} has been deleted"] * bool(self.lost)
        undo = f"\nTo take a round back: data.withdraw_labels=[{self._live[-1].number}]" if self._live else ""
        return ("\n  " if self.rounds else " ").join(["Human labels:", *lines]) + undo if lines else ""

    @property
    def _live(self) -> list[Round]:
        return [one for one in self.rounds if not one.withdrawn]

    def _is_new(self, file: LabelFile, content: str) -> bool:
        """A file that has been edited back counts anew. A withdrawn one counts anew only if it is named by itself."""
        held = [one for one in self.rounds if one.digest == content and not (one.withdrawn and file.named)]
        return not held or any(one.source == file.name for one in self._live if one.number > held[-1].number)

    def _by_round(self) -> Iterator[tuple[int, str, pa.Table, bool]]:
        """Each criterion's labels, and whether earlier rounds have labelled all of their items."""
        seen: dict[str, list[pa.Array]] = {}
        for one in self._live:
            whole = self.table.filter(pc.field("round") == one.number)
            for criterion in pc.unique(whole["criterion"]).to_pylist():
                labels, earlier = whole.filter(pc.field("criterion") == criterion), seen.setdefault(criterion, [])
                known = pc.is_in(labels["id"], pa.chunked_array(earlier, pa.string()))
                yield one.number, criterion, labels, pc.all(known).as_py()
                earlier += labels["id"].chunks

    def _append(self, one: Round, labels: pa.Table) -> None:
        number = len(self.rounds) + 1
        self.rounds.append(replace(one, number=number))
        self.table = pa.concat_tables([self.table, labels.set_column(0, "round", pa.repeat(number, len(labels)))])


def without_rounds(index: pa.Table) -> pa.Table:
    """Undoes `joined`."""
    for kept in (name for name in index.column_names if name.startswith(OWN)):
        index = index.drop_columns(kept.removeprefix(OWN)).rename_columns({kept: kept.removeprefix(OWN)})
    return index


def response_hashes(items: pa.Table) -> pa.Array:
    """One hash of an item's responses, in their order."""
    hashes = [items[name].to_numpy() for name in sorted(items.column_names) if name.startswith("hash.response")]
    mixed = sum(values * np.uint64(2 * place + 1) for place, values in enumerate(hashes))
    return pa.array(mixed, pa.uint64()) if hashes else pa.nulls(len(items), pa.uint64())


def _numbers(items: pa.Table, name: str) -> np.ndarray:
    return np.array(items[name].to_numpy(), float) if name in items.column_names else np.full(len(items), np.nan)
