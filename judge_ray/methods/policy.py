"""What `apply` needs from an audit: which prompts a new item costs, and what to make of the answers."""

from typing import Protocol

import pyarrow as pa

from judge_ray.arrays import Bools, Floats, Key, Readings
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import PAIRWISE
from judge_ray.runs.calibrators import load_calibrators
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks.pairwise.policy import PairwisePolicy
from judge_ray.tasks.pointwise.policy import PointwisePolicy


class Policy(Protocol):
    """Picklable."""

    @property
    def provenance(self) -> Provenance: ...

    @property
    def labels(self) -> dict[str, list[str]]:
        """By variant, the order that the readings' columns must have."""

    def prepare(self, items: pa.Table) -> pa.Table:
        """The items, with `a_first` if the first pass depends on their text."""

    def wanted(self, readings: Readings, n: int, a_first: Bools | None = None) -> dict[Key, Bools]:
        """Which prompts each of `n` items needs, given what is known so far. A key that is absent is all unknown.

        For pairs, `a_first` says which response the first pass shows first.
        """

    def decide(self, readings: Readings) -> pa.Table:
        """One row for each item: the columns that go beside the user's own. Unknown readings give nulls."""

    def judgments(self, readings: Readings) -> dict[tuple[str, str, str], Floats]:
        """By (criterion, variant, method), each item's value, or NaN."""


def load_policy(calibrators: Folder, config: MethodConfig) -> Policy:
    """From an audit's `calibrators/`."""
    saved = load_calibrators(calibrators)
    return PairwisePolicy(saved, config) if saved[0].kind == PAIRWISE else PointwisePolicy(saved, config)
