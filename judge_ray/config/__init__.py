"""The typed config. Hydra fills it once, in `compose`; nothing looser travels inward."""

from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from judge_ray.config.cluster import ClusterConfig
from judge_ray.config.data import DataConfig
from judge_ray.config.method import MethodConfig
from judge_ray.config.report import ReportConfig
from judge_ray.config.task import TaskConfig
from judge_ray.errors import InputError


@dataclass
class JudgeConfig:
    main: str | None = None
    assistant: str | None = None
    main_revision: str | None = None
    assistant_revision: str | None = None
    tensor_parallel: Annotated[int, Field(ge=1)] = 1
    """GPUs over which each model is split."""
    chat_kwargs: dict[str, Any] = field(default_factory=dict)
    """Variables for the models' chat templates."""


@dataclass
class EngineConfig:
    module: str = "judge_ray.engines.embedded"
    """The module whose `load` makes the engine."""
    dtype: Annotated[str, Field(pattern="^(auto|float32|bfloat16|float16)$")] = "auto"
    """`auto` is bfloat16 on a GPU and float32 on a CPU."""
    needs_gpu: bool = False
    served: bool = False
    """Whether the models run behind an endpoint, and not in the actors."""
    context: Annotated[int, Field(ge=16)] | None = None
    """The longest prompt in tokens, where that is less than the model allows."""
    batch_tokens: Annotated[int, Field(ge=16)] | None = None
    """Tokens in one forward pass."""
    args: dict[str, Any] = field(default_factory=dict)
    """The engine's own arguments, for both models."""
    main_args: dict[str, Any] = field(default_factory=dict)
    assistant_args: dict[str, Any] = field(default_factory=dict)


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True))
@dataclass
class Config:
    task: TaskConfig = field(default_factory=TaskConfig)
    data: DataConfig = field(default_factory=DataConfig)
    judge: JudgeConfig = field(default_factory=JudgeConfig)
    engine: EngineConfig = field(default_factory=EngineConfig)
    method: MethodConfig = field(default_factory=MethodConfig)
    report: ReportConfig = field(default_factory=ReportConfig)
    gate: dict[str, Any] = field(default_factory=dict)
    """By metric, its limits, as in `gate.accuracy.min=0.8`. A run that breaks one exits 3."""
    cluster: ClusterConfig = field(default_factory=ClusterConfig)
    actors: Annotated[int, Field(ge=1)] | None = None
    output: str | None = None
    cache: str | None = None
    """Where finished work is kept, if not in the run folder's own `cache/`."""
    logprobs: str | None = None
    """For `reduce`: another tool's table."""
    audit: str | None = None
    """For `apply`: the audit's run folder."""
    seed: Annotated[int, Field(ge=0)] = 0
    max_failed: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The share of failed items past which the run exits 1."""
    retry_failed: bool = False
    """Whether items that failed in an earlier run are tried again."""
    allow_mismatch: bool = False
    """Whether a calibrator may be used with another judge or prompt than it was fitted for."""

    @property
    def sample_seed(self) -> int:
        return self.seed if self.data.seed is None else self.data.seed

    @property
    def reduces_a_table(self) -> bool:
        """Whether `reduce` is given another tool's log-probabilities, scores or verdicts, in place of a run."""
        return bool(self.logprobs or self.data.scores or {"verdict_ab", "verdict_ba"} & set(self.data.columns))


BOUNDS = {"ge": "{} or more", "gt": "above {}", "le": "{} or less", "lt": "under {}"}


def typed(content: Any) -> Config:
    """Checks types and bounds. Of a wrong value only a number is quoted, as text could be a key."""
    try:
        return _schema().validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "The config"
        for name, bound in first.get("ctx", {}).items():
            if name in BOUNDS:
                raise InputError(
                    f"{key} is {first['input']}. It must be {BOUNDS[name].format(f'{bound:g}')}."
                ) from None
        raise InputError(f"{key}: {first['msg'].removeprefix('Value error, ')}.") from None


@cache
def _schema() -> TypeAdapter[Config]:
    return TypeAdapter(Config)
