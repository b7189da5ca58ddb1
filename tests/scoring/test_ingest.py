"""Ingest by fragments gives the items and the errors of one reader in the driver."""

import csv
import gzip
import json
import random
from contextlib import nullcontext
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray

from judge_ray.config.cluster import ClusterConfig
from judge_ray.config.data import DataConfig
from judge_ray.data.fragments import split
from judge_ray.data.items import open_input
from judge_ray.data.layout import LaterLabels
from judge_ray.errors import InputError
from judge_ray.prompts.questions import Reads
from judge_ray.runs.folder import Folder
from judge_ray.scoring import ingest, partitions, shuffle
from judge_ray.scoring.input import Input, open_dataset
from judge_ray.scoring.workers import Workers
from tests.data.reading import POINT, write

READS = Reads(POINT.required, POINT.optional, ())
MISTAKES = [{"id": "i0"}, {"id": None}, {"human": "good"}]


def random_rows(draw):
    """Few enough texts that many repeat. Some rows can't be judged, and now and then one stops the run."""
    with_ids, with_context, labelled = draw.random() < 0.5, draw.random() < 0.7, draw.choice([0, 0.1, 0.9])
    rows = [
        {
            **({"id": f"i{index}"} if with_ids else {}),
            **({"context": f"Text {draw.randrange(12)}\nin two lines, é語"} if with_context else {}),
            "response": None if draw.random() < 0.05 else f"Reply {draw.randrange(15)}",
            "human": str(draw.randint(1, 5)) if draw.random() < labelled else None,
            "kind": "xy"[index > 30 and draw.random() < 0.5],
        }
        for index in range(draw.randint(1, 120))
    ]
    for _ in range(draw.choice([0, 0, 0, 0, 0, 1, 2])):
        row = draw.choice(rows)
        row.update({key: value for key, value in draw.choice(MISTAKES).items() if key in row})
    return rows


def write_file(path, rows, names, draw):
    if path.suffix == ".parquet":
        table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(names, pa.string())))
        pq.write_table(table, path, row_group_size=draw.randint(3, 20))
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(rows)
    else:
        lines = [json.dumps({k: v for k, v in row.items() if v is not None}, ensure_ascii=False) for row in rows]
        if lines and draw.random() < 0.1:
            odd = draw.choice(['{"response": "cut', json.dumps(rows[0] | {"id": "tall", "late": 1.5}, indent=90)])
            lines.insert(draw.randrange(len(lines)) + 1, odd)
        text = "".join(line + draw.choice(["\n", "\n", "\r\n", "\n\n"]) for line in lines)[: draw.choice([None, -1])]
        path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def random_input(folder, seed):
    draw = random.Random(seed)
    rows, suffix = random_rows(draw), draw.choice(["jsonl", "jsonl", "jsonl.gz", "parquet", "csv"])
    explode = suffix == "jsonl" and "id" not in rows[0] and draw.random() < 0.4
    if explode:
        rows = [{**row, "response": [row["response"]] * draw.randrange(3)} for row in rows]
    cuts = sorted(draw.choices(range(len(rows) + 1), k=draw.randrange(4)))
    folder.mkdir()
    for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(rows)], strict=True)):
        write_file(folder / f"{number}.{suffix}", rows[start:stop], list(rows[0]), draw)
    data = DataConfig(
        path=str(folder),
        explode=["response"] * explode,
        filter=draw.choice([{}, {}, {"kind": "y"}]),
        limit=draw.choice([None, None, None, None, 25]),
        sample=draw.choice([None, None, 20]),
    )
    probes = draw.choice([(), ("contextual", "domain_context")])
    given = Input(data, replace(POINT, source=draw.random() < 0.3), READS, seed, probes=probes)
    if draw.random() < 0.3 and isinstance(items := expected(given), pa.Table):
        ids = draw.choices(items.filter(items["probe"].is_null())["id"].to_pylist(), k=3) + ["no"] * (seed % 4 == 0)
        later = LaterLabels(frozenset(ids), tuple((id, f"labels.csv, line {at}") for at, id in enumerate(ids)))
        given = replace(given, need=replace(given.need, later=later))
    return given


def expected(given):
    try:
        return pa.concat_tables(given.items()).sort_by("order")
    except InputError as error:
        return str(error)


def ingested(given, path):
    out = Folder.at(str(path))
    try:
        count = ingest.ingest(given, out, out / ".logs", ClusterConfig()).items
    except InputError as error:
        return str(error)
    tables = [(each, each.read(lambda _: True)) for each in partitions.stored_partitions(out)]
    assert all(each.low <= order <= each.high for each, table in tables for order in table["order"].to_pylist())
    assert sum(table["probe"].null_count for _, table in tables) == count
    assert not out.has(".scratch")
    return pa.concat_tables(table for _, table in tables)


@pytest.fixture
def all_large(monkeypatch):
    for name, value in {"FRAGMENT_BYTES": 1500, "SMALL_BYTES": 0, "SMALL_LIMIT": 0, "HELD_BYTES": 0}.items():
        monkeypatch.setattr(ingest, name, value)


@pytest.mark.usefixtures("all_large")
def test_fragments_give_the_items_and_errors_of_one_reader(tmp_path, monkeypatch, full):
    """The passes run in this process, so that many inputs can be tried."""
    monkeypatch.setattr(ingest, "workers", lambda *_: nullcontext(Workers()))
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 30)
    monkeypatch.setattr(partitions, "ROW_GROUPS", 4)
    monkeypatch.setattr(shuffle, "FILE_BYTES", 2000)
    outcomes = []
    for seed in range(1000 if full else 100):
        given = random_input(tmp_path / f"in{seed}", seed)
        outcomes.append(expected(given))
        assert ingested(given, tmp_path / f"out{seed}") == outcomes[-1], seed
    errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
    assert len(errors) < len(outcomes) / 2
    for cause in (
        "Duplicate id",
        "id is empty",
        "not a number",
        "not valid JSON",
        "matches data.filter",
        "no item has",
    ):
        assert any(cause in error for error in errors), cause


@pytest.mark.usefixtures("all_large", "ray_running")
def test_ray_tasks_give_the_same_items_and_name_a_duplicate_in_another_file(tmp_path):
    rows = [{"id": str(index), "context": f"Text {index % 7}", "response": f"Reply {index % 9}"} for index in range(80)]
    write(tmp_path / "in" / "a.jsonl", [*rows[:70], {"id": "lacking"}])
    write(tmp_path / "in" / "b.jsonl", rows[70:])
    given = Input(DataConfig(path=str(tmp_path / "in"), columns={"id": None}), POINT, READS, probes=["domain_context"])
    assert len(split(open_input(given.data, POINT, None), ingest.FRAGMENT_BYTES)) > 2
    assert ingested(given, tmp_path / "out") == expected(given)

    write(tmp_path / "in" / "c.jsonl", rows[60:61])
    given = replace(given, data=replace(given.data, columns={}))
    assert "a.jsonl, line 61 and" in ingested(given, tmp_path / "again") == expected(given)


@pytest.mark.usefixtures("all_large", "ray_running")
def test_a_ray_data_set_is_read_where_its_blocks_are(tmp_path, monkeypatch):
    rows = [{"context": f"Text {at % 7}", "response": f"Reply {at % 9}" if at != 77 else None} for at in range(200)]
    given = Input(DataConfig(), POINT, READS, table=open_dataset(ray.data.from_items(rows, override_num_blocks=4)))
    monkeypatch.setattr("judge_ray.scoring.input.read_tables", None)  # Only in the driver.
    assert ingested(given, tmp_path) == expected(replace(given, table=pa.Table.from_pylist(rows)))


@pytest.mark.usefixtures("all_large", "ray_running")
def test_a_file_that_only_the_driver_sees_is_read_by_the_driver(tmp_path):
    path = write(tmp_path / "items.jsonl", [{"response": f"Reply {index}"} for index in range(150)])
    with path.open() as file:
        given = Input(DataConfig(path=f"/proc/self/fd/{file.fileno()}", format="jsonl"), POINT, READS)
        assert ingested(given, tmp_path / "out") == expected(given)


def test_a_document_is_split_only_if_it_is_larger_than_a_partition():
    draw = random.Random(0)
    sizes = {draw.getrandbits(32): size for size in [1000, *[7] * 300]}
    order = [document << 32 | draw.getrandbits(32) for document, size in sizes.items() for _ in range(size)]
    lows = partitions.divide(pa.table({"order": pa.array(order, pa.uint64()), "load": [0.01] * len(order)}))
    places = [sum(low <= each for low in lows) for each in order]
    assert max(map(places.count, set(places))) <= 100
    assert len(set(places)) == len(lows) <= 2 * len(order) / 100
    assert len({(each >> 32, place) for each, place in zip(order[1000:], places[1000:], strict=True)}) == 300
