"""Settings under `method.pairwise`."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field


@dataclass
class PairwiseSettings:
    form: str = "adaptive"
    """The shape of `per_format`'s curves: `adaptive`, `offset` or `quantile`."""
    noa_lam: float | None = None
    """The weight λ of the last term of NOA's loss. Chosen on held-out pairs unless given."""
    noa_steps: int | None = None
    """Steps of descent. Chosen on held-out pairs unless given."""
    noa_terms: list[str] = field(default_factory=lambda: ["token", "position", "spread"])
    """The terms of NOA's loss that are on."""
    contrast: bool = False
    """Calibrate the contrast with the assistant, weighted by `method.lam / method.temperature`, not the main model."""
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.025
    """The share of pairs on which `apply` may be expected to differ from judging both orders. 0 always judges both."""
    reuse: str | None = None
    """An earlier audit's run folder, whose calibrators are used in place of fitting."""
