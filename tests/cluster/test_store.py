"""Run folders and input on a real S3 server, and on an emulator of Google Cloud Storage."""

import gzip
import json
import os
import pickle
import socket
import sys
import uuid

import pyarrow as pa
import pytest

from judge_ray.config.data import DataConfig
from judge_ray.data import Need, read_items
from judge_ray.errors import InputError, RunError
from judge_ray.runs import folder as folders
from judge_ray.runs import lock
from judge_ray.runs.folder import Folder, locate, within
from judge_ray.runs.run import Run
from judge_ray.tasks import task_for
from tests.cluster.servers import Machine, free_ports, until
from tests.running import judge_ray
from tests.scripted import judge, summaries


@pytest.fixture(scope="module")
def gcs():
    """An anonymous client looks for no credentials."""
    pytest.importorskip("gcp_storage_emulator")
    (port,) = free_ports(1)
    options = ["--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=my-bucket"]
    machine = Machine([sys.executable, "-m", "gcp_storage_emulator", "start", *options], {})
    try:
        until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, machine.process)
        yield f"gs://anonymous@my-bucket?endpoint_override=127.0.0.1:{port}&scheme=http"
    finally:
        machine.remove()


@pytest.fixture(params=["bucket", "gcs"])
def folder(request):
    store = request.getfixturevalue(request.param)
    return Folder.at(within(store if request.param == "gcs" else store.uri("store"), uuid.uuid4().hex))


def ids(path):
    tables = read_items(DataConfig(path=path), Need(task_for("pointwise").shape, ("coherence",), ("response",)), 0)
    return pa.concat_tables(tables)["id"].to_pylist()


def test_items_are_read_from_an_object_a_folder_and_a_glob(bucket):
    rows = list(summaries(12))
    lines = [(json.dumps(row) + "\n").encode() for row in rows]
    first = bucket.put("données 1/a.jsonl", b"".join(lines[:4]))
    bucket.put("données 1/day=2/b.jsonl.gz", gzip.compress(b"".join(lines[4:])))
    bucket.put("données 1/_SUCCESS", b"")
    Folder.at(bucket.uri("tables")).write_table("items.parquet", pa.Table.from_pylist(rows))
    expected = [row["id"] for row in rows]
    assert ids(first) == expected[:4]
    assert ids(bucket.uri("données 1")) == expected
    assert ids(bucket.uri("données 1/*/*.gz")) == expected[4:]
    assert ids(bucket.uri(f"tables/*.parquet?endpoint_override={bucket.endpoint}&scheme=http")) == expected
    with pytest.raises(InputError, match="No data file is at s3://my-bucket/absent"):
        ids(bucket.uri("absent"))


@pytest.mark.parametrize("uri", ["nosuch://name:hunter2@host/x", "nosuch://host/x?sig=hunter2"])
def test_a_bad_uri_is_reported_without_its_key(uri):
    with pytest.raises(InputError, match="nosuch://host/x") as caught:
        locate(uri)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__suppress_context__


def test_a_name_goes_before_a_uris_options():
    assert within("s3://b/run/?region=x", "seed=1") == "s3://b/run/seed=1?region=x"
    assert within("runs/why?", "cache") == "runs/why?/cache"


def test_a_folder_travels_to_actors_without_its_keys(bucket):
    folder = Folder.at(bucket.uri("run"))
    assert bucket.env["AWS_SECRET_ACCESS_KEY"].encode() not in pickle.dumps(folder)


def test_a_file_is_whole_or_absent(folder):
    folder.write_text("kept", "old")
    with pytest.raises(KeyboardInterrupt), folder.create("kept") as stream:
        stream.write(b"half")
        stream.flush()
        assert folder.read_text("kept") == "old"
        raise KeyboardInterrupt
    assert folder.read_text("kept") == "old"
    assert folder._entries() == ["kept"]


def test_a_file_too_large_for_the_stores_own_copy_is_streamed(bucket, monkeypatch):
    folder = Folder.at(bucket.uri("large"))
    monkeypatch.setattr(folders, "MAX_COPY_BYTES", 1000)
    text = os.urandom(6 << 20).hex()
    with (folder / "a").create("large") as stream:
        stream.write(text.encode())
    (folder / "a").move("large", folder / "b")
    assert (folder / "b").read_text("large") == text
    assert (folder / "a")._entries() == []


def test_a_live_claim_refuses_a_second_run(folder, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.2)
    with lock.exclusive(folder), pytest.raises(RunError, match="Another run is writing"), lock.exclusive(folder):
        pass
    assert (folder / "claims").names() == []


def test_a_dead_runs_claim_lapses(folder, monkeypatch):
    monkeypatch.setattr(lock, "LAPSE_SECONDS", 0.5)
    (folder / "claims").write_text(killed := "dead" * 8, "last words")
    with lock.exclusive(folder):
        assert killed not in (folder / "claims").names()


def test_wrong_keys_are_a_mistake_and_are_not_shown(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with (
        pytest.raises(InputError, match="Can't write to s3://my-bucket/denied") as caught,
        lock.exclusive(Folder.at(bucket.uri("denied"))),
    ):
        pass
    assert "hunter2" not in str(caught.value)


@pytest.mark.usefixtures("full_only")
def test_an_audit_reads_from_and_resumes_in_google_cloud_storage(gcs, tmp_path):
    Folder.at(within(gcs, "items")).write_table("all.parquet", pa.Table.from_pylist(list(summaries(24))))
    overrides = [*judge(tmp_path), f"data.path='{within(gcs, 'items')}'", f"output='{within(gcs, 'run')}'"]
    assert "192 computed, 0 reused" in judge_ray("score", *overrides)
    assert "0 computed, 192 reused" in judge_ray("audit", *overrides)
    assert Run.open(within(gcs, "run")).judgments["id"].nunique() == 24
