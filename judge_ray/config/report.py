"""Settings under `report`: what an audit says beyond its methods' metrics."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field


@dataclass
class ReportConfig:
    by: list[str] = field(default_factory=list)
    """Columns of the data, for each of whose values the results are also given."""
    own_systems: list[str] | None = None
    """The systems that are the judge's kin, for self-preference. By default, those named after its model's family."""
    random_labels: bool | None = None
    """Whether the labelled items were drawn at random. By default they count so, unless they look otherwise."""
    agreement: Annotated[float, Field(gt=0.5, lt=1)] = 0.9
    """The rate at which the judge must agree with people on the pairs that it keeps for itself."""
    export_limit: Annotated[int, Field(ge=0)] = 10_000
    """The most pairs in `to_label.csv`."""
    examples: Annotated[int, Field(ge=0, le=50)] = 5
    """How many items each list of disagreements shows, with their text."""
