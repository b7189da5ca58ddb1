"""Labels of several tokens and several spellings, read from a model that is a table of next-token probabilities."""

import random

import numpy as np
import pytest

from judge_ray.errors import InputError
from judge_ray.judges.token_reader import TokenReader
from judge_ray.prompts.questions import Prompt
from judge_ray.prompts.tokenizer import ChatTokenizer
from judge_ray.prompts.variants import Range


@pytest.fixture(scope="module")
def tokenizer():
    return ChatTokenizer.load("HuggingFaceTB/SmolLM2-135M-Instruct", None, {}, thinking=False)


class Writer:
    """Writes each reply with the given probability, in the tokens that the tokenizer gives it."""

    context = 200
    tokens_computed = 0

    def __init__(self, tokenizer, replies):
        opening = tokenizer.layout(Prompt(None, "Judge.", "", ()), "")
        texts = tokenizer.encode([f"{opening}{reply}\n" for reply in replies])
        self.replies = [(tokens.tolist(), share) for tokens, share in zip(texts, replies.values(), strict=True)]

    def mass(self, prefix):
        return sum(share for tokens, share in self.replies if tokens[: len(prefix)] == prefix)

    def logprobs(self, queries):
        with np.errstate(divide="ignore"):
            return [
                np.log([self.mass([*tokens.tolist(), t]) / (self.mass(tokens.tolist()) or 1) for t in targets])
                for tokens, targets in queries
            ]


def read(tokenizer, replies, prefill, labels):
    (reading,) = TokenReader(tokenizer, Writer(tokenizer, replies)).read([Prompt(None, "Judge.", prefill, labels)])
    return np.exp(reading.logprobs)


@pytest.mark.parametrize("scores", ["1-5", "1-10", "0-100", "-2-2", "-12-12"])
@pytest.mark.parametrize("seed", range(2))
def test_every_score_gets_its_exact_probability(tokenizer, scores, seed):
    labels = Range.parse(scores).labels
    shares = np.random.default_rng(seed).dirichlet(np.ones(len(labels)))
    replies = {f"Score: {label}": share for label, share in zip(labels, shares, strict=True)}
    np.testing.assert_allclose(read(tokenizer, replies, "Score: ", labels), shares, rtol=1e-9)


def test_ten_is_not_read_as_one(tokenizer):
    shares = read(tokenizer, {"Score: 10": 0.9, "Score: 9": 0.07, "Score: 1": 0.03}, "Score: ", Range(1, 10).labels)
    assert shares @ np.arange(1, 11) == pytest.approx(9.66)


def test_a_very_unlikely_label_keeps_its_value(tokenizer):
    shares = read(tokenizer, {"Score: 1": np.exp(-15), "Score: 2": 1 - np.exp(-15)}, "Score: ", ("1", "2"))
    assert np.log(shares[0]) == pytest.approx(-15)


@pytest.mark.parametrize("prefill", ["Answer:", "Answer: "])
def test_spellings_of_a_label_add_up(tokenizer, prefill):
    replies = {"Answer: A": 0.5, "Answer:A": 0.1, "Answer: B": 0.25, "Answer:B": 0.05, "Answer: maybe": 0.1}
    np.testing.assert_allclose(read(tokenizer, replies, prefill, ("A", "B")), [0.6, 0.3])


def test_words_of_several_tokens_are_labels(tokenizer):
    labels = ("Zebulon", "Zebedee", "very poor", "very good")
    shares = [0.1, 0.2, 0.3, 0.4]
    replies = {f"Answer: {label}": share for label, share in zip(labels, shares, strict=True)}
    np.testing.assert_allclose(read(tokenizer, replies, "Answer:", labels), shares)


def test_labels_that_the_tokenizer_confuses_are_refused(tokenizer):
    with pytest.raises(InputError, match="can't tell the labels"):
        read(tokenizer, {}, "Answer:", ("A", "A"))


def test_an_overlong_prompt_fails_alone(tokenizer):
    draw = random.Random(0)
    users = ["Judge.", " ".join(draw.choices(["red", "blue"], k=400)), "Judge."]
    reader = TokenReader(tokenizer, Writer(tokenizer, {"Score: 1": 0.5, "Score: 2": 0.5}))
    first, long, last = reader.read([Prompt(None, user, "Score: ", ("1", "2")) for user in users])
    assert first.logprobs == last.logprobs == pytest.approx(np.log([0.5, 0.5]))
    assert long.logprobs is None
    assert "the model's context is 200" in long.error
