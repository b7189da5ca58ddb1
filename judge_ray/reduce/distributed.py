"""A table too large for one machine: a sample is reduced as usual, and Ray Data gives every item its judgment."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.config import Config
from judge_ray.data.selection import draw, keep
from judge_ray.digest import digest
from judge_ray.errors import RunError
from judge_ray.methods.policy import Policy, load_policy
from judge_ray.reduce.criterion_data import FAILED, PROBES, LogprobSource
from judge_ray.reduce.item_index import TEST, TUNE, ItemIndex
from judge_ray.reduce.stage import Reduction, audited_prompt, reduce_table
from judge_ray.reduce.survey import KEYS, REQUIRED, TEXT, column, pieces, survey
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import ALL_JUDGMENTS
from judge_ray.runs.tables import JUDGMENTS
from judge_ray.scoring import cluster
from judge_ray.scoring.log_capture import logged

SHARD_ROWS = 2_000_000
COLUMNS = (*REQUIRED, "prompt", "bound")
Items = Callable[[], Iterable[pa.Table]]


class Reduced(NamedTuple):
    reduction: Reduction
    items: pa.Table | None
    """Those that the figures are for."""
    total: int | None = None
    """Where those are a sample, the number of items in the table."""


def reduce_any_size(
    logprobs: ds.Dataset, items: Items | None, config: Config, provenance: Provenance, folder: Folder
) -> Reduced:
    (folder / ALL_JUDGMENTS).clear()
    if (rows := logprobs.count_rows()) <= config.method.max_rows:
        table = pa.concat_tables(items()) if items else None
        return Reduced(reduce_table(logprobs, table, config, provenance, folder), table)
    found = survey(logprobs)
    whole = _Whole(LogprobSource(logprobs, found, audited_prompt(found, config, provenance), config.task), rows, config)
    with whole.sample(items) as (sample, table):
        reduction = reduce_table(sample, table if items else None, config, provenance, folder)
    # Only another tool's table has no judge on record, and only there can an item's rows lie in several files.
    total, failed = whole.judge_all(reduction, folder, whole_files=bool(provenance.judge))
    note = (
        f"The table has more than method.max_rows={config.method.max_rows:,} rows, so these figures and "
        f"judgments.parquet are for a sample of {len(table):,} of its {total:,} items. {ALL_JUDGMENTS}/ has every "
        f"item's judgment by the method that `apply` uses, except for {len(failed):,} in errors.parquet."
    )
    return Reduced(replace(reduction, failed=failed, notes=[*reduction.notes, note]), table, total)


@dataclass(frozen=True)
class _Whole:
    source: LogprobSource
    rows: int
    config: Config

    @contextmanager
    def sample(self, items: Items | None) -> Iterator[tuple[ds.Dataset, pa.Table]]:
        """About `method.max_rows` rows, of whole groups and the labelled items. Also gives those items."""
        items = items or self._ids
        per_item = sum(prompt not in PROBES for prompt, *_ in self.source.survey.cells)
        drawn = draw(items(), max(1, self.config.method.max_rows // per_item), self.config.seed)
        chosen = pa.concat_tables(keep(items(), drawn))
        ids = chosen["id"].cast(TEXT).combine_chunks()
        with tempfile.TemporaryDirectory(prefix="judge-ray-") as scratch:
            # Each look-up hashes all the ids anew, so a piece has to be large beside them.
            for number, piece in enumerate(pieces(self.source.logprobs, COLUMNS, rows=max(SHARD_ROWS, len(ids) // 2))):
                wanted = pc.or_(pc.is_in(piece["id"], ids), pc.is_in(piece["prompt"], pa.array(PROBES, TEXT)))
                Folder.at(scratch).write_table(f"{number:06}.parquet", piece.filter(wanted))
            yield Folder.at(scratch).dataset(), chosen

    def judge_all(self, sampled: Reduction, folder: Folder, whole_files: bool) -> tuple[int, pa.Table]:
        """Returns the number of items, and those left out. With `whole_files`, no item's rows span two files."""
        tuned = {name: one.item_index.ids.filter(one.item_index.tune) for name, one in sampled.outcomes.items()}
        with logged(folder / "logs") as (_, log):
            cluster.connect(self.config.cluster)
            import ray.data

            policy = load_policy(folder / "calibrators", self.config.method)
            shard = _Shard(self.source.prompt, self.config, policy, ray.put(tuned), folder / ALL_JUDGMENTS)
            try:
                with cluster.shared([folder]):
                    results = self._mapped(shard, whole_files)
                    counts = pa.concat_tables(results.iter_batches(batch_size=None, batch_format="pyarrow"))
            except ray.exceptions.RayError as error:
                raise RunError(f"Judging the whole table failed: {error}\nThe log is {log}.") from error
        failed = pa.Table.from_struct_array(pc.list_flatten(counts["failed"])).cast(FAILED)
        first = np.unique(failed["id"].to_numpy(), return_index=True)[1]  # An item may fail on several criteria.
        return pc.sum(counts["items"]).as_py(), failed.take(first)

    def _mapped(self, shard: "_Shard", whole_files: bool) -> Any:
        import ray.data
        from ray.data.context import ShuffleStrategy

        files, filesystem = self.source.logprobs.files, self.source.logprobs.filesystem
        shards = -(-self.rows // min(SHARD_ROWS, self.config.method.max_rows))
        if whole_files:
            batches = np.array_split(files, min(len(files), shards))
            tasks = ray.data.from_items(
                [{"files": batch.tolist()} for batch in batches], override_num_blocks=len(batches)
            )
            return tasks.map_batches(
                lambda task: shard(ds.dataset(task["files"][0].as_py(), filesystem=filesystem)),
                batch_size=None,
                batch_format="pyarrow",
            )

        def dealt(rows: pa.Table) -> pa.Table:
            hashes = pd.util.hash_array(rows["id"].cast(TEXT).to_numpy(zero_copy_only=False))
            return rows.append_column("shard", pa.array(hashes % shards, pa.int64()))

        present = [name for name in COLUMNS if name in self.source.logprobs.schema.names]
        rows = ray.data.read_parquet(files, filesystem=filesystem).select_columns(present)
        rows.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED  # Needs no actors, so fits any Ray.
        grouped = rows.map_batches(dealt, batch_size=None, batch_format="pyarrow").groupby("shard")
        return grouped.map_groups(lambda group: shard(ds.dataset(group)), batch_format="pyarrow")

    def _ids(self) -> Iterator[pa.Table]:
        logprobs = self.source.logprobs
        cell = next(cell for cell in self.source.survey.cells if cell[0] == self.source.prompt)
        tests = [column(logprobs, key) == value for key, value in zip(KEYS, cell, strict=True)]
        for piece in pieces(logprobs, ("id",), reduce(and_, tests)):
            ids = piece["id"].cast(pa.string())
            yield pa.table({"id": ids, "group": ids})


@dataclass(frozen=True)
class _Shard:
    """Judges some items, given all of their rows."""

    prompt: str
    config: Config
    policy: Policy
    tuned: Any
    """A reference to each criterion's tuning ids."""
    folder: Folder

    def __call__(self, logprobs: ds.Dataset) -> pa.Table:
        import ray

        source = LogprobSource(logprobs, survey(logprobs), self.prompt, self.config.task)
        ids = source.ids(self.prompt).sort()
        item_index = ItemIndex(pa.table({"id": ids}), np.arange(len(ids)), np.zeros(len(ids), bool))
        tables, failed = [JUDGMENTS.empty_table()], [FAILED.empty_table()]
        for criterion, tuned in ray.get(self.tuned).items():
            data, left_out = source.load(criterion, item_index)
            failed.append(left_out)
            own = data.item_index.ids
            split = pc.if_else(pc.is_in(own, tuned.cast(own.type)), TUNE, TEST)
            for names, values in self.policy.judgments(data.readings).items():
                if names[0] == criterion:
                    columns = [own, *(pa.repeat(name, len(own)) for name in names), split, values]
                    tables.append(pa.table(columns, JUDGMENTS.names).cast(JUDGMENTS).filter(~np.isnan(values)))
        # Named by content, so that a task which Ray runs again replaces its own file.
        self.folder.write_table(f"part-{digest(ids[:1].to_pylist())}.parquet", pa.concat_tables(tables))
        left_out = pa.concat_tables(failed).to_struct_array().combine_chunks()
        return pa.table({"items": [len(ids)], "failed": pa.ListArray.from_arrays([0, len(left_out)], left_out)})
