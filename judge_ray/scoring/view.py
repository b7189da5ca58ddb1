"""`logprobs/`: this run's view of the cache, with each key once and no row of a failed item."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from judge_ray.scoring.lookup import CacheLookup

ERRORS = pa.schema({"id": pa.string(), "reason": pa.string()})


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
