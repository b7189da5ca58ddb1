"""Settings under `method`: everything that `reduce` does without a model."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from judge_ray.config.pairwise import PairwiseSettings


@dataclass
class MethodConfig:
    lam: Annotated[float, Field(ge=0)] | None = None
    """The weight λ of the assistant in the contrast. Tuned on human scores unless given."""
    temperature: Annotated[float, Field(gt=0)] | None = None
    """The assistant's temperature t. Tuned on human scores unless given."""
    contrast_tolerance: Annotated[float, Field(ge=0)] = 2.0
    """Tuning gives up this many standard errors of Spearman at most, for less drift. The paper gives up none."""
    tune_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of groups that tune, where the data has no `split`. By default it falls from 0.5 to 0.1 with size."""
    fit_items: Annotated[int, Field(ge=10)] = 100_000
    """Calibrators are fitted on about this many of the tuning items at most."""
    max_rows: Annotated[int, Field(ge=100)] = 100_000_000
    """Past this many rows of log-probabilities, a sample is reduced, and Ray Data judges the rest."""
    use: str | None = None
    """For `apply`: a method in place of the recommended one."""
    range: str | None = None
    """For `apply`: a range in place of the one that the audit chose, or `all` for the mean over ranges."""
    pairwise: PairwiseSettings = field(default_factory=PairwiseSettings)
