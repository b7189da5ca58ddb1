"""Reasoning before the verdict, with an engine that says what it is told to and shows what it was asked."""

import sys
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from tokenizers import Tokenizer

from judge_ray.commands.resolve import resolve
from judge_ray.commands.stages import input_for
from judge_ray.engines import Unanswered
from judge_ray.prompts.questions import reads
from judge_ray.scoring.job import make_job
from judge_ray.scoring.judge import Judge
from judge_ray.scoring.lookup import CacheLookup
from judge_ray.scoring.store import ROWS
from judge_ray.scoring.view import logprob_rows
from judge_ray.tasks import questions
from tests.scripted import CHAT, make_model

TURN = "<|im_start|>assistant\n"
CHATS = {
    "plain": CHAT,
    # As Qwen3's: the model opens its thinking, unless the template has closed it.
    "switched": CHAT + "{% if not enable_thinking %}<think>\n\n</think>\n\n{% endif %}",
    # As DeepSeek-R1's.
    "opened": CHAT + "{% if add_generation_prompt %}<think>\n{% endif %}",
}


class Stub:
    """Writes `reply`. Its verdict is 2 after `Score: ` and 4 anywhere else, and it gives none while it thinks."""

    def __init__(self, model, reply, must_think):
        self.tokenizer = Tokenizer.from_file(f"{model.name}/tokenizer.json")
        self.reply, self.must_think = reply, must_think
        self.context, self.tokens_computed = model.context or 4096, 0
        self.read, self.written = [], 0

    def generate(self, prompts, limit):
        self.written += len(prompts)
        reply = self.reply if isinstance(self.reply, Unanswered) else self.tokenizer.encode(self.reply).ids[:limit]
        return [reply] * len(prompts)

    def logprobs(self, queries):
        return [self.answer(query) for query in queries]

    def answer(self, query):
        reply = self.tokenizer.decode(query.tokens.tolist(), skip_special_tokens=False).rpartition(TURN)[2]
        self.read.append(reply)
        if ("<think>" in reply or self.must_think) and "</think>" not in reply:
            return np.full(len(query.targets), -20.0)
        verdict = "2" if reply.endswith("Score: ") else "4"
        return np.log([0.9 if self.tokenizer.decode([target]) == verdict else 0.02 for target in query.targets])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {name: make_model(tmp_path_factory.mktemp(name), chat) for name, chat in CHATS.items()}
    for folder in (folders["switched"], folders["opened"]):
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.add_tokens(["<think>", "</think>"])
        tokenizer.save(str(folder / "tokenizer.json"))
    return folders


@pytest.fixture
def judged(models, monkeypatch):
    def judge(reply, limit, *overrides, main="plain", assistant=None, must_think=False, rows=None):
        engines = []

        def load(model, pair):
            engines.append(Stub(model, reply, must_think))
            return engines[-1]

        monkeypatch.setitem(sys.modules, "stub_engine", SimpleNamespace(load=load))
        pair = [f"judge.main={models[main]}", f"judge.assistant={models.get(assistant, 'null')}"]
        task = ["task.ranges=[1-5]", f"task.reasoning_tokens={limit}"]
        config = resolve("score", ["engine.module=stub_engine", *pair, *task, *overrides])
        asked = questions(config.task)
        items = pa.concat_tables(input_for(config, reads(asked), pa.table({"response": ["A summary."]})).items())
        job = make_job(config, asked, gpus=0)
        lookup, _ = Judge(job).complete(CacheLookup(job, items, ROWS.empty_table() if rows is None else rows))
        stored, errors = logprob_rows(lookup).to_pylist(), lookup.errors()["reason"].to_pylist()
        verdicts = [row["labels"][np.argmax(row["logprobs"])] for row in stored]
        return SimpleNamespace(stored=stored, verdicts=verdicts, errors=errors, engines=engines, rows=lookup.rows)

    return judge


@pytest.mark.parametrize(
    ("reply", "reasoning"),
    [
        ("It has 4 errors.\nScore: 2", "It has 4 errors.\n"),
        ("Score: 4 would be kind.\nScore: 2\nThat is all.", "Score: 4 would be kind.\n"),
        ("It has 4 errors. ", "It has 4 errors.\n\n"),
        ("Score: 2, for 4 errors.", ""),
        ("", ""),
    ],
)
def test_the_verdict_is_read_at_its_own_position(judged, reply, reasoning):
    run = judged(reply, 100)
    assert run.engines[0].read == [f"{reasoning}Score: "]
    assert (run.verdicts, run.stored[0]["reasoning"]) == (["2"], reasoning)


def test_reasoning_that_runs_out_of_tokens_still_gets_a_verdict(judged):
    run = judged("1234567890", 4)
    assert (run.engines[0].read, run.verdicts) == (["1234\n\nScore: "], ["2"])


def test_the_assistant_reads_the_main_models_reasoning_and_writes_none(judged):
    run = judged("It has 4 errors.\nScore: 2", 100, assistant="switched")
    main, assistant = run.engines
    assert (main.written, assistant.written) == (1, 0)
    assert assistant.read == main.read == ["It has 4 errors.\nScore: "]


def test_an_assistant_added_later_reads_the_stored_reasoning(judged):
    alone = judged("It has 4 errors.\nScore: 2", 100)
    (assistant,) = judged("Something else.", 100, assistant="switched", rows=alone.rows).engines
    assert (assistant.read, assistant.written) == (["It has 4 errors.\nScore: "], 0)


@pytest.mark.parametrize("chat", ["switched", "opened"])
def test_thinking_is_closed_by_default(judged, chat):
    run = judged("", 0, main=chat, must_think=True)
    assert (run.engines[0].read, run.verdicts) == (["<think>\n\n</think>\n\nScore: "], ["2"])


@pytest.mark.parametrize(("chat", "opening"), [("switched", "<think>\n"), ("opened", "")])
@pytest.mark.parametrize("ending", ["", "\n</think>", "\n</think>\n\nScore: 2"])
def test_thinking_is_run_when_asked_and_a_verdict_inside_it_does_not_count(judged, chat, opening, ending):
    run = judged(f"{opening}Perhaps Score: 4{ending}", 100, main=chat, must_think=True)
    assert run.engines[0].read == ["<think>\nPerhaps Score: 4\n</think>\n\nScore: "]
    assert run.verdicts == ["2"]


@pytest.mark.parametrize(("chat", "reply"), [("plain", "Hm.\nScore: 2"), ("switched", "<think>\nHm.\n</think>")])
def test_an_assistant_whose_template_opens_its_thinking_has_it_closed(judged, chat, reply):
    run = judged(reply, 100, main=chat, assistant="opened")
    assert run.engines[1].read == ["<think>\nHm.\n</think>\n\nScore: "]
    assert run.verdicts == ["2", "2"]


def test_a_model_whose_thinking_cannot_be_closed_gets_no_score_from_noise(judged):
    run = judged("", 0, must_think=True)
    assert not run.stored and "thinking" in run.errors[0] and "task.reasoning_tokens" in run.errors[0]
    assert judged("<think>Hm.</think>", 100, must_think=True).verdicts == ["2"]


def test_reasoning_that_might_not_fit_is_an_error_and_is_not_cut_short(judged):
    assert judged("Hm.", 10, "engine.context=400").verdicts == ["2"]
    run = judged("Hm.", 390, "engine.context=400")
    assert "context is 400" in run.errors[0] and run.engines[0].written == 0


def test_a_failed_generation_is_an_error_and_the_assistant_is_not_asked(judged):
    run = judged(Unanswered("timed out", passing=True), 100, assistant="switched")
    assert run.errors == ["main: timed out"] and not any(engine.read for engine in run.engines)
