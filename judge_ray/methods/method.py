"""What an audit asks of every calibrator."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self, TypeVar

from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError

Sample = TypeVar("Sample", contravariant=True)


class Unavailable(InputError):
    """The judgments at hand don't allow this method. The message says what it needs."""


class Method(Protocol[Sample]):
    """`Sample` is what its task's tuning split offers. Methods for scores and for pairs each have a base class."""

    name: ClassVar[str]
    """As in the tables' `method` column and in `method.use`."""

    @classmethod
    def configured(cls, settings: MethodConfig) -> Self:
        """Unfitted. Refuses bad settings, and is cheap, so that an audit can call it before it loads a model."""

    def learn(self, sample: Sample) -> Self | None:
        """Fitted, or None if the run has no use for it. Raises `Unavailable` if the user should hear why not."""


Kind = TypeVar("Kind", bound=Method[Any])


def learn_all(
    methods: Sequence[type[Kind]], settings: MethodConfig, sample: object
) -> tuple[dict[str, Kind], dict[str, str]]:
    """By name, the methods that were fitted, and why others are unavailable."""
    fitted, unavailable = {}, {}
    for method in methods:
        try:
            if (learnt := method.configured(settings).learn(sample)) is not None:
                fitted[method.name] = learnt
        except Unavailable as reason:
            unavailable[method.name] = str(reason)
    return fitted, unavailable
