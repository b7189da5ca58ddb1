"""An audit's policy at work: which prompts new items need, and their results beside the user's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.arrays import Floats, Key
from judge_ray.config.cluster import ClusterConfig
from judge_ray.data.sources import open_memory
from judge_ray.errors import RunError
from judge_ray.methods.policy import Policy, apply_policy
from judge_ray.methods.unknown import fill_unknown
from judge_ray.runs.folder import Folder
from judge_ray.scoring.backlog import look_up
from judge_ray.scoring.input import Input
from judge_ray.scoring.items import KEYS
from judge_ray.scoring.job import Job
from judge_ray.scoring.judge import Judge
from judge_ray.scoring.lookup import CacheLookup, Mask
from judge_ray.scoring.partitions import SMALL_RUN, Partition, stored_partitions
from judge_ray.scoring.shuffle import Shuffle, scratch_folder
from judge_ray.scoring.store import ROWS, Store
from judge_ray.scoring.workers import Workers, workers

RESULTS_NAME, JUDGMENTS_NAME = "results.parquet", "judgments.parquet"
ROW, SOURCE = "judge-ray row", "source."
PARTITIONS_IN_A_PART, MARK_EVERY = 4, 64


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
        decided = self.policy.decide(self.readings(lookup, final=True))
        return decided.append_column("error", pa.array(reasons, pa.string()))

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
        data = replace(given.data, columns={**given.data.columns, "id": None})
        self._given = replace(given, data=data, need=replace(given.need, source=bool(data.explode)))
        self._job, self._policy, self._judge = job, policy, Judge(job, copies)

    def __call__(self, batch: pa.Table) -> pa.Table:
        """With `data.explode`, a row for each element of the lists."""
        explode = self._given.data.explode
        if not any(map(len, open_memory(batch).exploded(explode[:1]))):
            return batch[:0]
        items = pa.concat_tables(replace(self._given, table=batch).items())
        lookup, _ = self._judge.complete(CacheLookup(self._job, items, ROWS.empty_table()))
        return beside(_users_columns(items) if explode else batch, self._policy.results(lookup))


def _keys(job: Job) -> list[Key]:
    return [(slot.question.criterion, slot.question.variant, slot.role) for slot in job.slots]


def write_results(
    job: Job, fitted: AppliedPolicy, out: Folder, cache: Folder, logs: Folder, cluster: ClusterConfig
) -> None:
    """`results.parquet` and `judgments.parquet`, once `score` is done. Of a large run, each is a folder of parts."""
    partitions = stored_partitions(out)
    decide = partial(_decide, job, fitted, Store(cache, job.model_keys.values()))
    if len(partitions) <= SMALL_RUN:
        results, judgments = map(pa.concat_tables, zip(*map(decide, partitions), strict=True))
        out.write_table(RESULTS_NAME, results.sort_by(ROW).drop_columns(ROW))
        out.write_table(JUDGMENTS_NAME, judgments)
        return
    with workers(True, [out], logs, cluster) as pool, scratch_folder(out) as scratch:
        shuffle = Shuffle(scratch, ROW, _first_rows(partitions, pool))

        def deal(partition: Partition) -> list[str]:
            results, judgments = decide(partition)
            (out / JUDGMENTS_NAME).write_table(f"part-{partition.number:05}.parquet", judgments)
            return shuffle.deal(partition.number, [results])

        def collect(place: int) -> None:
            (out / RESULTS_NAME).write_table(
                f"part-{place:05}.parquet", shuffle.collect(names, place).drop_columns(ROW)
            )

        names = [*chain(*pool.map(deal, partitions))]
        pool.map(collect, range(len(shuffle.lows)))


def _decide(job: Job, fitted: AppliedPolicy, store: Store, partition: Partition) -> tuple[pa.Table, pa.Table]:
    """The partition's results, each with its place in the input, and its judgments."""
    items = partition.read(lambda name: name in (*KEYS, "row") or name.startswith(SOURCE))
    lookup, users = look_up(job, store, items), _users_columns(items)
    if lookup.missing.any():
        raise RunError(f"Finished work went missing from {store.folder} during the run. The same command resumes.")
    results = beside(users, items.select([] if "id" in users.column_names else ["id"]), fitted.results(lookup))
    judgments = apply_policy(fitted.policy, fitted.readings(lookup, final=True), items["id"].combine_chunks())
    return results.append_column(ROW, items["row"]), judgments


def _first_rows(partitions: Sequence[Partition], pool: Workers) -> np.ndarray:
    """Where each part of the results begins, from some rows of every partition."""

    def marks(partition: Partition) -> np.ndarray:
        return np.sort(partition.read(lambda name: name == "row")["row"].to_numpy())[::MARK_EVERY].copy()

    rows = np.sort(np.concatenate(pool.map(marks, partitions)))
    parts = -(-len(partitions) // PARTITIONS_IN_A_PART)
    return np.unique([0, *np.setdiff1d(rows[np.arange(1, parts) * len(rows) // parts], rows[:1])])


def _users_columns(items: pa.Table) -> pa.Table:
    own = [name for name in items.column_names if name.startswith(SOURCE)]
    return items.select(own).rename_columns([name.removeprefix(SOURCE) for name in own])


def beside(users: pa.Table, *ours: pa.Table) -> pa.Table:
    """The user's columns keep their names, so one of ours that clashes begins with `judge_`."""
    for table in ours:
        for name, column in zip(table.column_names, table.columns, strict=True):
            while name in users.column_names:
                name = f"judge_{name}"
            users = users.append_column(name, column)
    return users
