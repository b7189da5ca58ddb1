"""`apply`: judging new items with an audit's judge, prompt and calibrators, at the lowest cost."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.arrays import ASSISTANT, Floats, Key
from judge_ray.config import Config
from judge_ray.data import Need, read_items
from judge_ray.data.spill import sorted_by, write_tables
from judge_ray.errors import InputError
from judge_ray.methods.policy import Policy, load_policy
from judge_ray.methods.unknown import fill_unknown
from judge_ray.prompts.questions import Reads, questions, reads
from judge_ray.reduce.outcome import JUDGMENTS
from judge_ray.runs.calibrators import load_calibrators
from judge_ray.runs.mismatch import refuse_mismatch
from judge_ray.runs.run import APPLY, FINISHED, Run
from judge_ray.scoring import cluster
from judge_ray.scoring.backlog import walk
from judge_ray.scoring.items import ITEMS, keyed
from judge_ray.scoring.job import Job, make_job
from judge_ray.scoring.judge import Judge
from judge_ray.scoring.lookup import CacheLookup, Mask
from judge_ray.scoring.stage import scoring, store_of
from judge_ray.scoring.store import ROWS
from judge_ray.tasks.pairwise.policy import shows_a_first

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


def apply(config: Config, source: Any = None) -> Run:
    needed, job, fitted = prepare(config)
    need = Need(config.task.kind, (), *needed, source=True)
    items = keyed(map(_with_opening, read_items(config.data, need, config.seed, source)), needed)
    with scoring(config, items, lambda: job, APPLY) as (run, _):
        _write_results(run, job, fitted, config)
        passes = (run.record["prompts_computed"] + run.record["prompts_reused"]) / run.record["items"]
        run.note(status=FINISHED, audit=config.audit, prompts_per_item=round(passes, 4))
        run.summary += f"\nThat is {passes:.2f} prompts for each item. Each one's result is in results.parquet."
    return run


class InProcess:
    """The same judgments as `apply`, a table at a time, with no Ray and no store."""

    def __init__(self, config: Config) -> None:
        self._needed, self._job, self._fitted = prepare(config)
        self._need = Need(config.task.kind, (), *self._needed)
        self._data = replace(config.data, columns={**config.data.columns, "id": None})
        self._judge = Judge(self._job, config.actors or 1)

    def __call__(self, batch: pa.Table) -> pa.Table:
        if not len(batch):
            return batch
        items = pa.concat_tables(keyed(map(_with_opening, read_items(self._data, self._need, 0, batch)), self._needed))
        lookup, _ = self._judge.complete(CacheLookup(self._job, items, ROWS.empty_table()))
        return beside(batch, self._fitted.results(lookup))


def prepare(config: Config) -> tuple[Reads, Job, AppliedPolicy]:
    """What the audit's judge reads of an item, and the job that judges as the audit recommends."""
    audit = Run.open(config.audit or "")
    if (
        "provenance" not in audit.record
        and "status" in audit.record
        and not (config.allow_mismatch and config.judge.main)
    ):
        raise InputError(
            f"{audit.folder} records no judge or prompt. If you know them, name them and set allow_mismatch=true."
        )
    calibrators = load_calibrators(audit.folder / "calibrators")
    asked = questions(replace(config.task, extras=[]))
    job = make_job(config, asked, cluster.gpus_per_actor(config))
    for saved in calibrators:
        labels = {question.variant: list(question.labels) for question in asked}
        refuse_mismatch(saved, job.provenance, labels, config.allow_mismatch)
    policy = load_policy(audit.folder / "calibrators", config.method)
    first = policy.wanted({}, 1)
    if lacking := set(first) - set(_keys(job)):
        raise InputError(f"The audit's method needs {' / '.join(min(lacking))}, which this config leaves out.")
    if all(role != ASSISTANT for *_, role in first):
        job = replace(job, models={role: model for role, model in job.models.items() if role != ASSISTANT})
    fitted = AppliedPolicy(
        policy, {variant: labels for saved in calibrators for variant, labels in saved.labels.items()}
    )
    return _as_audited(reads(asked), audit, config), replace(job, wanted=fitted.wanted), fitted


def _as_audited(needed: Reads, audit: Run, config: Config) -> Reads:
    """A field that the audit's prompts showed, or didn't, is treated alike here: else it would be another prompt."""
    if config.allow_mismatch or "fields" not in audit.record:
        return needed
    shown = tuple(field for field in needed.optional if field in audit.record["fields"])
    return Reads(needed.required + shown, (), needed.columns)


def _with_opening(items: pa.Table) -> pa.Table:
    if "response_a" not in items.column_names:
        return items
    responses = (items[name].fill_null("").to_pylist() for name in ("response_a", "response_b"))
    return items.append_column("a_first", pa.array(shows_a_first(*responses)))


def _keys(job: Job) -> list[Key]:
    return [(slot.question.criterion, slot.question.variant, slot.role) for slot in job.slots]


def _write_results(run: Run, job: Job, fitted: AppliedPolicy, config: Config) -> None:
    with run.folder.open_table(ITEMS) as file:
        own = [name for name in file.schema_arrow.names if name.startswith("source.")]

    def results() -> Iterator[pa.Table]:
        with run.folder.table_writer("judgments.parquet", JUDGMENTS) as judgments:
            for _, lookup in walk(job, run.folder, store_of(config, run.folder), ["row", *own]):
                for table in _judgments(fitted, lookup):
                    judgments.write_table(table)
                users = lookup.items.select(own).rename_columns([name.removeprefix("source.") for name in own])
                ids = lookup.items.select([] if "id" in users.column_names else ["id"])
                yield beside(users, ids, fitted.results(lookup)).append_column(ROW, lookup.items["row"])

    with sorted_by(ROW, results()) as (_, ordered):
        write_tables(run.folder, "results.parquet", (table.drop_columns(ROW) for table in ordered))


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
