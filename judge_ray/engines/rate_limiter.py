"""One endpoint's limits: how many requests at once, how often, and when to try again."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

import openai

from judge_ray.engines import Unanswered
from judge_ray.errors import RunError

T = TypeVar("T")
R = TypeVar("R")
FIRST_WAIT, LONGEST_WAIT = 0.5, 30.0
LONGEST_RETRY_AFTER = 600.0
OUTAGE = 32
"""When this many requests in a row run out of tries without being taken in, the endpoint is down."""


@dataclass(frozen=True)
class Key:
    variable: str
    value: str = field(repr=False)
    others: frozenset[str] = field(default=frozenset(), repr=False)
    """Text in the endpoint's settings that is not saved, as it could be a key too."""

    def hide(self, text: str) -> str:
        """Servers quote the key in their errors."""
        for secret in filter(None, [self.value, *self.others]):
            text = text.replace(secret, "[key]")
        return text[:400]

    def __str__(self) -> str:
        return f"the key in {self.variable}" + ("" if self.value else ", which is not set where the actors run")


class RateLimiter:
    def __init__(self, concurrency: int, per_minute: float | None, retries: int, key: Key) -> None:
        self._workers = ThreadPoolExecutor(concurrency)
        self._interval = 60 / per_minute if per_minute else 0.0
        self._retries, self._key = retries, key
        self._lock = threading.Lock()
        self._next = self._paused_until = 0.0
        self._turned_away = 0

    def map(self, function: Callable[[T], R], arguments: Iterable[T]) -> list[R | Unanswered]:
        def answer(argument: T) -> R | Unanswered:
            try:
                return function(argument)
            except Unanswered as error:
                return error

        return list(self._workers.map(answer, arguments))

    def call(self, request: Callable[[], R]) -> R:
        """Retries what the official client does (time-outs, lost connections, 408, 409, 429, 5xx) and empty replies."""
        for attempt in range(self._retries + 1):
            self._wait_for_turn()
            try:
                reply = request()
            except openai.APIStatusError as error:
                reason, turned_away = self._refusal(error), error.status_code in (429, 502, 503)
            except openai.APIError as error:
                reason = self._key.hide(f"the request failed: {error.message.rstrip('.').lower()}")
                turned_away = not isinstance(error, openai.APITimeoutError)
            except Unanswered as error:
                reason, turned_away = self._key.hide(str(error)), False
                if not error.passing:
                    raise Unanswered(reason, passing=False) from None
            else:
                self._turned_away = 0
                return reply
            if attempt < self._retries:
                time.sleep(min(FIRST_WAIT * 2**attempt, LONGEST_WAIT) * random.uniform(0.75, 1))
        self._turned_away = self._turned_away + 1 if turned_away else 0
        if self._turned_away >= OUTAGE:
            raise RunError(f"The endpoint has turned away {OUTAGE} requests in a row. For the last, {reason}.")
        raise Unanswered(f"{reason} ({self._retries + 1} tries)", passing=True)

    def _wait_for_turn(self) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                turn = max(self._next, self._paused_until)
                if turn <= now:
                    self._next = now + self._interval
                    return
            time.sleep(turn - now)

    def _refusal(self, error: openai.APIStatusError) -> str:
        """Why the request is to be tried again. Raises where it is not."""
        status, headers = error.status_code, error.response.headers
        message = error.body.get("message") if isinstance(error.body, dict) else error.body
        reason = self._key.hide(f"the endpoint answered {status}: {str(message or error.message).rstrip('. ')}")
        if status in (401, 402, 403, 404) or error.code == "insufficient_quota":
            raise RunError(
                f"At {error.request.url.host}, {reason}. Check base_url, the model's name, the quota and {self._key}."
            ) from None
        if status < 500 and status not in (408, 409, 429):
            raise Unanswered(reason, passing=False) from None
        if headers.get("x-should-retry") == "false":
            raise Unanswered(reason, passing=True) from None
        if (seconds := retry_after(headers)) > LONGEST_RETRY_AFTER:
            raise RunError(f"At {error.request.url.host}, {reason}. It asks for a wait of {seconds:,.0f} s.") from None
        with self._lock:  # It holds back every request, not only the one that met it.
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        return reason


def retry_after(headers: Mapping[str, str]) -> float:
    """Seconds. The header may give a date, and OpenAI adds one in milliseconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else 0.0
