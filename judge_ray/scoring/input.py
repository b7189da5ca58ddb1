"""The user's rows, and what a run takes from them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from judge_ray.config.data import DataConfig
from judge_ray.data import Need, read_items
from judge_ray.data.batch import Batch
from judge_ray.data.fragments import Span
from judge_ray.data.sources import IN_MEMORY, Source, read_tables
from judge_ray.prompts.questions import Reads
from judge_ray.scoring.items import keyed
from judge_ray.scoring.ray_internals import with_own_settings


@dataclass(frozen=True)
class Input:
    data: DataConfig
    need: Need
    reads: Reads
    seed: int = 0
    table: Any = None
    """A table in memory or what `open_dataset` gives, in place of `data.path`."""
    probes: Sequence[str] = ()
    prepare: Callable[[pa.Table], pa.Table] | None = None
    """Adds the columns on which a policy bases its first pass."""

    def items(self) -> Iterator[pa.Table]:
        """With their keys, in the input's order, read in this process."""
        tables = read_items(self.data, self.need, self.seed, self.table)
        return keyed(self.prepared(tables), self.reads, self.probes, self.seed)

    def prepared(self, tables: Iterable[pa.Table]) -> Iterable[pa.Table]:
        return map(self.prepare, tables) if self.prepare else tables


def open_dataset(dataset: Any) -> Source:
    """Computes a Ray data set once, as it must give the same rows to each pass. Its blocks stay in the cluster."""
    import ray

    ordered = with_own_settings(dataset)
    ordered.context.execution_options.preserve_order = True
    blocks = ordered.to_arrow_refs()
    measure = ray.remote(lambda block: (len(block), block.nbytes))
    sizes = ray.get([measure.remote(block) for block in blocks])
    before = accumulate((rows for rows, _ in sizes), initial=0)
    reads = (partial(_read_block, block) for block in blocks)
    return Source(IN_MEMORY, list(map(Span, reads, (size for _, size in sizes), before)))


def _read_block(block: Any) -> Iterator[Batch]:
    import ray

    return (replace(batch, uniform=False) for batch in read_tables([ray.get(block)], IN_MEMORY))
