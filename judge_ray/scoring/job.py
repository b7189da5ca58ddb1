"""Everything that an actor needs to know, and the keys under which its work is kept."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judge_ray.arrays import ASSISTANT, MAIN
from judge_ray.config import Config
from judge_ray.digest import digest
from judge_ray.engines import Model
from judge_ray.errors import InputError
from judge_ray.prompts.questions import Question
from judge_ray.runs.provenance import Provenance
from judge_ray.scoring.revision import pin

if TYPE_CHECKING:
    from judge_ray.scoring.lookup import CacheLookup

TOKENISATION = 1
"""Raised by any release that would give a prompt other tokens or labels, so that older work is not reused."""
SPEED_ARGUMENTS = frozenset(
    {
        *("block_size", "compilation_config", "cpu_offload_gb", "download_dir", "enable_prefix_caching"),
        *("enforce_eager", "gpu_memory_utilization", "kernel_config", "kv_cache_memory_bytes", "max_model_len"),
        *("max_num_batched_tokens", "max_num_seqs", "compile"),
        *("concurrency", "key_variable", "requests_per_minute", "retries", "timeout"),
    }
)
"""Engine arguments that change no result beyond rounding. Any other is part of a model's key."""


class Slot(NamedTuple):
    """One question put to one model."""

    question: Question
    role: str
    key: int


@dataclass(frozen=True)
class Job:
    questions: Sequence[Question]
    models: dict[str, Model]
    engine: str
    served: bool
    chat_kwargs: dict[str, Any]
    min_label_mass: float
    retry_failed: bool
    wanted: Callable[["CacheLookup"], NDArray[np.bool_]] | None = None
    """[items, slots], given what is known so far. By default every slot is wanted."""
    run: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @classmethod
    def of(cls, config: Config, asked: Sequence[Question], models: dict[str, Model]) -> "Job":
        return cls(
            asked,
            models,
            config.engine.module,
            config.engine.served,
            config.judge.chat_kwargs,
            config.task.min_label_mass,
            config.retry_failed,
        )

    @cached_property
    def model_keys(self) -> dict[str, str]:
        """By role, the name of the cache's folder for the model."""
        keys = {}
        for role, model in self.models.items():
            numeric = {name: value for name, value in model.args.items() if name not in SPEED_ARGUMENTS}
            # A local model is the same wherever its files lie.
            identity = (model.name, model.revision) if self.served else model.revision
            keys[role] = digest(TOKENISATION, identity, self.engine, model.dtype, numeric, self.chat_kwargs)
        return keys

    @cached_property
    def slots(self) -> list[Slot]:
        def key(question: Question, role: str) -> int:
            # The assistant reads the main model's reasoning, so its work depends on that model too.
            author = self.model_keys[MAIN] if question.reasoning_tokens and role == ASSISTANT else None
            return int(digest(question.key, self.model_keys[role], author), 16)

        return [Slot(question, role, key(question, role)) for role in self.models for question in self.questions]

    @cached_property
    def settings(self) -> str:
        """A failure is remembered only for these settings: a longer context or a larger GPU may cure it."""
        return digest([{**asdict(model), "name": None} for model in self.models.values()])

    @property
    def open_requests(self) -> int:
        """How many an endpoint allows at once, over all actors. The engine refuses a limit that is no number."""
        limits = [model.args.get("concurrency") for model in self.models.values() if self.served]
        return max((limit for limit in limits if isinstance(limit, int)), default=0)

    @property
    def provenance(self) -> Provenance:
        audited = self.questions[0].prompt
        return Provenance(
            {
                role: f"{model.name}@{model.revision}" if model.revision else model.name
                for role, model in self.models.items()
            },
            audited,
            {question.criterion: question.wording_digest for question in self.questions if question.prompt == audited},
        )


def make_job(config: Config, asked: Sequence[Question], gpus: float) -> Job:
    return Job.of(config, asked, _pinned_models(config, gpus))


def _pinned_models(config: Config, gpus: float) -> dict[str, Model]:
    judge, engine = config.judge, config.engine
    if not judge.main:
        raise InputError(
            "No judge is named. Choose a preset, such as judge=llama_8b_1b or judge=smollm2, "
            "or set judge.main to a hub name or a folder."
        )
    dtype = engine.dtype if engine.dtype != "auto" else "bfloat16" if gpus else "float32"
    models: dict[str, Model] = {}
    for role in (MAIN, ASSISTANT):
        if name := getattr(judge, role):
            revision, args = getattr(judge, f"{role}_revision"), {**engine.args, **getattr(engine, f"{role}_args")}
            if engine.served:
                args = _addressed(args, models.get(MAIN))
            else:
                name, revision = pin(name, revision, f"judge.{role}")
            models[role] = Model(
                name,
                revision,
                args.pop("dtype", dtype),
                gpus,
                judge.tensor_parallel,
                engine.context,
                engine.batch_tokens,
                args,
            )
    return models


def _addressed(args: dict[str, Any], main: Model | None) -> dict[str, Any]:
    """The address is part of a served model's identity. The main model's key goes to no other address."""
    url = str(args.get("base_url")).rstrip("/")
    elsewhere = {"key_variable": "OPENAI_ASSISTANT_API_KEY"} if main and main.args["base_url"] != url else {}
    return {**elsewhere, **args, "base_url": url}
