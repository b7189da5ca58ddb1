"""What the reduce stage asks of a task, and the settings that it passes on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import pyarrow as pa

from judge_ray.config import Config
from judge_ray.config.cluster import ClusterConfig
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import TaskConfig
from judge_ray.methods.method import Method
from judge_ray.methods.policy import Policy
from judge_ray.reduce.criterion_data import CriterionData, Variants
from judge_ray.reduce.outcome import Outcome
from judge_ray.reduce.stored import StoredSource
from judge_ray.runs.calibrators import SavedCalibrator
from judge_ray.runs.provenance import Provenance


@dataclass(frozen=True)
class ReduceSettings:
    task: TaskConfig
    method: MethodConfig
    cluster: ClusterConfig
    seed: int
    provenance: Provenance
    allow_mismatch: bool
    narrowed: bool
    """Whether the items are a selection from their file, so that the table may have ids which they lack."""

    @classmethod
    def of(cls, config: Config, provenance: Provenance) -> Self:
        narrowed = bool(config.data.filter) or config.data.limit is not None or config.data.sample is not None
        return cls(config.task, config.method, config.cluster, config.seed, provenance, config.allow_mismatch, narrowed)


class Reducer(Variants, Protocol):
    """Picklable."""

    kind: str
    methods: Sequence[type[Method[Any]]]
    default_method: str

    def reduce(self, data: CriterionData, settings: ReduceSettings) -> Outcome:
        """Fits every method on the tuning split, judges every item by each, and measures them."""

    def stored(self, items: pa.Table, task: TaskConfig) -> StoredSource:
        """The judgments that the items bring with them, in place of log-probabilities."""

    def policy(self, calibrators: Sequence[SavedCalibrator], settings: MethodConfig) -> Policy: ...
