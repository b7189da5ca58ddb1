"""Settings under `task`: what the judge is asked."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

POINTWISE = "pointwise"
PAIRWISE = "pairwise"


@dataclass
class TaskConfig:
    kind: str = POINTWISE
    criteria: list[str] = field(default_factory=list)
    rubrics: dict[str, str] = field(default_factory=dict)
    """By criterion, what it means."""
    template: str = "range_last"
    """A built-in template's name, or a Jinja file."""
    templates: dict[str, str] = field(default_factory=dict)
    """Templates' text by name. A run fills this in, so that its saved config needs no other file."""
    system: str | None = None
    prefill: str = "Score: "
    """The start of the judge's reply, up to the label."""
    ranges: list[str] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)
    """What each score means, lowest first."""
    words: dict[str, float] = field(default_factory=dict)
    """Labels that are words, with their values, in place of ranges."""
    arrangements: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """How the labels `A` and `B` are spelt."""
    tie: str | None = None
    """A third label, for a tie."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    shots: int = 0
    """How many of `examples` the prompt shows."""
    extras: list[str] = field(default_factory=list)
    """Further prompts, which cost inference: `padded`, `injected` or another template, and for pairs also
    `instructed`, `contextual` or `domain_context`."""
    reasoning_tokens: Annotated[int, Field(ge=0)] = 0
    """Above 0, the main model reasons for up to this many tokens before its verdict."""
    min_label_mass: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """An item fails where a model puts less probability than this on all the labels together."""
