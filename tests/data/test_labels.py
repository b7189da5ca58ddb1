from dataclasses import replace

import pytest

from judge_ray.data import Need
from judge_ray.errors import InputError
from judge_ray.tasks import task_for
from tests.data.reading import PAIR, POINT, column, read

TWO = replace(POINT, criteria=("fluency", "depth"))


def pairs(labels, name="label"):
    return [{"response_a": "x", "response_b": "y", name: label} for label in labels]


@pytest.mark.parametrize("name", ["human", "label", "winner"])
def test_evident_pairwise_labels_need_no_mapping(name):
    labels = {"A": 1, "model_a": 1, "Response B": 0, " b ": 0, "tie (bothbad)": 0.5, "Tie": 0.5, "": None, None: None}
    assert column(read(pairs(labels, name), PAIR), "human.overall") == list(labels.values())


@pytest.mark.parametrize("label", [0, 1, 2, "1", True, "left"])
def test_other_pairwise_labels_need_a_stated_mapping(label):
    with pytest.raises(InputError, match=r"row 2: 'label' is .*data.labels.a=1"):
        read(pairs([None, label]), PAIR)
    assert "human.overall" not in read(pairs([label]), PAIR, columns={"human": None}).column_names


@pytest.mark.parametrize("labels", [[1, 2, 0, None], [1.0, 2.0, 0.0, float("nan")], ["1.0", "2", "0", "NA"]])
def test_a_stated_mapping_matches_numbers_however_they_are_stored(labels):
    items = read(pairs(labels), PAIR, labels={"a": "1", "b": 2, "tie": ["0", "3"]})
    assert column(items, "human.overall") == [1, 0, 0.5, None]


@pytest.mark.parametrize(
    ("labels", "message"),
    [({"a": "B"}, "row 2: 'label' is 'a'"), ({"a": 1, "b": "1"}, "two sides"), ({"draw": 0}, "not a side")],
)
def test_a_mapping_that_leaves_doubt_is_refused(labels, message):
    with pytest.raises(InputError, match=message):
        read(pairs(["B", "A"]), PAIR, labels=labels)


def test_words_can_be_given_scores():
    rows = [{"response": "x", "human": word} for word in ("Good", "poor", "2", "n/a")]
    assert column(read(rows, labels={"good": "4", "poor": 1}), "human.quality") == [4, 1, 2, None]


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ({"fluency": 1, "Depth": 2}, {}),
        ({"human": {"fluency": 1, "depth": 2}}, {}),
        ({"scores": {"fluency": 1, "depth": 2}}, {"columns": {"human": "scores"}}),
        ({"fluency": 1, "depth": 9, "expert": 2}, {"human": {"depth": "expert"}}),
    ],
)
def test_each_criterion_finds_its_labels(row, settings):
    items = read([{"response": "x", **row}], TWO, **settings)
    assert (column(items, "human.fluency"), column(items, "human.depth")) == ([1], [2])


def test_one_column_cant_label_two_criteria():
    with pytest.raises(InputError, match=r"data\.human\.fluency=COLUMN"):
        read([{"response": "x", "human": 3}], TWO)


def test_a_judges_own_scores_are_not_taken_for_human_labels():
    scores = {"quality": "quality", "quality_0-4": "low", "quality_-2-2": "low"}
    items = read([{"quality": 4, "low": 2}], Need(task_for("pointwise").shape, ("quality",)), scores=scores)
    assert items.drop_columns(["row", "id", "group", "error"]).to_pylist() == [
        {"score.quality": 4, "score.quality.0-4": 2, "score.quality.-2-2": 2}
    ]


def test_an_unparsable_verdict_is_null_but_an_unknown_spelling_is_refused():
    need = Need(task_for("pairwise").shape, ("overall",))
    rows = [{"verdict_ab": verdict} for verdict in ("a", "B", "tie", "I can't say", None)]
    assert column(read(rows, need), "verdict_ab") == [1, 0, 0.5, None, None]
    for verdict in ("first", 1):
        with pytest.raises(InputError, match=r"data\.labels\.a"):
            read([{"verdict_ab": verdict}], need)


def test_without_criteria_no_labels_are_looked_for():
    items = read(pairs([2]), replace(PAIR, criteria=()), columns={"human": "vote"}, human_path="absent.csv")
    assert not [name for name in items.column_names if name.startswith("human")]
