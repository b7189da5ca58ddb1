"""Reading a model's label log-probabilities for prompts, through an engine that knows only tokens."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple, Protocol

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.engines import Engine, Tokens, Unanswered
from judge_ray.prompts.labels import LabelTokens, resolve
from judge_ray.prompts.questions import Prompt
from judge_ray.prompts.tokenizer import END_THINK, FORGED, THINK, ChatTokenizer

VERDICT_TOKENS = 32
"""Room left after the longest reasoning, for closing it and for the prefill and label."""


class Reading(NamedTuple):
    logprobs: Sequence[float | None] | None = None
    """For each label; None for one that an endpoint did not list."""
    bound: float | None = None
    """The most that an unlisted label's log-probability can be."""
    reasoning: str | None = None
    error: str | None = None
    passing: bool = False
    """Whether the error may be gone at another try."""

    @classmethod
    def failure(cls, cause: Unanswered) -> "Reading":
        return cls(error=str(cause), passing=cause.passing)


class Reader(Protocol):
    @property
    def tokens_computed(self) -> int: ...

    def read(self, prompts: Sequence[Prompt], reasoning_tokens: int) -> list[Reading]:
        """With `reasoning_tokens`, the model first writes up to that many."""


class TokenReader:
    def __init__(self, tokenizer: ChatTokenizer, engine: Engine) -> None:
        self._tokenizer, self._engine = tokenizer, engine
        self._labels = cache(partial(resolve, tokenizer))

    @property
    def tokens_computed(self) -> int:
        return self._engine.tokens_computed

    def read(self, prompts: Sequence[Prompt], reasoning_tokens: int = 0) -> list[Reading]:
        readings: dict[int, Reading] = {}
        asked = dict(enumerate(prompts))
        if reasoning_tokens:
            asked = self._reason(asked, reasoning_tokens, readings)
        elif self._tokenizer.starts_thinking():
            asked = {index: each._replace(reasoning=_as_thinking(each.reasoning)) for index, each in asked.items()}
        labels = {index: self._labels(prompt.prefill, prompt.labels) for index, prompt in asked.items()}
        layouts = {index: self._tokenizer.layout(prompt, labels[index].prefill) for index, prompt in asked.items()}
        fitting = self._encode(layouts, {index: each.longest for index, each in labels.items()}, readings)
        for index, row in self._score(fitting, labels, readings).items():
            readings.setdefault(index, Reading(row, reasoning=asked[index].reasoning if reasoning_tokens else None))
        return [readings[index] for index in range(len(prompts))]

    def _reason(self, prompts: dict[int, Prompt], limit: int, failed: dict[int, Reading]) -> dict[int, Prompt]:
        layouts = {index: self._tokenizer.layout(prompt, "") for index, prompt in prompts.items()}
        fitting = self._encode(layouts, dict.fromkeys(layouts, limit + VERDICT_TOKENS), failed)
        replies = self._engine.generate(list(fitting.values()), limit) if fitting else []
        thinking, reasoned = self._tokenizer.starts_thinking(), {}
        for index, reply in zip(fitting, replies, strict=True):
            if isinstance(reply, Unanswered):
                failed[index] = Reading.failure(reply)
            else:
                reasoning = up_to_verdict(self._tokenizer.decode(reply), prompts[index].prefill, thinking)
                reasoned[index] = prompts[index]._replace(reasoning=reasoning)
        return reasoned

    def _encode(self, layouts: dict[int, str], room: dict[int, int], failed: dict[int, Reading]) -> dict[int, Tokens]:
        """The prompts that the model can read with `room` more tokens. The others are added to `failed`."""
        fitting = {}
        for index, tokens in zip(layouts, self._tokenizer.encode(list(layouts.values())), strict=True):
            if (needed := len(tokens) + room[index]) > self._engine.context:
                reason = f"the prompt needs {needed:,} tokens, and the model's context is {self._engine.context:,}"
                failed[index] = Reading(error=reason)
            elif tokens.min() == FORGED:
                failed[index] = Reading(error="the tokenizer can only read part of the text as a control token")
            else:
                fitting[index] = tokens
        return fitting

    def _score(
        self, prompts: dict[int, Tokens], labels: dict[int, LabelTokens], failed: dict[int, Reading]
    ) -> dict[int, list[float]]:
        queries = [(index, query) for index, tokens in prompts.items() for query in labels[index].queries(tokens)]
        answers = self._engine.logprobs([query for _, query in queries]) if queries else []
        alike: dict[int, dict[int, list[Floats]]] = defaultdict(lambda: defaultdict(list))
        for (index, query), answer in zip(queries, answers, strict=True):
            if isinstance(answer, Unanswered):
                failed[index], answer = Reading.failure(answer), np.full(len(query.targets), np.nan)
            alike[id(labels[index])][index].append(answer)
        rows: dict[int, list[float]] = {}
        for group in alike.values():
            flat = np.concatenate([answer for answers in group.values() for answer in answers])
            rows.update(
                zip(group, labels[next(iter(group))].combine(flat.reshape(len(group), -1)).tolist(), strict=True)
            )
        return rows


def up_to_verdict(reply: str, prefill: str, thinking: bool) -> str:
    """A reply up to where its last verdict begins; or, with none, closed so that a verdict can follow."""
    if (thinking or THINK in reply) and END_THINK not in reply:
        return f"{reply.rstrip()}\n{END_THINK}\n\n"
    verdict = reply.rfind(prefill.strip()) if prefill.strip() else -1
    if verdict > reply.rfind(END_THINK):
        return reply[:verdict]
    return f"{reply.rstrip()}\n\n" if reply.strip() else ""


def _as_thinking(reasoning: str) -> str:
    """Another model's reasoning, for a chat template that has opened a thinking block."""
    reasoning = reasoning.lstrip().removeprefix(THINK).lstrip()
    return reasoning if END_THINK in reasoning else f"{reasoning.rstrip()}\n{END_THINK}\n\n"
