"""A judge behind an OpenAI-compatible endpoint. vLLM's gives exact labels; others give a chat reply's top k."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from judge_ray.config.secrets import withheld
from judge_ray.engines import Model, Unanswered
from judge_ray.engines.endpoint import Endpoint
from judge_ray.engines.openai import Completions, Server, listed_logprobs
from judge_ray.errors import InputError
from judge_ray.judges.token_reader import VERDICT_TOKENS, Reader, Reading, TokenReader
from judge_ray.judges.top_k import Position, find_verdict, read_verdict
from judge_ray.prompts.questions import Prompt
from judge_ray.prompts.tokenizer import END_THINK, THINK, ChatTokenizer

UNLISTED = -9999.0
"""What the API gives in place of the log-probability of a token outside its top k."""
ASK_AGAIN = "Now give only the verdict, in the form that was asked for."


def connect(model: Model, tokenizer: Callable[[str], ChatTokenizer]) -> Reader:
    endpoint = Endpoint.of(model)
    secrets = frozenset(withheld(model.args, "engine.args"))
    chat = Chat(endpoint, model, secrets)
    card = {} if endpoint.api == "chat" else chat.card()
    if endpoint.api != "vllm" and card.get("owned_by") != "vllm":
        return chat
    name = endpoint.tokenizer or card.get("root") or model.name
    try:
        tokens = tokenizer(name)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Exact labels need the tokenizer of {model.name}, and {name} can't be loaded. Name it with "
            "engine.main_args.tokenizer or engine.assistant_args.tokenizer, or settle for the top k with "
            "engine.args.api=chat."
        ) from error
    context = min(card.get("max_model_len") or 1 << 20, model.context or 1 << 20) - 1
    return TokenReader(tokens, Completions(endpoint, model, secrets, context))


class Reply(NamedTuple):
    positions: list[Position]
    text: str
    """With any thinking that the server has set apart."""

    @classmethod
    def parse(cls, choice: Any) -> "Reply":
        positions = []
        for each in listed_logprobs(choice, "content"):
            # Two tokens can have one spelling, and then the likelier stands.
            ranked = sorted((one["logprob"], one["token"]) for one in [*(each.get("top_logprobs") or []), each])
            positions.append(Position(each["token"], {token: value for value, token in ranked if value > UNLISTED}))
        message = choice.get("message") or {}
        thinking, text = message.get("reasoning") or message.get("reasoning_content"), message.get("content") or ""
        return cls(positions, f"{THINK}\n{thinking.strip()}\n{END_THINK}\n\n{text.lstrip()}" if thinking else text)


class Chat(Server):
    """A chat can't be prefilled, so the model writes the prefill itself and the labels are read after it."""

    def read(self, prompts: Sequence[Prompt], reasoning_tokens: int) -> list[Reading]:
        read = partial(self._reason, limit=reasoning_tokens) if reasoning_tokens else self._answer
        answers = self._limiter.map(read, prompts)
        return [Reading.failure(answer) if isinstance(answer, Unanswered) else answer for answer in answers]

    def _reason(self, prompt: Prompt, limit: int) -> Reading:
        reply = self._ask(prompt, limit)
        if reading := read_verdict(reply.positions, prompt.prefill, prompt.labels, reasons=True):
            place = find_verdict(reply.text, prompt.prefill, prompt.labels, reasons=True)
            return reading._replace(reasoning=reply.text[: place.verdict if place else None])
        # It ran out of tokens, or ended with no verdict.
        return self._answer(prompt._replace(reasoning=reply.text))._replace(reasoning=reply.text)

    def _answer(self, prompt: Prompt) -> Reading:
        reply = self._ask(prompt, 0)
        return read_verdict(reply.positions, prompt.prefill, prompt.labels, reasons=False) or Reading(
            error=f"the reply, {reply.text[:80]!r}, has no label after {prompt.prefill.strip()!r} or at its start; "
            "check task.prefill, or let the model reason or think with task.reasoning_tokens"
        )

    def _ask(self, prompt: Prompt, limit: int) -> Reply:
        turns = [("system", prompt.system)] * (prompt.system is not None) + [("user", prompt.user)]
        # Chat templates drop an earlier turn's thinking, so it is passed on without its tags.
        if reasoning := prompt.reasoning.replace(THINK, "").replace(END_THINK, "").strip():
            turns += [("assistant", reasoning), ("user", ASK_AGAIN)]
        body = {
            "messages": [{"role": role, "content": content} for role, content in turns],
            "max_completion_tokens": limit + VERDICT_TOKENS,
            "logprobs": True,
            "top_logprobs": self._endpoint.top_logprobs,
        }
        return self._post("/chat/completions", body, Reply.parse)
