"""The `openai` engine: requests to a compatible endpoint, and vLLM's server as an engine that takes tokens."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.engines import Model, Query, Tokens, Unanswered
from judge_ray.engines.endpoint import Endpoint
from judge_ray.engines.tree import depth_first
from judge_ray.errors import InputError, RunError

try:
    import openai
except ModuleNotFoundError as error:
    raise InputError("engine=openai needs the openai extra: pip install '.[openai]'.") from error

from judge_ray.engines.rate_limiter import Key, RateLimiter

MAX_TARGETS = 256
_LIMITERS: dict[tuple[Any, ...], RateLimiter] = {}

T = TypeVar("T")


class Server:
    """One model at one endpoint. Replies stay plain JSON, which is cheaper than the client's own models."""

    def __init__(self, endpoint: Endpoint, model: Model, secrets: frozenset[str]) -> None:
        key = Key(
            endpoint.key_variable,
            os.environ.get(endpoint.key_variable, "").strip(),
            secrets,
        )
        self._client = openai.OpenAI(
            base_url=endpoint.base_url, api_key=key.value or "none", timeout=endpoint.timeout, max_retries=0
        )
        # Each actor keeps to its share of the limits, and a pair on one endpoint has that share between them.
        rate = endpoint.requests_per_minute and endpoint.requests_per_minute / model.copies
        limits = (endpoint.concurrency // model.copies, rate, endpoint.retries, key)
        self._limiter = _LIMITERS.setdefault((str(self._client.base_url), *limits), RateLimiter(*limits))
        self._name, self._endpoint = model.name, endpoint
        self.tokens_computed = 0

    def card(self) -> dict[str, Any]:
        """The model's entry in the server's list, if there is one."""

        def listed() -> list[dict[str, Any]]:
            try:
                reply = self._client.get("/models", cast_to=object)
            except openai.APIStatusError as error:
                if error.status_code in (400, 403, 404, 405, 501):  # No listing, so not vLLM.
                    return []
                raise
            return reply.get("data") or [] if isinstance(reply, dict) else []

        try:
            cards = {card.get("id"): card for card in self._limiter.call(listed)}
        except Unanswered as error:
            raise RunError(f"Can't list the models at {self._client.base_url}: {error}.") from None
        if self._name not in cards and any(card.get("owned_by") == "vllm" for card in cards.values()):
            raise InputError(f"{self._client.base_url} does not serve {self._name}. It serves {list(cards)}.")
        return cards.get(self._name, {})

    def _post(self, path: str, body: dict[str, Any], parse: Callable[[Any], T]) -> T:
        """What `parse` makes of the reply's first choice. A null in `extra_body` removes a field."""
        body = {"model": self._name, "temperature": 0, **body, **(self._endpoint.extra_body or {})}
        body = {name: value for name, value in body.items() if value is not None}

        def request() -> T:
            try:
                reply: Any = self._client.post(path, body=body, cast_to=object)
                if not reply.get("choices"):
                    cause = f": {reply['error']}" if reply.get("error") else ""
                    raise Unanswered(f"the endpoint's reply has no choices{cause}", passing=True)
                usage = reply.get("usage") or {}
                cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
                computed = (usage.get("total_tokens") or 0) - cached
                self.tokens_computed += computed
                return parse(reply["choices"][0])
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                reason = f"the endpoint's reply is not in the API's form ({type(error).__name__})"
                raise Unanswered(reason, passing=True) from None

        return self._limiter.call(request)


def listed_logprobs(choice: Any, field: str) -> Any:
    if not (listed := (choice.get("logprobs") or {}).get(field)):
        ending = choice.get("finish_reason")
        raise Unanswered(f"the endpoint's reply has no log-probabilities (finish_reason: {ending})", passing=False)
    return listed


class Completions(Server):
    """vLLM's server as an engine: it takes token ids, and gives the log-probabilities of any ids."""

    def __init__(self, endpoint: Endpoint, model: Model, secrets: frozenset[str], context: int) -> None:
        super().__init__(endpoint, model, secrets)
        self.context = context

    def logprobs(self, queries: Sequence[Query]) -> list[Floats | Unanswered]:
        order = depth_first([query.tokens for query in queries])
        answers = dict(zip(order, self._limiter.map(self._score, [queries[at] for at in order]), strict=True))
        return [answers[index] for index in range(len(queries))]

    def generate(self, prompts: Sequence[Tokens], limit: int) -> list[list[int] | Unanswered]:
        def written(choice: Any) -> list[int]:
            return list(choice["token_ids"][: -1 if choice["finish_reason"] == "stop" else None])

        return self._limiter.map(
            lambda tokens: self._complete(tokens, written, max_tokens=limit, return_token_ids=True), prompts
        )

    def _score(self, query: Query) -> Floats:
        values: list[float] = []
        for start in range(0, len(query.targets), MAX_TARGETS):
            targets = query.targets[start : start + MAX_TARGETS]
            listed = self._complete(
                query.tokens,
                lambda choice: dict(listed_logprobs(choice, "top_logprobs")[0]),
                max_tokens=1,
                logprobs=1,
                logprob_token_ids=targets,
                return_tokens_as_token_ids=True,
            )
            if any(f"token_id:{target}" not in listed for target in targets):
                raise RunError("This server ignores logprob_token_ids. Upgrade it, or set engine.args.api=chat.")
            values += [listed[f"token_id:{target}"] for target in targets]
        return np.array(values, np.float64)

    def _complete(self, tokens: Tokens, parse: Callable[[Any], T], **options: Any) -> T:
        # The server's defaults come from the checkpoint, which may penalise repeats.
        plain = {"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
        return self._post("/completions", {"prompt": tokens.tolist(), **plain, **options}, parse)
