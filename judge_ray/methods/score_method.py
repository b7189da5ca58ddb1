"""What the pointwise methods share, and the two that fit nothing."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from judge_ray.arrays import MAIN, Floats
from judge_ray.config.method import MethodConfig
from judge_ray.methods.scores import expected, greedy

ByVariant = Mapping[str, Floats]


class Labelled(NamedTuple):
    """Items that have a human score."""

    main: ByVariant
    assistant: ByVariant
    human: Floats


class ScoreSample(NamedTuple):
    """The tuning items' label log-probabilities, as [items, labels]."""

    main: ByVariant
    scales: ByVariant
    """Each label's value."""
    has_assistant: bool = False
    labelled: Labelled | None = None
    """None if they are too few to tune on."""


class ScoreMethod:
    """The mean score under the judge's own probabilities. Subclasses correct it."""

    name: ClassVar[str] = "expected"
    roles: ClassVar[tuple[str, ...]] = (MAIN,)
    on_unit: ClassVar[bool] = False
    """Whether its scores are on 0–1, and not in the range's units."""
    ranks_as: ClassVar[str | None] = None
    """A method that puts items in the same order, and stands in for it where only the order counts."""

    @classmethod
    def configured(cls, settings: MethodConfig) -> Self:
        return cls()

    def learn(self, sample: ScoreSample) -> Self | None:
        return self

    def score(self, variant: str, scale: Floats, *logprobs: Floats) -> Floats:
        """From the label log-probabilities of each of its `roles`."""
        return expected(logprobs[0], scale)

    def save(self, content: dict[str, Any]) -> None:
        """Adds its parameters to the content of a calibrator file."""

    def load(self, content: Mapping[str, Any]) -> Self | None:
        """None if the audit that wrote the file didn't fit it."""
        return self


class Greedy(ScoreMethod):
    """The judge as it is commonly used."""

    name = "greedy"

    def score(self, variant: str, scale: Floats, *logprobs: Floats) -> Floats:
        return greedy(logprobs[0], scale)
