import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from judge_ray.config import Config
from judge_ray.config.task import TaskConfig
from judge_ray.errors import InputError
from judge_ray.reduce.criterion_data import LogprobSource
from judge_ray.reduce.item_index import index_items
from judge_ray.reduce.survey import survey
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks import task_for, task_of_table
from tests.reducing import reduce_table
from tests.simulate_pointwise import Pair, reduce

LOGS = np.log([0.2, 0.3, 0.5]).tolist()


def row(name, **changes):
    cell = {"criterion": "c", "variant": "1-3", "role": "main"}
    return {"id": name, **cell, "labels": ["1", "2", "3"], "logprobs": LOGS} | changes


def table(*rows):
    return pa.Table.from_pylist(list(rows))


def means(reduction, variant="1-3"):
    outcome = reduction.outcomes["c"]
    return dict(zip(outcome.item_index.ids.to_pylist(), outcome.values[variant, "expected"], strict=True))


def test_the_kind_and_criteria_come_from_the_table():
    assert task_of_table(ds.dataset(table(row("a"), row("a", criterion="b"))), Config()) == (
        task_for("pointwise"),
        ["b", "c"],
    )
    assert task_of_table(ds.dataset(table(row("a", variant="A=a,B=b"))), Config()) == (task_for("pairwise"), ["c"])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (table(row("a")).drop_columns("role"), r"lacks the columns \['role'\]"),
        (table(row("a")).slice(0, 0), "no rows"),
        (table(row("a"), row("b"), row("b")), "'b'.*more than once"),
        (table(row("a"), row("a", variant="1 - 3")), "more than once"),
        (table(row("a"), row(None)), "no `id`"),
        (table(row("a"), row("b", criterion=None)), "no `criterion`"),
        (table(row(1.5)), "floats"),
        (table(row("a", logprobs=LOGS[:2])), "3 labels but 2 logprobs"),
        (table(row("a", logprobs="[-1, -2, -3]")), "list of floats"),
        (table(row("a", logprobs=["x", "y", "z"])), "Can't read"),
        (table(row("a"), row("b", labels=["0", "1", "2"])), "'b'.*has the labels"),
        (table(row("a", labels=["1", "1", "3"])), "has the labels"),
        (table(row("a", variant="1-4")), "has the labels"),
        (table(row("a", logprobs=[0.2, 0.3, 0.5])), "natural log"),
        (table(row("a", logprobs=[np.inf, -1, -1])), "natural log"),
        (table(row("a", role="judge")), "role 'judge'"),
        (table(row("a", role="assistant")), "same variants"),
        (table(row("a", variant="five")), "not a score range"),
        (table(row("a"), row("a", variant="A=a,B=b")), "mixes"),
        (table(row("a", variant="words", labels=["x", "y", "z"])), "task.words"),
        (table(row("a", prompt="one"), row("a", prompt="two")), "task.template"),
        (table(row("a", logprobs=[np.nan] * 3)), "No item can be judged.*NaN"),
    ],
)
def test_a_malformed_table_is_refused_with_the_cause(bad, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reduce(bad, None, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bad", [[np.nan] * 3, [-np.inf] * 3, [None] * 3, None, [], [-1, np.nan, -1], [-20.0] * 3])
def test_a_row_with_no_usable_probabilities_is_an_error_and_never_a_score(bad, tmp_path):
    reduction = reduce(table(row("a"), row("b", logprobs=bad), row("c")), None, tmp_path)
    assert reduction.failed["id"].to_pylist() == ["b"] and reduction.details["items_left_out"] == 1
    assert set(pq.read_table(tmp_path / "judgments.parquet")["id"].to_pylist()) == {"a", "c"}


def test_an_item_that_lacks_a_variant_is_left_out_of_that_criterion_only(tmp_path):
    other = {"variant": "0-2", "labels": ["0", "1", "2"]}
    rows = row("a"), row("b"), row("a", **other), row("a", criterion="d"), row("b", criterion="d")
    reduction = reduce(table(*rows), None, tmp_path)
    assert reduction.failed.to_pylist() == [{"id": "b", "reason": "c, 0-2, main: the table has no row"}]
    assert [len(outcome.item_index) for outcome in reduction.outcomes.values()] == [1, 2]


def test_one_impossible_label_is_no_error(tmp_path):
    rows = [row(name, role=role, logprobs=[-np.inf, *LOGS[1:]]) for name in "ab" for role in ("main", "assistant")]
    reduction = reduce(table(*rows), None, tmp_path)
    assert means(reduction)["a"] == pytest.approx(2.625)
    assert np.isfinite(list(reduction.outcomes["c"].values.values())).all()


def test_labels_may_come_in_any_order_and_ids_as_integers(tmp_path):
    found = means(reduce(table(row(7), row(8, labels=["3", "1", "2"])), None, tmp_path))
    assert found == pytest.approx({"7": 2.3, "8": 1.9})


def test_an_unknown_label_is_not_zero_and_is_reported(tmp_path):
    rows = row("a", bound=None), row("b", logprobs=[None, *LOGS[1:]], bound=np.log(0.1))
    reduction = reduce(table(*rows), None, tmp_path)
    assert means(reduction)["b"] == pytest.approx((0.05 + 0.6 + 1.5) / 0.85)
    assert "1 of 2 rows (50.0%)" in reduction.summary


def test_words_take_their_values_from_the_config(tmp_path):
    config = Config(task=TaskConfig(words={"good": 10, "poor": 0, "fair": 4}))
    words = table(row("a", variant="words", labels=["good", "fair", "poor"]))
    assert means(reduce(words, None, tmp_path, config), "words") == pytest.approx({"a": 3.2})


def test_only_the_audited_prompt_is_scored(tmp_path):
    both = table(row("a", prompt="one"), row("a", prompt="two", logprobs=LOGS[::-1]), row("x", prompt="contextual"))
    assert means(reduce(both, None, tmp_path, provenance=Provenance(template="one"))) == pytest.approx({"a": 2.3})
    assert means(reduce(both, None, tmp_path, Config(task=TaskConfig(template="two")))) == pytest.approx({"a": 1.7})


def test_extras_are_aligned_with_the_items_and_probes_keep_their_own_rows():
    rows = [row("a", prompt="t"), row("b", prompt="t"), row("b", prompt="instructed"), row("x", prompt="contextual")]
    logprobs = ds.dataset(table(*rows))
    source = LogprobSource(logprobs, survey(logprobs), "t", TaskConfig(), task_for("pointwise").reducer)
    data, _ = source.load("c", index_items(source.ids("t"), None, seed=0)[0])
    np.testing.assert_array_equal(data.extras["instructed"]["c", "1-3", "main"], [[np.nan] * 3, LOGS])
    np.testing.assert_array_equal(data.probes["contextual"]["c", "1-3", "main"], [LOGS])


def test_shuffled_rows_in_many_files_and_other_types_give_the_same_files(tmp_path, monkeypatch):
    logprobs, items = Pair(ranges=("1-5", "0-10"), criteria=("a", "b")).sample(12, 4)
    reduce(logprobs, items, tmp_path / "first")
    rng = np.random.default_rng(0)
    shuffled = logprobs.take(rng.permutation(len(logprobs)))
    shuffled = shuffled.set_column(2, "variant", shuffled["variant"].dictionary_encode())
    layout = {"partitioning": ["criterion"], "partitioning_flavor": "hive", "max_rows_per_file": 50}
    ds.write_dataset(shuffled, tmp_path / "parts", format="parquet", max_rows_per_group=20, **layout)
    monkeypatch.setattr("judge_ray.reduce.criterion_data.PIECE_ROWS", 30)
    parts, second = ds.dataset(tmp_path / "parts", partitioning="hive"), Folder.at(str(tmp_path / "second"))
    reduce_table(parts, items.take(rng.permutation(48)), Config(), Provenance(), second)
    for name in ("judgments.parquet", "metrics.parquet", "differences.parquet", "calibrators/a.json"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
