"""Jobs submitted from a "laptop" to a real head and two workers, with a real S3 server."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from judge_ray.runs.folder import Folder
from tests.cluster.engine import held, judge
from tests.cluster.manifests import ray_resource
from tests.cluster.servers import until
from tests.running import ROOT, judge_ray, logprobs, record, start
from tests.scripted import summaries, write_jsonl

LAPTOP_KEYS = {
    "HF_TOKEN": "hf_onlyOnTheLaptop",
    "OPENAI_API_KEY": "sk-onlyOnTheLaptop",
    "AWS_SECRET_ACCESS_KEY": "notTheBucketsKey",
}
AWKWARD = [
    "data.path=my items; (1).jsonl",
    "task.ranges=[1-5, 2-6]",
    r"""task.rubrics.coherence='It\'s "clear"; touch ran && $(touch ran) `touch ran` \ é, \${HOME}'""",
    "task.system=${oc.env:GREETING}",
]


class Laptop:
    """A folder with the user's files, and an audit that was run there."""

    def __init__(self, folder):
        self.folder, self.hold = folder, folder / "hold"
        self.env = {**LAPTOP_KEYS, "GREETING": "Be fair."}
        write_jsonl(folder / "my items; (1).jsonl", summaries(96))
        template = (ROOT / "judge_ray/prompts/templates/pointwise/range_last.jinja").read_text()
        (folder / "mine.jinja").write_text(f"My own opening.\n{template}")
        self.overrides = [*self.judge(), *AWKWARD, f"task.template={folder / 'mine.jinja'}"]
        self.run("audit", *self.overrides, "output=local")
        self.local = folder / "local"

    def judge(self):
        return judge(self.folder / "judge", hold=self.hold, hold_after=8)

    def run(self, *arguments, **options):
        return judge_ray(*arguments, cwd=self.folder, env=self.env, **options)

    def submit(self, cluster, *arguments, code=0, env=None):
        process = self.begin(cluster, *arguments, env=env)
        output, _ = process.communicate()
        assert process.returncode == code, output
        return output

    def begin(self, cluster, *arguments, env=None):
        env = {**self.env, **cluster.client_env, "RAY_ADDRESS": cluster.url, **(env or {})}
        return start("submit", *arguments, cwd=self.folder, env=env)


@pytest.fixture(scope="module")
def shared_laptop(tmp_path_factory, bucket):
    return Laptop(tmp_path_factory.mktemp("laptop"))


@pytest.fixture
def laptop(shared_laptop):
    yield shared_laptop
    for file in shared_laptop.folder.glob("hold*"):
        file.unlink()


def assert_same_audit(remote, local):
    pd.testing.assert_frame_equal(logprobs(remote), logprobs(local))
    for name in ("judgments.parquet", "metrics.parquet", "errors.parquet"):
        pd.testing.assert_frame_equal(pd.read_parquet(remote / name), pd.read_parquet(local / name))
    configs = [{**yaml.safe_load((folder / "config.yaml").read_text()), "output": None} for folder in (remote, local)]
    assert configs[0] == configs[1]


def assert_no_secret(cluster, output, run_folder):
    secrets = [cluster.token, *LAPTOP_KEYS.values()]
    secrets += [cluster.keys[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY")]
    files = [*cluster.log_files(), *(file for file in run_folder.rglob("*") if file.is_file())]
    assert any(file.name.startswith("job-driver-") for file in files)
    assert any(file.parent == run_folder / "logs" for file in files)
    places = {"output": output.encode(), "jobs": json.dumps(cluster.jobs()).encode()}
    for place, content in (places | {file: file.read_bytes() for file in files}).items():
        assert not [secret for secret in secrets if secret.encode() in content], place


def gauge(cluster, name, run):
    values = re.findall(rf'^ray_judge_ray_{name}\{{.*run="{run}".*\}} (\S+)$', cluster.metrics(), re.MULTILINE)
    return sum(map(float, values))


def test_an_audit_that_loses_a_worker_equals_a_local_one(cluster, laptop, bucket, tmp_path):
    laptop.hold.touch()
    uri = bucket.uri("survivor")
    process = laptop.begin(cluster, "audit", *laptop.overrides, f"output={uri}")
    until(lambda: len(held(laptop.hold)) == 2, process)
    actors = held(laptop.hold)
    for worker in cluster.workers:  # Each node runs the code that was sent, from a folder of its own.
        assert sum(Path(actor["code"]).is_relative_to(worker.folder) for actor in actors) == 1
    for name in ("items_total", "tokens_total"):
        until(lambda name=name: gauge(cluster, name, uri) > 0, process)
    until(lambda: 0 < gauge(cluster, "progress", uri) < 1 and 0 < gauge(cluster, "items_left", uri) < 96, process)
    assert "ray_judge_ray_tokens_per_second{" in cluster.metrics()

    cluster.kill_worker(cluster.workers[0])
    laptop.hold.unlink()
    output, _ = process.communicate()
    assert process.returncode == 0, output
    assert "96 items, 0 failed" in output

    remote = bucket.fetch("survivor", tmp_path / "remote")
    assert_same_audit(remote, laptop.local)
    assert {name.split("/")[1] for name in record(remote)["items_by_actor"]} == {each["node"][:8] for each in actors}
    assert len({each["node"] for each in actors}) == 2
    rubric = yaml.safe_load((remote / "config.yaml").read_text())["task"]["rubrics"]["coherence"]
    assert rubric == r"""It's "clear"; touch ran && $(touch ran) `touch ran` \ é, ${HOME}"""
    assert not list(cluster.head.folder.rglob("ran"))
    assert_no_secret(cluster, output, remote)


@pytest.mark.usefixtures("full_only")
def test_a_new_cluster_resumes_an_audit_and_an_apply(cluster, laptop, bucket, tmp_path):
    more = write_jsonl(laptop.folder / "more.jsonl", summaries(160, seed=1))
    Folder.at(bucket.uri("inputs")).write_text("more.jsonl", more.read_text())
    laptop.run("apply", "audit=local", "data.path=more.jsonl", "output=applied")
    one_actor = ["actors=1", "cluster.cpus_per_actor=1"]  # So that the two jobs run side by side.
    commands = {
        "audit": [*laptop.overrides, *one_actor],
        "apply": ["audit=local", f"data.path={bucket.uri('inputs')}", *one_actor],
    }

    def begin_both():
        return [laptop.begin(cluster, name, *rest, f"output={bucket.uri(name)}") for name, rest in commands.items()]

    laptop.hold.touch()
    first = begin_both()
    until(lambda: len(held(laptop.hold)) == 2, *first)
    for process in first:
        process.send_signal(signal.SIGINT)
        assert "The job is still running" in process.communicate()[0]
    assert sum(job["status"] == "RUNNING" for job in cluster.jobs()) == 2
    cluster.kill()
    laptop.hold.unlink()

    cluster.start()
    cluster.add_workers(2)
    for name, process in zip(commands, begin_both(), strict=True):
        output, _ = process.communicate()
        assert process.returncode == 0, output
        remote = bucket.fetch(name, tmp_path / name)
        resumed, whole = record(remote), record(laptop.local if name == "audit" else laptop.folder / "applied")
        assert 0 < resumed["prompts_reused"] < whole["prompts_computed"]
        assert resumed["prompts_reused"] + resumed["prompts_computed"] == whole["prompts_computed"]
        assert_no_secret(cluster, output, remote)
    pd.testing.assert_frame_equal(logprobs(tmp_path / "audit"), logprobs(laptop.local))
    for ours, theirs, table in [("audit", "local", "metrics"), ("apply", "applied", "results")]:
        tables = [pd.read_parquet(folder / f"{table}.parquet") for folder in (tmp_path / ours, laptop.folder / theirs)]
        pd.testing.assert_frame_equal(*tables)


@pytest.mark.usefixtures("full_only")
def test_a_sweep_over_judges_ends_in_one_table(cluster, laptop, bucket, tmp_path):
    (tmp_path / "judge").mkdir()
    for name, model in {"sharp": "main", "dull": "assistant"}.items():
        (tmp_path / "judge" / f"{name}.yaml").write_text(f"main: {laptop.folder / 'judge' / model}\n")
    data = shutil.copy(laptop.folder / "my items; (1).jsonl", tmp_path / "elsewhere.jsonl")
    sweep = ["-m", "--config-dir", tmp_path, "judge=sharp,dull", "engine.module=tests.scripted", f"data.path={data}"]
    output = f"output='{bucket.uri('sweep')}?region=us-east-1'"
    log = laptop.submit(cluster, "audit", *sweep, "actors=1", output)
    assert re.search(r"judge=sharp .*\n.*judge=dull ", log)
    table = pd.read_parquet(bucket.fetch("sweep", tmp_path / "sweep") / "sweep.parquet")
    assert set(table["run"]) == {"judge=sharp", "judge=dull"}


def test_a_detached_job_on_one_nodes_disk_is_refused_before_a_model_loads(cluster, laptop, tmp_path):
    overrides = judge(tmp_path, log=tmp_path / "log")
    # Like any path on a node's own disk, this one means another folder on each node.
    printed = laptop.submit(cluster, "score", "--detach", *overrides, AWKWARD[0], "output=/proc/self/cwd/out")
    way_back = shlex.split(re.search(r"To come back: +judge-ray submit (.*)", printed)[1])
    assert printed.splitlines()[-1] == way_back[-1]
    output = laptop.submit(cluster, *way_back, env={"RAY_ADDRESS": "overruled"}, code=2)
    assert "is on one node's own disk" in output
    assert not (tmp_path / "log").exists()


@pytest.mark.usefixtures("full_only")
def test_a_detached_job_that_is_stopped_saves_its_log_and_releases_its_folder(cluster, laptop, bucket):
    laptop.hold.touch()
    uri = bucket.uri("stopped")
    printed = laptop.submit(cluster, "score", "--detach", *laptop.overrides, "actors=1", f"output={uri}")
    until(lambda: held(laptop.hold))
    ray(cluster, *re.search(r"To stop it: +ray (.*)", printed)[1].split())
    assert "It was stopped" in laptop.submit(cluster, "--follow", printed.splitlines()[-1], code=1)
    assert (Folder.at(uri) / "claims").names() == []
    assert len((Folder.at(uri) / "logs").names()) == 1


def test_a_wrong_token_or_job_is_a_mistake(cluster, laptop):
    output = laptop.submit(cluster, "--follow", "any", env={"RAY_AUTH_TOKEN": "hunter2"}, code=2)
    assert "Can't sign in" in output
    assert "hunter2" not in output
    assert "has no job absent" in laptop.submit(cluster, "--follow", "absent", code=2)


def ray_job_submit(cluster, *arguments):
    return ray(cluster, "job", "submit", "--address", cluster.url, *arguments)


def ray(cluster, *arguments):
    command = [Path(sys.executable).with_name("ray"), *arguments]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | cluster.client_env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.usefixtures("full_only")
def test_the_cpu_overlays_entry_point_runs(cluster, bucket, tmp_path):
    """As KubeRay submits it, with the real models."""
    ray_job_submit(cluster, "--", *ray_resource("overlays/cpu-trial")["spec"]["entrypoint"].split())
    remote = bucket.fetch("trial", tmp_path / "trial")
    assert record(remote)["status"] == "finished"
    assert record(remote)["items"] > record(remote)["items_failed"] == 0
    assert (remote / "report.html").is_file()


@pytest.mark.usefixtures("full_only")
def test_a_job_script_runs_with_its_runtime_environment(cluster, laptop, bucket):
    items = bucket.put("items.jsonl", (laptop.folder / "my items; (1).jsonl").read_bytes())
    scripted = ["engine.needs_gpu=false", *laptop.judge(), f"data.path={items}", "actors=1"]
    script = ["bash", "large-audit.sh", bucket.uri("runs"), *scripted]
    assert "judge=qwen_14b_3b" in ray_job_submit(cluster, "--runtime-env", "jobs/image.yaml", "--", *script)
    assert len(set(Folder.at(bucket.uri("runs/large-audit")).read_table("sweep.parquet")["run"].to_pylist())) == 3
