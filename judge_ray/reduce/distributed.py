"""A table too large for one machine: a sample is reduced as usual, and Ray Data gives every item its judgment."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.config.method import MethodConfig
from judge_ray.data.selection import draw, keep
from judge_ray.digest import digest
from judge_ray.errors import RunError
from judge_ray.methods.policy import Policy, apply_policy
from judge_ray.prompts.probes import PROBES
from judge_ray.reduce.criterion_data import FAILED, LogprobSource
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Outcome
from judge_ray.reduce.reducer import ReduceSettings
from judge_ray.reduce.survey import KEYS, REQUIRED, TEXT, TableSurvey, column, pieces, survey
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import ALL_JUDGMENTS
from judge_ray.runs.tables import JUDGMENTS
from judge_ray.scoring import cluster
from judge_ray.scoring.log_capture import logged

MAX_VALUES = 100_000_000
"""Memory follows the log-probabilities of one criterion, and a row on 0-100 has twenty times those of one on 1-5."""
SHARD_ROWS, SHARD_VALUES = 2_000_000, 10_000_000
COLUMNS = (*REQUIRED, "prompt", "bound")
Items = Callable[[], Iterable[pa.Table]]


def fits_one_machine(table: TableSurvey, settings: MethodConfig) -> bool:
    return table.rows <= row_limit(table, settings)[0]


def row_limit(table: TableSurvey, settings: MethodConfig) -> tuple[int, str]:
    """The most rows of such a table that one machine reduces, and the limit that says so."""
    return min(
        (settings.max_rows, f"method.max_rows={settings.max_rows:,} rows"),
        (table.rows_with(MAX_VALUES * len(table.criteria)), f"{MAX_VALUES:,} log-probabilities for a criterion"),
    )


@dataclass(frozen=True)
class LargeTable:
    source: LogprobSource
    limit: int
    """The most rows that one machine reduces."""
    settings: ReduceSettings

    @property
    def shard_rows(self) -> int:
        return min(SHARD_ROWS, self.source.survey.rows_with(SHARD_VALUES))

    @contextmanager
    def sample(self, items: Items | None) -> Iterator[tuple[ds.Dataset, pa.Table]]:
        """About `limit` rows, of whole groups and the labelled items. Also gives those items."""
        items = self._in_the_table(items) if items else self._ids
        per_item = sum(prompt not in PROBES for prompt, *_ in self.source.survey.cells)
        drawn = draw(items(), max(1, self.limit // per_item), self.settings.seed)
        chosen = pa.concat_tables(keep(items(), drawn))
        ids = chosen["id"].cast(TEXT).combine_chunks()
        with tempfile.TemporaryDirectory(prefix="judge-ray-") as scratch:
            # Each look-up hashes all the ids anew, so a piece has to be large beside them.
            rows = max(self.shard_rows, len(ids) // 2)
            for number, piece in enumerate(pieces(self.source.logprobs, COLUMNS, rows=rows)):
                wanted = pc.or_(pc.is_in(piece["id"], ids), pc.is_in(piece["prompt"], pa.array(PROBES, TEXT)))
                Folder.at(scratch).write_table(f"{number:06}.parquet", piece.filter(wanted))
            yield Folder.at(scratch).dataset(), chosen

    def judge_all(
        self, policy: Policy, sampled: Mapping[str, Outcome], out: Folder, logs: Folder
    ) -> tuple[int, pa.Table]:
        """Returns the number of items, and those left out."""
        tuned = {name: one.item_index.ids.filter(one.item_index.tune) for name, one in sampled.items()}
        with logged(logs) as (_, log):
            cluster.connect(self.settings.cluster)
            import ray.data

            source = partial(
                LogprobSource, prompt=self.source.prompt, task=self.source.task, variants=self.source.variants
            )
            shard = _Shard(source, policy, ray.put(tuned), out / ALL_JUDGMENTS)
            try:
                with cluster.shared([out]):
                    counts = pa.concat_tables(self._mapped(shard).iter_batches(batch_size=None, batch_format="pyarrow"))
            except ray.exceptions.RayError as error:
                raise RunError(f"Judging the whole table failed: {error}\nThe log is {log}.") from error
        failed = pa.Table.from_struct_array(pc.list_flatten(counts["failed"])).cast(FAILED)
        first = np.unique(failed["id"].to_numpy(), return_index=True)[1]  # An item may fail on several criteria.
        return pc.sum(counts["items"]).as_py(), failed.take(first)

    def _mapped(self, shard: "_Shard") -> Any:
        import ray.data
        from ray.data.context import ShuffleStrategy

        files, filesystem = self.source.logprobs.files, self.source.logprobs.filesystem
        shards = -(-self.source.survey.rows // min(self.shard_rows, self.limit))
        # Only another tool's table has no judge on record, and only there can an item's rows lie in several files.
        if self.settings.provenance.judge:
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
            hashes = _hashed(rows["id"])
            return rows.append_column("shard", pa.array(hashes % shards, pa.int64()))

        present = [name for name in COLUMNS if name in self.source.logprobs.schema.names]
        rows = ray.data.read_parquet(files, filesystem=filesystem).select_columns(present)
        rows.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED  # Needs no actors, so fits any Ray.
        grouped = rows.map_batches(dealt, batch_size=None, batch_format="pyarrow").groupby("shard")
        return grouped.map_groups(lambda group: shard(ds.dataset(group)), batch_format="pyarrow")

    def _in_the_table(self, items: Items) -> Items:
        """The data may have items that failed, or that were never judged. Held as eight bytes an id."""
        held = np.empty(0, np.uint64)
        for piece in pieces(self.source.logprobs, ("id",), rows=SHARD_ROWS):
            held = np.union1d(held, _hashed(pc.unique(piece["id"])))

        def kept(table: pa.Table) -> pa.Table:
            hashes = _hashed(table["id"])
            return table.filter(held[np.minimum(held.searchsorted(hashes), len(held) - 1)] == hashes)

        # With no id in common, the reducer says so.
        return (lambda: filter(len, map(kept, items()))) if any(map(len, map(kept, items()))) else items

    def _ids(self) -> Iterator[pa.Table]:
        logprobs = self.source.logprobs
        cell = next(cell for cell in self.source.survey.cells if cell[0] == self.source.prompt)
        tests = [column(logprobs, key) == value for key, value in zip(KEYS, cell, strict=True)]
        for piece in pieces(logprobs, ("id",), reduce(and_, tests)):
            ids = piece["id"].cast(pa.string())
            yield pa.table({"id": ids, "group": ids})


def _hashed(ids: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pd.util.hash_array(ids.cast(TEXT).to_numpy(zero_copy_only=False)))


@dataclass(frozen=True)
class _Shard:
    """Judges some items, given all of their rows."""

    source: Callable[[ds.Dataset, TableSurvey], LogprobSource]
    policy: Policy
    tuned: Any
    """A reference to each criterion's tuning ids."""
    folder: Folder

    def __call__(self, logprobs: ds.Dataset) -> pa.Table:
        import ray

        if not logprobs.count_rows():  # Every item of a partition may have failed.
            return pa.table({"items": [0], "failed": pa.array([[]], pa.list_(pa.struct(FAILED)))})
        source = self.source(logprobs, survey(logprobs))
        ids = source.ids(source.prompt).sort()
        item_index = ItemIndex(pa.table({"id": ids}), np.arange(len(ids)), np.zeros(len(ids), bool))
        tables, failed = [JUDGMENTS.empty_table()], [FAILED.empty_table()]
        for criterion, tuned in ray.get(self.tuned).items():
            data, left_out = source.load(criterion, item_index)
            failed.append(left_out)
            own = data.item_index.ids
            tune = np.asarray(pc.is_in(own, tuned.cast(own.type)), dtype=bool)
            tables.append(apply_policy(self.policy, data.readings, own, tune))
        # Named by content, so that a task which Ray runs again replaces its own file.
        self.folder.write_table(f"part-{digest(ids[:1].to_pylist())}.parquet", pa.concat_tables(tables))
        left_out = pa.concat_tables(failed).to_struct_array().combine_chunks()
        return pa.table({"items": [len(ids)], "failed": pa.ListArray.from_arrays([0, len(left_out)], left_out)})
