"""Everything that an actor needs to know, and the keys under which its work is kept."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judge_ray.arrays import ASSISTANT, MAIN
from judge_ray.config import Config
from judge_ray.config.identity import SPEED_ARGUMENTS
from judge_ray.digest import digest
from judge_ray.engines import Model
from judge_ray.errors import InputError
from judge_ray.prompts.questions import Question
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import LoadedModel
from judge_ray.scoring.revision import pin

TOKENISATION = 1
"""Raised by any release that would give a prompt other tokens or labels, so that older work is not reused."""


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
    wanted: Callable[[Any], NDArray[np.bool_]] | None = None
    """[items, slots], given a `CacheLookup` of what is known so far. By default every slot is wanted."""
    run: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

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
        audited = [question for question in self.questions if question.prompt == self.questions[0].prompt]
        prompts = {question.criterion: question.wording_digest for question in audited}
        return Provenance(
            {role: "@".join(filter(None, [model.name, model.revision])) for role, model in self.models.items()},
            audited[0].prompt,
            prompts,
            self.model_keys,
            {name: {each.variant: each.key for each in audited if each.criterion == name} for name in prompts},
        )


def make_job(config: Config, asked: Sequence[Question], gpus: float) -> Job:
    """With each model pinned to its present content."""
    judge, engine = config.judge, config.engine
    if not judge.main:
        raise InputError(
            "No judge is named. Choose a preset, such as judge=llama_8b_1b or judge=smollm2, "
            "or set judge.main to a hub name or a folder."
        )
    dtype = engine.dtype if engine.dtype != "auto" else "bfloat16" if gpus else "float32"
    pinned = {}
    for role in (MAIN, ASSISTANT):
        if name := getattr(judge, role):
            revision = getattr(judge, f"{role}_revision")
            name, revision = (name, revision) if engine.served else pin(name, revision, f"judge.{role}")
            pinned[role] = LoadedModel(name, revision, dtype)
    return job_as_run(config, asked, pinned, gpus)


def job_as_run(config: Config, asked: Sequence[Question], pinned: Mapping[str, LoadedModel], gpus: float = 0) -> Job:
    engine, models = config.engine, dict[str, Model]()
    for role, model in pinned.items():
        args = {**engine.args, **getattr(engine, f"{role}_args")}
        args = _addressed(args, models.get(MAIN)) if engine.served else args
        dtype, split = args.pop("dtype", model.dtype), config.judge.tensor_parallel
        models[role] = Model(model.name, model.revision, dtype, gpus, split, engine.context, engine.batch_tokens, args)
    task = config.task
    return Job(
        asked, models, engine.module, engine.served, config.judge.chat_kwargs, task.min_label_mass, config.retry_failed
    )


def _addressed(args: dict[str, Any], main: Model | None) -> dict[str, Any]:
    """The address is part of a served model's identity. The main model's key goes to no other address."""
    url = str(args.get("base_url")).rstrip("/")
    elsewhere = {"key_variable": "OPENAI_ASSISTANT_API_KEY"} if main and main.args["base_url"] != url else {}
    return {**elsewhere, **args, "base_url": url}
