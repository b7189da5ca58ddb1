import math

import numpy as np
import pytest

from judge_ray.judges.top_k import Position, read_verdict

FIVE, TEN = tuple("12345"), tuple(map(str, range(1, 11)))


def reply(*tokens):
    """Each is a token that was certain, or the listed tokens' probabilities with the written one first."""
    listings = [{token: 1.0} if isinstance(token, str) else token for token in tokens]
    return [Position(next(iter(each)), {token: math.log(p) for token, p in each.items()}) for each in listings]


def known(reading, labels):
    return {label: math.exp(value) for label, value in zip(labels, reading.logprobs, strict=True) if value is not None}


def test_an_unlisted_label_is_unknown_and_bounded_by_the_least_listed_token():
    reading = read_verdict(reply("Score:", {" 4": 0.6, " 3": 0.2, "4": 0.1, " The": 0.01}), "Score: ", FIVE, False)
    assert known(reading, FIVE) == pytest.approx({"3": 0.2, "4": 0.7})
    assert reading.bound == pytest.approx(math.log(0.01))


@pytest.mark.parametrize(
    ("prefill", "before", "after", "reasons"),
    [
        ("Score: ", [], [], False),
        ("Score: ", ["**", "Score", ":**", " "], ["\nScore", ": ", "5"], False),
        ("Score: ", ["Final", " **score**", ":", " "], ["/", "5"], False),
        ('{"grade": "', ["```json\n", "{\n", '  "', "grade", '":', ' "'], ['"}'], False),
        ("Rating: [[", ["It has ", "4", " errors.", " Rating", ":", " [["], ["]]"], True),
        ("Score: ", ["Score: ", "4", " would be kind.\n", "Score:", " "], [". The score: low."], True),
        ("Score: ", ["<think>", "Score: ", "4", "?", "</think>", "\n\n"], ["<|im_end|>"], True),
        ("", ["It has ", "4", " errors.", "\n\n"], ["."], True),
    ],
)
def test_the_verdict_is_read_at_its_own_position(prefill, before, after, reasons):
    reading = read_verdict(reply(*before, {"2": 0.7, "3": 0.2}, *after), prefill, FIVE, reasons)
    assert known(reading, FIVE) == pytest.approx({"2": 0.7, "3": 0.2})


@pytest.mark.parametrize("reasons", [False, True])
def test_a_score_outside_the_range_still_gives_the_labels(reasons):
    reading = read_verdict(reply("Score: ", {"6": 0.5, "5": 0.4}), "Score: ", FIVE, reasons)
    assert known(reading, FIVE) == pytest.approx({"5": 0.4})


@pytest.mark.parametrize(
    ("tokens", "reasons"),
    [(["<think>", "Score: ", "4"], True), (["It has ", "4", " errors"], True), (["Sure", "!"], False), ([" "], False)],
)
def test_a_reply_with_no_verdict_gives_no_reading(tokens, reasons):
    assert read_verdict(reply(*tokens), "Score: ", FIVE, reasons) is None


def test_ten_in_two_tokens_is_taken_from_one():
    tokens = reply("Score: ", {"1": 0.9, "9": 0.08, " 1": 1e-5}, {"0": 0.95, "\n": 0.04})
    reading = read_verdict(tokens, "Score: ", TEN, False)
    assert known(reading, TEN) == pytest.approx({"1": 0.9 * 0.05, "9": 0.08, "10": 0.9 * 0.95})


def test_a_token_that_was_not_followed_leaves_its_labels_unknown():
    reading = read_verdict(reply({"9": 0.6, "1": 0.3, "8": 0.05}), "", TEN, False)
    assert known(reading, TEN) == pytest.approx({"8": 0.05, "9": 0.6})
    assert reading.bound == pytest.approx(math.log(0.3))


def test_ten_in_one_token_leaves_one_known():
    reading = read_verdict(reply({"9": 0.6, "10": 0.3, "1": 0.05}), "", TEN, False)
    assert known(reading, TEN) == pytest.approx({"1": 0.05, "9": 0.6, "10": 0.3})


def test_words_of_several_tokens():
    labels = ("poor", "good", "very good")
    reading = read_verdict(
        reply({" very": 0.6, " good": 0.3, " po": 0.02}, {" good": 0.9, " bad": 0.01}), "", labels, False
    )
    assert known(reading, labels) == pytest.approx({"good": 0.3, "very good": 0.54})
    assert reading.bound == pytest.approx(math.log(0.02))


@pytest.mark.parametrize("high", [5, 10, 25])
def test_known_labels_are_exact_and_unknown_ones_lie_under_the_bound(high):
    rng, labels, vocabulary = np.random.default_rng(high), tuple(map(str, range(high + 1))), [*"0123456789", "\n"]
    unknown = 0
    for _ in range(300):
        first = dict(zip(vocabulary[:10], rng.dirichlet(np.full(10, 0.5)), strict=True))
        second = {digit: dict(zip(vocabulary, rng.dirichlet(np.full(11, 0.5)), strict=True)) for digit in first}
        k = rng.integers(2, 11)

        def top(shares, k=k):
            return dict(sorted(shares.items(), key=lambda pair: -pair[1])[:k])

        written = max(first, key=first.get)
        reading = read_verdict(reply(top(first), top(second[written])), "", labels, False)
        for label, value in zip(labels, reading.logprobs if reading else [], strict=bool(reading)):
            sequels = {token: share for token, share in second[label[0]].items() if label + token in labels}
            truth = first[label[0]] * (second[label[0]][label[1]] if label[1:] else 1 - sum(sequels.values()))
            # Only the listed sequels can be subtracted.
            slack = first[label[0]] * sum(p for token, p in sequels.items() if token not in top(second[label[0]]))
            unknown += value is None
            if value is None:
                assert truth <= math.exp(reading.bound) + 1e-12
            else:
                assert math.exp(value) == pytest.approx(truth + slack)
    assert unknown > 100
