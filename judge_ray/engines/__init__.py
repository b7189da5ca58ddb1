"""Engines know tokens only, and none imports Ray or Hydra.

A local engine is a module with `load(model, pair) -> Engine`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from judge_ray.arrays import Floats

Tokens = NDArray[np.int32]


class Query(NamedTuple):
    tokens: Tokens
    targets: tuple[int, ...]
    """The ids whose log-probabilities are wanted, as the token that follows."""


@dataclass(frozen=True)
class Model:
    """A model, and how to run it."""

    name: str
    revision: str | None = None
    dtype: str = "float32"
    gpus: float = 0
    """The share of GPUs that this model and its partner have between them."""
    tensor_parallel: int = 1
    context: int | None = None
    batch_tokens: int | None = None
    args: Mapping[str, Any] = field(default_factory=dict)
    copies: int = 1
    """How many actors use it at once, and so divide an endpoint's limits."""


class EngineDied(Exception):
    """The engine can't answer again in this process."""


class Unanswered(Exception):
    """One query failed. `passing` says whether it might succeed in a later run."""

    def __init__(self, reason: str, passing: bool) -> None:
        super().__init__(reason)
        self.passing = passing


class Engine(Protocol):
    """May be called from several threads. Raises MemoryError where a smaller call might succeed."""

    context: int
    """The most tokens in one query."""
    tokens_computed: int

    def logprobs(self, queries: Sequence[Query]) -> Sequence[Floats | Unanswered]:
        """For each query, its targets' log-probabilities, normalised over the whole vocabulary."""

    def generate(self, prompts: Sequence[Tokens], limit: int) -> Sequence[list[int] | Unanswered]:
        """Each prompt's greedy continuation, up to the end of the turn or `limit` tokens."""
