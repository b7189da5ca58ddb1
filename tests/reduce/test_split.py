import numpy as np
import pyarrow as pa
import pytest

from judge_ray.config import Config
from judge_ray.config.data import DataConfig
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.reduce.item_index import index_items
from judge_ray.reduce.reducer import ReduceSettings
from judge_ray.runs.provenance import Provenance
from tests.simulate_pointwise import text


def items(groups, size=4, **columns):
    row = np.arange(groups * size)
    return pa.table({"id": text(row), "group": text(row // size), **columns})


def indexed(ids, table, **settings):
    given = ReduceSettings.of(Config(**settings), Provenance())
    return index_items(ids, table, given.seed, given.method.tune_share, given.narrowed)


def item_index(table, **settings):
    return indexed(table["id"].combine_chunks(), table, **settings)[0]


def tuning_groups(found):
    return set(found.items["group"].filter(found.tune).to_pylist())


def test_the_split_depends_on_names_and_seed_and_not_on_row_order():
    table = items(30)
    shuffled = table.take(np.random.default_rng(0).permutation(120))
    assert (
        tuning_groups(item_index(table))
        == tuning_groups(item_index(shuffled))
        != tuning_groups(item_index(table, seed=1))
    )


def test_the_split_is_the_same_in_every_process_and_release():
    assert tuning_groups(item_index(items(10))) == {"0", "2", "3", "5", "6"}


@pytest.mark.parametrize(
    ("groups", "size", "tuning"),
    [(1, 5, 1), (2, 5, 1), (3, 5, 1), (10, 16, 5), (100, 16, 25), (40, 500, 10), (5000, 2, 500)],
)
def test_the_tuning_share_falls_from_half_to_a_tenth_in_whole_groups(groups, size, tuning):
    found = item_index(items(groups, size))
    assert len(tuning_groups(found)) == tuning and found.tune.sum() == tuning * size


def test_a_given_share_is_used():
    assert len(tuning_groups(item_index(items(100), method=MethodConfig(tune_share=0.29)))) == 29


@pytest.mark.parametrize("seed", range(5))
def test_a_few_labelled_groups_are_shared_between_both_sides(seed):
    found = item_index(items(2000, 1, **{"human.x": [1.0] * 6 + [None] * 1994}), seed=seed)
    assert found.tune[~np.isnan(found.human("x"))].sum() == 3


def test_a_mapped_split_wins():
    assert tuning_groups(item_index(items(10, 1, split=["tune"] + ["test"] * 9))) == {"0"}


@pytest.mark.parametrize("side", ["tune", "test"])
def test_a_mapped_split_with_one_side_gives_way_and_says_so(side):
    table = items(10, 1, split=[side] * 10)
    found, notes = indexed(table["id"].combine_chunks(), table)
    assert found.tune.sum() == 5 and "one side" in notes[0]


def test_a_mapped_split_that_cuts_groups_is_pointed_out():
    table = items(3, 2, split=["tune", "test"] * 3)
    assert "3 groups on both sides" in indexed(table["id"].combine_chunks(), table)[1][0]


def test_a_bounded_fit_takes_whole_tuning_groups():
    found = item_index(items(100))
    rows = found.fitting_rows(20)
    assert len(rows) == 20 and found.tune[rows].all() and len(set(found.groups[rows])) == 5


def test_ids_that_the_data_lacks_are_named_unless_the_data_was_narrowed():
    ids = pa.array(["0", "1", "stray"])
    with pytest.raises(InputError, match="stray"):
        indexed(ids, items(2))
    assert indexed(ids, items(2), data=DataConfig(limit=8))[0].ids.to_pylist() == ["0", "1"]
