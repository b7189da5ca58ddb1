"""The engine against a mock, with no Ray."""

import time
from email.utils import formatdate

import numpy as np
import pytest
from aiohttp import web

from judge_ray.engines import Model, rate_limiter
from judge_ray.errors import InputError, RunError
from judge_ray.judges.endpoint import connect
from judge_ray.prompts.questions import Prompt
from tests.endpoint.mock import REASONING, Mock, completion, exact, failure, position

KEY = "sk-made-up-for-this-test"
VLLM = {"id": "large", "owned_by": "vllm"}


def prompts(count=1, words="", **changes):
    texts = (f"{words}Item {index}, q=0.{index % 10}0, from 1 to 5." for index in range(count))
    return [Prompt(None, text, "Score: ", tuple("12345"))._replace(**changes) for text in texts]


def reader(mock, tokenizer=None, **args):
    return connect(Model("large", args={"base_url": mock.url, "concurrency": 16, "retries": 2, **args}), tokenizer)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(rate_limiter, "FIRST_WAIT", 0.02)
    monkeypatch.setattr("judge_ray.engines.openai._LIMITERS", {})
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")


PASSING = {
    **{f"answered {status}": lambda status=status: failure(status) for status in (408, 409, 429, 500, 503)},
    "timed out": lambda: 5.0,
    "no choices": lambda: {"choices": []},
    "no choices: {'message': 'Busy, [key]'}": lambda: {"error": {"message": f"Busy, {KEY}"}},
    "API's form (JSONDecodeError)": lambda: web.Response(text='{"cho', content_type="application/json"),
    "API's form (AttributeError)": lambda: web.Response(text="<p>A proxy's page</p>", content_type="text/html"),
}


@pytest.mark.parametrize("reason", PASSING)
def test_a_passing_fault_is_retried_and_then_recorded(reason):
    with Mock(fault=lambda request: PASSING[reason]() if mock.tries(request) <= 4 else None) as mock:
        judge = reader(mock, timeout=0.5 if reason == "timed out" else 60)
        (failed,) = judge.read(prompts(), 0)
        assert reason in failed.error and failed.passing and len(mock.requests) == 3
        (answered,) = judge.read(prompts(), 0)
    assert answered.logprobs == pytest.approx(list(exact(prompts()[0].user).values()))
    assert {request.key for request in mock.requests} == {KEY}


@pytest.mark.parametrize(
    ("reason", "fault"),
    [
        ("400: Too long for [key]", lambda _: failure(400, f"Too long for {KEY}.")),
        ("500", lambda _: failure(500, x_should_retry="false")),
        ("no log-probabilities", lambda _: {"choices": [{"message": {"content": "Score: 4"}, "logprobs": None}]}),
        ("content_filter", lambda _: {"choices": [{"logprobs": {"content": None}, "finish_reason": "content_filter"}]}),
        ("task.reasoning_tokens", lambda _: completion([position("<think>"), position("Okay")])),
    ],
)
def test_a_lasting_fault_is_recorded_at_once(reason, fault):
    with Mock(fault=fault) as mock:
        (reading,) = reader(mock).read(prompts(), 0)
    assert reason in reading.error and reading.logprobs is None and len(mock.requests) == 1


@pytest.mark.parametrize(
    ("advice", "fault"),
    [
        ("the key in OPENAI_API_KEY", lambda _: failure(401, f"Wrong key: {KEY}")),
        ("model's name", lambda _: failure(404)),
        ("quota", lambda _: failure(429, code="insufficient_quota")),
        ("a wait of 3,600 s", lambda _: failure(429, retry_after=3600)),
        ("turned away", lambda _: failure(503)),
    ],
)
def test_a_fault_of_the_whole_endpoint_stops_the_run(advice, fault):
    with Mock(fault=fault) as mock, pytest.raises(RunError, match=advice) as caught:
        reader(mock, concurrency=4).read(prompts(500), 0)
    assert KEY not in str(caught.value) and len(mock.requests) < 200


def test_a_missing_key_is_named_and_no_other_is_sent():
    with Mock(fault=lambda _: failure(401)) as mock, pytest.raises(RunError, match="OTHER_KEY, which is not set"):
        reader(mock, key_variable="OTHER_KEY").read(prompts(), 0)
    assert mock.requests[0].key == "none"


def test_retry_after_holds_back_every_request():
    with Mock(0.2, lambda request: failure(429, retry_after=1) if len(mock.requests) == 4 else None) as mock:
        readings = reader(mock, concurrency=4).read(prompts(12), 0)
    assert not any(reading.error for reading in readings) and len(mock.requests) == 13
    assert min(request.began for request in mock.requests[4:]) >= mock.requests[3].ended + 1


def test_retry_after_in_each_of_its_forms():
    assert rate_limiter.retry_after({"retry-after": "2", "retry-after-ms": "1500"}) == 1.5
    assert rate_limiter.retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(
        100, abs=10
    )
    assert [rate_limiter.retry_after({"retry-after": text}) for text in ("soon", "", "-1", "nan", "0.5")] == [
        0,
        0,
        0,
        0,
        0.5,
    ]


def test_the_rate_limit_counts_retries_and_both_models():
    with Mock(fault=lambda request: failure(500) if mock.tries(request) == 1 else None) as mock:
        main, assistant = (reader(mock, api="chat", requests_per_minute=1200) for _ in range(2))
        began = time.monotonic()
        main.read(prompts(5), 0), assistant.read(prompts(5, "Again. "), 0)
    assert len(mock.requests) == 20
    assert all(request.began >= began + 0.05 * index for index, request in enumerate(mock.requests))


def test_the_request_holds_the_system_message_and_the_users_fields():
    extra = {"max_completion_tokens": None, "max_tokens": 8}
    with Mock() as mock:
        reader(mock, extra_body=extra, top_logprobs=3).read(prompts(system="Be fair."), 0)
    messages = [{"role": "system", "content": "Be fair."}, {"role": "user", "content": prompts()[0].user}]
    fields = {"model": "large", "temperature": 0, "logprobs": True, "top_logprobs": 3, "max_tokens": 8}
    assert mock.requests[0].body == {"messages": messages, **fields}


def test_the_apis_stand_in_for_an_unlisted_token_is_no_probability():
    with Mock(fault=lambda _: completion([position("4", {"4": -0.1, "3": -3.0, "1": -9999.0})])) as mock:
        (reading,) = reader(mock).read(prompts(), 0)
    assert reading.logprobs == [None, None, pytest.approx(-3), pytest.approx(-0.1), None]
    assert reading.bound == pytest.approx(-3)


def test_reasoning_that_ends_with_no_verdict_is_asked_for_one():
    def rambles(request):
        return completion(list(map(position, REASONING))) if len(request.body["messages"]) == 1 else None

    with Mock(fault=rambles) as mock:
        (reading,) = reader(mock).read(prompts(), 5)
    assert reading.reasoning == "It has 4 errors.\n" and np.argmax(reading.logprobs) == 1
    assert mock.requests[1].body["messages"][1] == {"role": "assistant", "content": "It has 4 errors."}


def test_thinking_that_the_server_sets_apart_is_kept_and_passed_on():
    thought = completion([position("Score: "), position("2")], reasoning_content="Score: 4? No.")
    with Mock(fault=lambda _: thought) as mock:
        (reading,) = reader(mock).read(prompts(), 50)
        reader(mock).read(prompts(reasoning=reading.reasoning), 0)
    assert reading.reasoning == "<think>\nScore: 4? No.\n</think>\n\n"
    assert mock.requests[1].body["messages"][1]["content"] == "Score: 4? No."


@pytest.mark.parametrize(
    "args",
    [
        {"concurency": 2},
        {"concurrency": 0},
        {"api": "x"},
        {"timeout": "1m"},
        {"retries": -1},
        {"requests_per_minute": 0},
    ],
)
def test_a_wrong_argument_is_named(args):
    with Mock() as mock, pytest.raises(InputError, match=next(iter(args))):
        reader(mock, **args)


def test_a_vllm_server_is_asked_only_for_what_it_has():
    def absent(name):
        raise OSError(name)

    with Mock(cards=[{**VLLM, "id": "other"}]) as mock, pytest.raises(InputError, match=r"serves \['other'\]"):
        reader(mock)
    with Mock(cards=[{**VLLM, "root": "/far/away"}]) as mock, pytest.raises(InputError, match="/far/away can't be"):
        reader(mock, absent)
