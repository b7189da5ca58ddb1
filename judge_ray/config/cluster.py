"""Settings under `cluster`: which Ray runs the actors, and what each one holds."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field


def _whole_or_fraction(amount: float) -> float:
    if amount > 1 and not amount.is_integer():
        raise ValueError("it must be a whole number, or a fraction of one")
    return amount


Amount = Annotated[float, Field(ge=0), AfterValidator(_whole_or_fraction)]


@dataclass
class ClusterConfig:
    address: str | None = None
    """A Ray cluster to join. With none, a private local Ray is started."""
    gpus_per_actor: Amount | None = None
    """A whole number, or a fraction so that actors share a GPU. By default `judge.tensor_parallel`."""
    cpus_per_actor: Amount | None = None
    """By default one beside a GPU, and otherwise an even share of a node."""
    accelerator: str | None = None
    """Ray's name for the only kind of GPU to use, such as `H100` or `L4`."""
    autoscaling: bool | None = None
    """Whether nodes may be added during the run. By default, whether KubeRay or Ray's launcher started them."""
