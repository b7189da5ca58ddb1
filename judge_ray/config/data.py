"""Settings under `data`: where the items are and how the file spells them."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field


@dataclass
class DataConfig:
    path: str | None = None
    """A file, folder, glob or object-store URI, or `hf://datasets/OWNER/NAME`."""
    format: str | None = None
    """`parquet`, `json`, `jsonl`, `csv` or `tsv`, where the file's name doesn't say."""
    encoding: str = "utf-8"
    decimal_comma: bool = False
    """Whether `3,125` is a little over three. It always is in a CSV with semicolons."""
    hub_config: str | None = None
    hub_split: str | None = None
    hub_revision: str | None = None
    explode: list[str] = field(default_factory=list)
    """Columns of equally long lists, whose elements each make one item."""
    columns: dict[str, Any] = field(default_factory=dict)
    """By field, its column. Null ignores a column that is named as the field."""
    human: dict[str, Any] = field(default_factory=dict)
    """By criterion, the column of human labels."""
    human_path: str | None = None
    """Files of human labels, which the run folder adds to those that it has, joined on `id`."""
    human_encoding: str | None = None
    """That file's encoding, if it is not `encoding`."""
    withdraw_labels: list[int] = field(default_factory=list)
    """Rounds of later labels that are taken back."""
    labels: dict[str, Any] = field(default_factory=dict)
    """Pairwise: how `a`, `b` and `tie` are spelt. Pointwise: by word, its score."""
    scores: dict[str, Any] = field(default_factory=dict)
    """By `CRITERION` or `CRITERION_RANGE`, a column of scores that a judge has already given."""
    filter: dict[str, Any] = field(default_factory=dict)
    """By column, the value or values to keep."""
    limit: int | None = None
    sample: int | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    """The sample's seed, if it is not the run's."""
