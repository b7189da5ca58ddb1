"""`logprobs/` and `errors.parquet`: this run's view of the cache, with each key once and no row of a failed item."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from judge_ray.runs.folder import Folder
from judge_ray.runs.record import ERRORS, LOGPROBS
from judge_ray.scoring.backlog import Backlog, look_up_keys
from judge_ray.scoring.job import Job
from judge_ray.scoring.lookup import CacheLookup
from judge_ray.scoring.partitions import Partition
from judge_ray.scoring.store import Store

ERROR_ROWS = pa.schema({"id": pa.string(), "reason": pa.string()})
ERROR_PARTS = ".errors"


def publish_if_done(job: Job, store: Store, out: Folder, partition: Partition) -> Backlog:
    """Compacts the partition's cache and finds its backlog. With none, writes its part of the view."""
    store.compact(partition)
    lookup, name = look_up_keys(job, store, partition), f"part-{partition.number:05}.parquet"
    if not lookup.missing.any():
        if lookup.failed.any():
            (out / ERROR_PARTS).write_table(name, lookup.errors())
        (out / LOGPROBS).write_table(name, logprob_rows(lookup))
    return Backlog.of(partition, lookup)


def join_errors(out: Folder) -> int:
    """Makes one file of the partitions' errors, and counts them."""
    parts, failed = out / ERROR_PARTS, 0
    with out.table_writer(ERRORS, ERROR_ROWS) as writer:
        for name in parts.names():
            writer.write_table(errors := parts.read_table(name))
            failed += len(errors)
    out.remove(ERROR_PARTS)
    return failed


def logprob_rows(lookup: CacheLookup) -> pa.Table:
    optional = ["bound"] * lookup.job.served + ["reasoning"] * (lookup.job.questions[0].reasoning_tokens > 0)
    return pa.concat_tables(_by_slot(lookup, optional))


def _by_slot(lookup: CacheLookup, optional: list[str]) -> Iterator[pa.Table]:
    for index, (question, role, _) in enumerate(lookup.job.slots):
        where = lookup.wanted[:, index] & lookup.answered[:, index] & ~lookup.failed
        items, rows = lookup.items.filter(where), lookup.take(index, where)
        yield pa.table(
            {
                "id": items["id"].cast(pa.string()),
                "criterion": pa.repeat(question.criterion, len(rows)),
                "variant": pa.repeat(question.variant, len(rows)),
                "role": pa.repeat(role, len(rows)),
                "prompt": items["probe"].fill_null(question.prompt),
                "labels": pa.array([question.labels]).take(np.zeros(len(rows), int)),
                **{name: rows[name] for name in ("logprobs", *optional)},
            }
        )
