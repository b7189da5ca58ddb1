"""An audit's policy at work: which prompts new items need, and their results beside the user's own columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.arrays import Floats, Key
from judge_ray.data.spill import sorted_by, write_tables
from judge_ray.methods.policy import Policy
from judge_ray.methods.unknown import fill_unknown
from judge_ray.runs.folder import Folder
from judge_ray.runs.tables import JUDGMENTS
from judge_ray.scoring.backlog import walk
from judge_ray.scoring.ingest import Input
from judge_ray.scoring.items import ITEMS
from judge_ray.scoring.job import Job
from judge_ray.scoring.judge import Judge
from judge_ray.scoring.lookup import CacheLookup, Mask
from judge_ray.scoring.store import ROWS, Store

ROW = "judge-ray row"


@dataclass(frozen=True)
class AppliedPolicy:
    """An audit's policy, in the scoring stage's terms."""

    policy: Policy
    labels: dict[str, list[str]]

    def wanted(self, lookup: CacheLookup) -> Mask:
        count = len(lookup.items)
        a_first = lookup.items["a_first"].to_numpy() if "a_first" in lookup.items.column_names else None
        wanted = self.policy.wanted(self.readings(lookup), count, a_first)
        return np.column_stack([wanted.get(key, np.zeros(count, bool)) for key in _keys(lookup.job)])

    def results(self, lookup: CacheLookup) -> pa.Table:
        """What goes beside the user's columns."""
        reasons = np.full(len(lookup.items), None, object)
        reasons[lookup.failed] = lookup.errors()["reason"].to_numpy()
        return self.policy.decide(self.readings(lookup, final=True)).append_column(
            "error", pa.array(reasons, pa.string())
        )

    def readings(self, lookup: CacheLookup, final: bool = False) -> dict[Key, Floats]:
        """In the end only wanted answers count, so that results don't depend on what else the cache holds."""
        usable = lookup.answered & lookup.wanted & ~lookup.failed[:, None] if final else lookup.answered
        readings = {}
        for index, (key, slot) in enumerate(zip(_keys(lookup.job), lookup.job.slots, strict=True)):
            own, fitted = list(slot.question.labels), self.labels.get(slot.question.variant, [])
            readings[key] = np.full((len(lookup.items), len(own)), np.nan)
            rows = lookup.take(index, usable[:, index])
            values = pc.list_flatten(rows["logprobs"]).to_numpy().reshape(-1, len(own))
            readings[key][usable[:, index]] = fill_unknown(values, np.isnan(values), rows["bound"].to_numpy())
            if sorted(own) == sorted(fitted):
                readings[key] = readings[key][:, [own.index(label) for label in fitted]]
        return readings


class InProcess:
    """The same judgments as `apply`, a table at a time, with no Ray and no store."""

    def __init__(self, given: Input, job: Job, policy: AppliedPolicy, copies: int) -> None:
        self._given = replace(given, data=replace(given.data, columns={**given.data.columns, "id": None}))
        self._job, self._policy, self._judge = job, policy, Judge(job, copies)

    def __call__(self, batch: pa.Table) -> pa.Table:
        if not len(batch):
            return batch
        items = pa.concat_tables(replace(self._given, table=batch).items())
        lookup, _ = self._judge.complete(CacheLookup(self._job, items, ROWS.empty_table()))
        return beside(batch, self._policy.results(lookup))


def _keys(job: Job) -> list[Key]:
    return [(slot.question.criterion, slot.question.variant, slot.role) for slot in job.slots]


def write_results(job: Job, fitted: AppliedPolicy, out: Folder, cache: Folder) -> None:
    """`results.parquet` and `judgments.parquet`, once `score` is done."""
    with out.open_table(ITEMS) as file:
        own = [name for name in file.schema_arrow.names if name.startswith("source.")]

    def results() -> Iterator[pa.Table]:
        with out.table_writer("judgments.parquet", JUDGMENTS) as judgments:
            for _, lookup in walk(job, out, Store(cache), ["row", *own]):
                for table in _judgments(fitted, lookup):
                    judgments.write_table(table)
                users = lookup.items.select(own).rename_columns([name.removeprefix("source.") for name in own])
                ids = lookup.items.select([] if "id" in users.column_names else ["id"])
                yield beside(users, ids, fitted.results(lookup)).append_column(ROW, lookup.items["row"])

    with sorted_by(ROW, results()) as (_, ordered):
        write_tables(out, "results.parquet", (table.drop_columns(ROW) for table in ordered))


def beside(users: pa.Table, *ours: pa.Table) -> pa.Table:
    """The user's columns keep their names, so one of ours that clashes begins with `judge_`."""
    for table in ours:
        for name, column in zip(table.column_names, table.columns, strict=True):
            while name in users.column_names:
                name = f"judge_{name}"
            users = users.append_column(name, column)
    return users


def _judgments(fitted: AppliedPolicy, lookup: CacheLookup) -> Iterator[pa.Table]:
    for names, values in fitted.policy.judgments(fitted.readings(lookup, final=True)).items():
        judged = ~np.isnan(values)
        constants = [pa.repeat(name, int(judged.sum())) for name in (*names, "test")]
        yield pa.table([lookup.items["id"].filter(judged), *constants, values[judged]], JUDGMENTS.names).cast(JUDGMENTS)
