import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from judge_ray.data import Need
from judge_ray.data.ids import Occurrences
from judge_ray.errors import InputError
from judge_ray.tasks import task_for
from tests.data.reading import PAIR, POINT, column, read, write


def chat(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": content} for i, content in enumerate(contents)]


def texts(items, *names):
    return [tuple(row.values()) for row in items.select(list(names)).to_pylist()]


def test_responses_stay_what_they_are_as_text(tmp_path):
    strings = ["", "NA", "null", "{{ x }}", "${oc.env:HOME}", "<script>", "=1+1", '{"grade": "C"}']
    path = write(tmp_path / "a.jsonl", [{"response": value} for value in [*strings, True, 7, {"a": [1.5]}]])
    path.write_text(path.read_text() + '{"response": 1.50}\n{"response": "cut \\ud83d"}')
    items = read(path)
    assert column(items, "response") == [*strings, "true", "7", '{"a": [1.5]}', "1.50", "cut \ufffd"]
    assert set(column(items, "error")) == {None}


def test_a_row_without_its_response_is_an_error_row(tmp_path):
    items = read(write(tmp_path / "a.jsonl", [{"response": "abc"}, {"response": None}, {"other": 1}]))
    assert column(items, "length") == [3, None, None]
    assert column(items, "error") == [None, *(f"{tmp_path}/a.jsonl, line {n}: response is missing" for n in (2, 3))]


def test_dotted_paths_reach_into_objects_and_lists(tmp_path):
    rows = [{"out": {"choices": [{"text": "x"}, {"text": "y"}]}, "a.b": "flat", "meta": {"n": 3}}]
    for origin in (rows, write(tmp_path / "a.jsonl", rows)):
        mapping = {"response": "out.choices.-1.text", "context": "a.b"}
        items = read(origin, replace(POINT, columns=("meta.n",)), columns=mapping)
        assert texts(items, "response", "context", "column.meta.n") == [("y", "flat", "3")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "no column 'response'.*'answer', 'meta'.*data.columns.response=COLUMN"),
        ({"columns": {"respnse": "answer"}}, "not a field. Did you mean response"),
        ({"columns": {"response": "anser"}}, "data.columns.response names.*Did you mean 'answer'"),
        ({"columns": {"response": "meta.text"}}, "no column 'meta.text'"),
        ({"columns": {"response": "answer", "human": "grade"}}, "no column 'grade'"),
        ({"columns": {"response_a": "answer"}}, "task=pairwise"),
        ({"columns": {"response": "answer"}, "human": {"qualty": "meta.n"}}, "data.human.qualty"),
        ({"columns": {"response": "answer"}, "filter": {"lang": "en"}}, "data.filter.lang"),
        ({"limit": 0}, "data.limit=0"),
    ],
)
def test_a_mistaken_setting_says_what_to_write(settings, message):
    with pytest.raises(InputError, match=message):
        read([{"answer": "x", "meta": {"n": 1}}], **settings)


def test_duplicate_ids_are_refused_with_both_places(tmp_path):
    write(tmp_path / "a.jsonl", [{"id": f"{i:03}", "response": "x"} for i in range(5000)])
    write(tmp_path / "b.jsonl", [{"id": "7", "response": "x"}, {"id": "007", "response": "y"}])
    with pytest.raises(InputError, match=r"Duplicate id '007', at .*a.jsonl, line 8 and .*b.jsonl, line 2"):
        read(tmp_path)
    assert len(set(column(read(tmp_path, columns={"id": None}), "id"))) == 5002


def test_an_empty_id_is_refused():
    with pytest.raises(InputError, match="row 2: the id is empty"):
        read([{"id": "1", "response": "x"}, {"id": " ", "response": "y"}])


def test_occurrences_agree_with_a_counter():
    rng, seen, counter = np.random.default_rng(0), Occurrences(), Counter()
    for _ in range(60):
        keys = rng.integers(0, 300, rng.integers(1, 80), dtype=np.uint64)
        for key, count in zip(keys.tolist(), seen.add(keys), strict=True):
            assert count == counter[key]
            counter[key] += 1


def test_derived_ids_depend_on_the_text_alone():
    rng = random.Random(0)
    rows = [{"instruction": f"q{rng.randrange(5)}", "response": f"r{rng.randrange(5)}", "n": i} for i in range(60)]
    named = texts(read(rows), "id", "instruction", "response")
    assert len({id for id, *_ in named}) == 60
    changed = [row | {"human": 3, "system": "s", "group": "g"} for row in rng.sample(rows, 60)]
    assert sorted(texts(read(changed), "id", "instruction", "response")) == sorted(named)
    assert column(read(rows, filter={"n": 59}), "id") == [named[59][0]]


def test_items_that_share_instruction_and_context_are_one_group():
    pairs = [("q", "c"), ("q", "c"), ("q", "d"), ("qc", ""), (None, None), (None, None)]
    groups = column(read([{"instruction": q, "context": c, "response": "x"} for q, c in pairs]), "group")
    assert [groups.index(group) for group in groups] == [0, 0, 2, 3, 4, 5]


def test_reduce_gets_the_same_ids_and_groups_without_text():
    rows = [{"messages": chat(f"q{i % 3}", f"r{i % 4}")} for i in range(20)]
    without_text = read(rows, Need(task_for("pointwise").shape, ("quality",)))
    assert without_text == read(rows).drop_columns(["instruction", "response"])


def test_rows_without_text_are_each_their_own_group():
    items = read([{"human": 1}, {"human": 1}, {"human": 2}], Need(task_for("pointwise").shape, ("quality",)))
    assert column(items, "group") == column(items, "id")
    assert len(set(column(items, "id"))) == 3


def test_dev_and_tune_rows_tune():
    items = read([{"response": "x", "split": split} for split in ("dev", "Tune", "train", "test", None)])
    assert column(items, "split") == ["tune", "tune", "test", "test", "test"]


def test_a_conversation_is_split_at_its_last_assistant_turn(tmp_path):
    conversations = [
        chat("Hi", "Hello"),
        [{"role": "system", "content": "Be brief."}, *chat("Hi", "Hello", "Why?", "Manners", "Thanks")],
        [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": ""}],
        chat([{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}], "Three"),
    ]
    items = read(write(tmp_path / "a.jsonl", [{"messages": messages} for messages in conversations]))
    assert texts(items, "instruction", "response") == [
        ("Hi", "Hello"),
        ("System: Be brief.\n\nUser: Hi\n\nAssistant: Hello\n\nUser: Why?", "Manners"),
        ("Hi", ""),
        ("One\nTwo", "Three"),
    ]


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (chat("Hi"), "no assistant turn"),
        (chat("Hi", None), "no content"),
        (chat([{"type": "image_url", "image_url": "cat.png"}], "A cat"), "only text"),
        ([], "response is missing"),
    ],
)
def test_a_conversation_that_cant_be_judged_is_an_error_row(tmp_path, messages, reason):
    errors = column(read(write(tmp_path / "a.jsonl", [{"messages": messages}, {"messages": chat("a", "b")}])), "error")
    assert reason in errors[0]
    assert errors[1] is None


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Hi", "chosen": "Good", "rejected": "Bad"},
        {"prompt": "Hi", "chosen": chat("Hi", "Good"), "rejected": chat("Hi", "Bad")},
        {"prompt": chat("Hi"), "chosen": chat("Hi", "Good")[1:], "rejected": chat("Hi", "Bad")[1]},
        {"chosen": chat("Hi", "Good"), "rejected": chat("Hi", "Bad")},
    ],
)
def test_chosen_and_rejected_need_no_mapping(row):
    items = read([row], PAIR)
    assert texts(items, "instruction", "response_a", "response_b", "human.overall") == [("Hi", "Good", "Bad", 1)]


def test_the_label_follows_chosen_when_it_is_mapped_second():
    mapping = {"response_a": "rejected", "response_b": "chosen"}
    assert column(read([{"chosen": "x", "rejected": "y"}], PAIR, columns=mapping), "human.overall") == [0]
