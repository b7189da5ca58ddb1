"""Audits through mock endpoints, on a real Ray."""

import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import judge_ray
from judge_ray.commands.resolve import resolve
from tests.endpoint.mock import Mock, exact, failure
from tests.running import logprobs
from tests.scripted import pairs, summaries
from tests.users_ray import running_ray

KEYS = {"OPENAI_API_KEY": "sk-made-up-main", "OPENAI_ASSISTANT_API_KEY": "sk-made-up-assistant"}


@pytest.fixture(scope="module", autouse=True)
def ray():
    with running_ray(**KEYS, OPENAI_LOG="debug"):
        yield


def assert_no_key(folder, printed):
    texts = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    tables = [pd.read_parquet(file).to_csv().encode() for file in folder.rglob("*.parquet")]
    assert not any(b"sk-made-up" in text for text in [*texts, *tables, *map(str.encode, printed)])


def test_faults_are_retried_or_recorded_and_a_resume_asks_only_for_what_is_missing(tmp_path, capfd):
    items = pd.DataFrame(summaries(24))
    once = {
        1: lambda: failure(429, retry_after=0.2),
        2: lambda: failure(500),
        3: lambda: 30.0,
        4: lambda: {"choices": []},
    }
    always = {
        5: lambda: failure(500, f"No room for {KEYS['OPENAI_API_KEY']}."),
        6: lambda: {"choices": []},
        7: lambda: {"choices": [{"message": {"content": "Score: 4"}, "logprobs": None}]},
        8: lambda: failure(400, "Too long."),
    }

    def item(request):
        return int(request.prompt.split("Summary ")[1].split(",")[0])

    def fault(request):
        faults = {**(once if mock.tries(request) == 1 else {}), **always}
        return faults.get(item(request), lambda: None)() if "1 to 5" in request.prompt else None

    with Mock(fault=fault) as mock:
        overrides = [*mock.overrides, "engine.args={retries:1,timeout:3}", "task.ranges=[0-4,1-5]"]
        with pytest.raises(judge_ray.RunError, match="4 of 24 items failed") as caught:
            judge_ray.audit(items, *overrides, output=tmp_path)
        reasons = caught.value.run.table("errors").set_index("id")["reason"].to_dict()
        assert reasons == {
            "s0-5": "main: the endpoint answered 500: No room for [key] (2 tries)",
            "s0-6": "main: the endpoint's reply has no choices (2 tries)",
            "s0-7": "main: the endpoint's reply has no log-probabilities (finish_reason: None)",
            "s0-8": "main: the endpoint answered 400: Too long",
        }
        assert Counter(map(item, mock.requests)) == {index: 2 + (1 <= index <= 6) for index in range(24)}
        assert_no_key(tmp_path, [*capfd.readouterr(), str(caught.value)])

        always.clear(), mock.requests.clear()
        run = judge_ray.audit(items, *overrides, output=tmp_path, max_failed=0.1)
        assert sorted(map(item, mock.requests)) == [5, 6]
        assert set(run.table("errors")["id"]) == {"s0-7", "s0-8"}
        judge_ray.audit(items, *overrides, output=tmp_path, max_failed=0.1)
        assert len(mock.requests) == 2


def test_limits_hold_across_the_pool(tmp_path):
    with Mock(0.2) as main, Mock() as assistant:
        run = judge_ray.command(
            "score",
            pd.DataFrame(summaries(64)),
            *main.overrides,
            "task.ranges=[1-5]",
            "judge.assistant=small",
            "engine.main_args.concurrency=4",
            f"engine.assistant_args={{base_url:'{assistant.url}',requests_per_minute:600}}",
            actors=2,
            output=tmp_path,
        )
    assert len(run.record["items_by_actor"]) == 2
    assert 2 < main.peak() <= 4
    # Ten a second, and each actor's first, with as much again for requests that were held up on their way.
    began = np.array([request.began for request in assistant.requests])
    assert (np.searchsorted(began, began + 2) - np.arange(len(began))).max() <= 20 + 4
    for mock, model, key in zip((main, assistant), ("large", "small"), KEYS.values(), strict=True):
        assert Counter((request.body["model"], request.key) for request in mock.requests) == {(model, key): 64}


def test_unknown_labels_keep_their_bounds_through_reduce_and_apply(tmp_path, monkeypatch):
    items = pd.DataFrame(summaries(40))
    with Mock() as mock:
        monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
        settings = ["engine=openai", "judge.main=large", "engine.args.top_logprobs=3", "task.ranges=[0-4,1-5]"]
        assert resolve("audit", settings).engine.args["base_url"] == mock.url
        run = judge_ray.audit(items, *settings, output=tmp_path / "audit")
        # The audited endpoint is the one that `apply` asks.
        monkeypatch.setenv("OPENAI_BASE_URL", f"{mock.url}/elsewhere")
        assert resolve("apply", [f"audit={run.location}"]).engine.args["base_url"] == mock.url
        applied = judge_ray.apply(run, items, "method.use=expected", "method.range=1-5", output=tmp_path / "new")
    assert "80 of 80 rows (100.0%) have labels of unknown probability" in " ".join(run.summary.split())

    rows = logprobs(tmp_path / "audit").xs("1-5", level="variant").droplevel([1, 2, 3]).loc[items["id"]]
    stored = np.stack(rows["logprobs"])
    truth = np.array([list(exact(f"{response} 1 to 5").values()) for response in items["response"]])
    unknown = np.isnan(stored)
    assert (unknown.sum(axis=1) == 2).all()
    np.testing.assert_allclose(stored[~unknown], truth[~unknown])
    np.testing.assert_allclose(rows["bound"], np.sort(truth)[:, 2])

    most = np.minimum(np.exp(rows["bound"].to_numpy()), (1 - np.nansum(np.exp(stored), axis=1)) / 2)
    shares = np.where(unknown, most[:, None] / 2, np.exp(stored))
    scores = shares @ np.arange(1, 6) / shares.sum(axis=1)
    reduced = run.judgments.query("method == 'expected' and variant == '1-5'").set_index("id")["value"]
    np.testing.assert_allclose(reduced[items["id"]], scores)
    np.testing.assert_allclose(applied.results["coherence_score"], scores)


def test_the_assistant_reads_the_main_models_reasoning(tmp_path):
    with Mock(0.5) as mock:
        overrides = [*mock.overrides, "judge.assistant=small", "task=pairwise", "task.reasoning_tokens=500"]
        run = judge_ray.audit(pd.DataFrame(pairs(24)), *overrides, "engine.args.concurrency=48", output=tmp_path)
    assert mock.peak() <= 48
    assert "It has 4 errors." in (tmp_path / "report.html").read_text()
    rows = logprobs(tmp_path)
    assert set(rows.xs("main", level="role")["reasoning"]) == {"It has 4 errors.\n"}
    assert np.stack(rows["logprobs"]).shape == (24 * 4 * 2, 2) and rows["bound"].isna().all()
    second_turns = [each.body["messages"][1]["content"] for each in mock.requests if each.body["model"] == "small"]
    assert second_turns == ["It has 4 errors."] * 96
    assert {request.key for request in mock.requests} == {os.environ["OPENAI_API_KEY"]}
    bias = run.metrics.query("method == 'raw' and metric == 'position_bias' and split == 'all'")["value"]
    assert bias.item() == pytest.approx(0.8)
