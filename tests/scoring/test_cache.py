"""The cache's parts: compaction, other runs at the same time, and the first version's."""

import errno
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from judge_ray.runs.folder import Folder
from judge_ray.scoring.partitions import partitions_at
from judge_ray.scoring.store import ROWS, Store

MODEL, SLOT = "model", 7
ORDERS = [index << 56 for index in range(256)]
ITEMS = pa.table({"order": pa.array(ORDERS, pa.uint64())})


def rows(orders, **values):
    answer = {"slot": SLOT, "logprobs": None if "error" in values else [-1.0, -1.0], "run": "a", **values}
    return pa.Table.from_pylist([{"order": order, "content": order, **answer} for order in orders], ROWS)


def stored(store):
    return sorted(store.read(ITEMS, [SLOT])["content"].to_pylist())


@pytest.fixture
def store(tmp_path):
    return Store(Folder.at(str(tmp_path)), [MODEL])


@pytest.fixture
def whole(store):
    return partitions_at(store.folder, [0])[0]


def test_compaction_keeps_one_answer_and_each_runs_error_in_one_file(store, whole, tmp_path):
    parts = [rows(ORDERS[:9]), rows(ORDERS[5:20], run="b"), rows(ORDERS[:1], logprobs=[0.0, 0.0])]
    for part in [*parts, *(rows(ORDERS[30:31], error="busy", run=run) for run in "aab")]:
        store.add(MODEL, whole, part)
    store.compact(whole)
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
    assert stored(store) == [*ORDERS[:20], ORDERS[30], ORDERS[30]]
    assert store.read(ITEMS[:1], [SLOT])["logprobs"].to_pylist() == [[-1.0, -1.0]]


@pytest.mark.parametrize("deleted", range(4))
def test_compaction_that_is_cut_short_loses_nothing(store, whole, monkeypatch, deleted):
    for start in range(4):
        store.add(MODEL, whole, rows(ORDERS[start::4]))
    delete, allowed = Folder.delete, iter(range(deleted))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Folder, "delete", lambda *arguments: (next(allowed), delete(*arguments)))
        store.compact(whole)
    assert set(stored(store)) == set(ORDERS)
    store.compact(whole)
    assert stored(store) == ORDERS


def test_runs_that_add_and_compact_at_once_always_find_their_own_work(store, whole):
    def run(orders):
        for count in range(4, len(orders) + 1, 4):
            store.add(MODEL, whole, rows(orders[count - 4 : count]))
            assert set(stored(store)) >= set(orders[:count])
            store.compact(whole)

    shuffled = random.Random(0).sample(ORDERS, len(ORDERS))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, [shuffled[start::4] for start in range(4)]))
    store.compact(whole)
    assert stored(store) == ORDERS


def test_work_is_found_under_other_partitions_and_in_the_first_version(store, whole, tmp_path):
    low, high = partitions_at(store.folder, [0, 1 << 63])
    store.add(MODEL, low, rows(ORDERS[:100]))
    store.add(MODEL, whole, rows(ORDERS[100:200]))
    name = f"{ORDERS[200]:016x}-{ORDERS[255]:016x}-0123456789ab.parquet"
    Folder.at(str(tmp_path / "v1" / MODEL)).write_table(name, rows(ORDERS[200:]))
    for partition in (low, high, whole):
        store.compact(partition)
    assert stored(store) == ORDERS
    assert sorted(store.read(ITEMS[150:210], [SLOT])["content"].to_pylist()) == ORDERS[150:210]
    assert (tmp_path / "v1" / MODEL / name).exists()


@pytest.mark.parametrize("damage", [lambda whole: whole[:100], lambda whole: whole[:4] + bytes(60) + whole[64:]])
def test_a_part_that_cannot_be_read_is_passed_over_and_not_deleted(store, whole, tmp_path, damage):
    store.add(MODEL, whole, rows(ORDERS[:100]))
    (part,) = tmp_path.rglob("*.parquet")
    content = part.read_bytes()
    part.write_bytes(damage(content))
    for orders in (ORDERS[100:200], ORDERS[200:]):
        store.add(MODEL, whole, rows(orders))
    store.compact(whole)
    assert stored(store) == ORDERS[100:]
    part.write_bytes(content)  # The copy ends.
    assert stored(store) == ORDERS


def test_a_cache_on_a_read_only_disk_is_read(store, whole, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    for orders in (ORDERS[:100], ORDERS[100:]):
        store.add(MODEL, whole, rows(orders))
    monkeypatch.setattr(Folder, "create", refuse)
    store.compact(whole)
    assert stored(store) == ORDERS
