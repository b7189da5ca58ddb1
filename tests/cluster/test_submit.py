"""What `submit` does before a cluster is involved, and when none answers."""

import socket
import zipfile
from types import SimpleNamespace

import pytest

from judge_ray import cli
from judge_ray.commands.resolve import resolve
from judge_ray.commands.submit import jobs, working_dir
from judge_ray.config.compose import compose, expand
from judge_ray.errors import RunError
from tests.running import ROOT
from tests.scripted import summaries, write_jsonl

GOOD = ["audit", "judge=smollm2", "data.path=items.jsonl", "output=s3://my-bucket/run"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    write_jsonl(tmp_path / "home" / "items.jsonl", summaries(8))
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture
def closed_port():
    """Ours, and not listening."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def address(port):
    return f"127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a command"),
        (GOOD[:3], "needs a run folder that outlives the job"),
        ([*GOOD, "output=runs/mine"], "output=runs/mine would be on each node's own disk"),
        ([*GOOD, "cache=~/cache"], "cache=~/cache would be on each node's own disk"),
        ([*GOOD, "task.critera=[x]"], "Did you mean task.criteria"),
        ([*GOOD, "data.path=/absent.jsonl"], "write file:///PATH"),
        ([*GOOD, "data.columns.response=absent"], "absent"),
        ([*GOOD, "task.template=absent.jinja"], "Can't read the template absent.jinja"),
        ([*GOOD, "judge.main=null"], "No judge is named"),
        ([*GOOD, "output=s3://name:hunter2@my-bucket/run"], "output holds a secret"),
        (["apply", *GOOD[2:]], "needs the run folder of an audit"),
        (["apply", "audit=absent", *GOOD[2:]], "is not a run folder"),
    ],
)
def test_a_mistake_is_found_before_the_cluster_is_asked(home, closed_port, capsys, arguments, message):
    assert cli.main(["submit", "--address", address(closed_port), *arguments]) == 2
    printed = capsys.readouterr().err
    assert message in printed
    assert "hunter2" not in printed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("env_vars: {HF_TOKEN: hunter2}", "HF_TOKEN in env.yaml holds a secret"),
        ("env_vars: {AWS_SECRET_ACCESS_KEY: hunter2}", "holds a secret"),
        ("pip: ['git+https://me:hunter2@example.com/x']", "pip in env.yaml holds a secret"),
        ("env_vars: {HF_TOKEN: hunter2", "Can't read env.yaml as YAML"),
        ("working_dir: .", "py_modules"),
        ("- pip", "is not a Ray runtime environment"),
    ],
)
def test_a_runtime_environment_is_checked(home, closed_port, capsys, content, message):
    (home / "env.yaml").write_text(content)
    assert cli.main(["submit", *GOOD, "--address", address(closed_port), "--runtime-env", "env.yaml"]) == 2
    printed = capsys.readouterr().err
    assert message in printed
    assert "hunter2" not in printed


def test_there_is_no_default_cluster(home, capsys):
    assert cli.main(["submit", *GOOD]) == 2
    assert "--address" in capsys.readouterr().err


@pytest.mark.parametrize("silent", [False, True], ids=["refuses", "says nothing"])
def test_an_address_that_does_not_answer_is_an_error_and_nothing_runs(home, closed_port, capsys, monkeypatch, silent):
    monkeypatch.setattr(jobs, "ANSWER_SECONDS", 0.3)
    if silent:
        closed_port.listen()
    url = f"http://me:hunter2@{address(closed_port)}"
    assert cli.main(["submit", *GOOD, f"output={home / 'run'}", "--address", url]) == 1
    printed = capsys.readouterr().err
    assert f"No Ray dashboard answers at http://{address(closed_port)}" in printed
    assert "hunter2" not in printed
    assert not (home / "run").exists()


def test_a_head_that_does_not_answer_is_an_error_and_nothing_runs(home, closed_port, capsys):
    assert cli.main([*GOOD[:3], "output=run", f"cluster.address={address(closed_port)}"]) == 1
    assert "does not answer" in capsys.readouterr().err
    assert not (home / "run").exists()


def test_files_that_ray_would_refuse_are_refused_here(home, closed_port, capsys, monkeypatch):
    monkeypatch.setattr(working_dir, "MAX_BYTES", 100_000)
    assert cli.main(["submit", *GOOD, "--address", address(closed_port)]) == 2
    assert "Put the data in a bucket" in capsys.readouterr().err


def test_a_parcel_holds_what_each_run_needs_and_nothing_else(home, tmp_path, monkeypatch):
    for name in ("parts/a.jsonl", "parts/b.jsonl", "parts/.env", "labels.csv", "conf/judge/mine.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("main: ${oc.env:MY_MODEL}\n")
    (home / "private.txt").write_text("not for the cluster")
    (home / "extra.jinja").write_text((ROOT / "judge_ray/prompts/templates/pointwise/paper.jinja").read_text())
    monkeypatch.setenv("MY_MODEL", "some/model")
    overrides = [
        *("data.path=items.jsonl,../parts/*.jsonl", f"data.human_path={tmp_path / 'labels.csv'}"),
        *("judge=mine", "task.extras=[extra.jinja]", "cluster=running", "output=s3://my-bucket/run"),
    ]
    sent, points = working_dir.WorkingDir("audit", "../conf"), expand(overrides, True, "../conf")
    for point in points:
        sent.add(point, compose(point.overrides, "../conf"))
    local = resolve("audit", points[0].overrides, "../conf")
    with zipfile.ZipFile(sent.write(tmp_path / "job.zip")) as archive:
        archive.extractall(tmp_path / "node")
        names = {name.rpartition("/")[2] for name in archive.namelist() if not name.startswith("judge_ray/")}
    assert names == {working_dir.REQUEST, "items.jsonl", "a.jsonl", "b.jsonl", "labels.csv", "mine.yaml", "extra.jinja"}
    assert (tmp_path / "node/judge_ray/conf/config.yaml").is_file()

    monkeypatch.chdir(tmp_path / "node")
    monkeypatch.delenv("MY_MODEL")
    command, arrived, config_dir = working_dir.unpack()
    assert [point.swept for point in arrived] == [point.swept for point in points]
    first, second = (resolve(command, point.overrides, config_dir) for point in arrived)
    assert (first.task, first.judge, first.data.path) == (local.task, local.judge, "items.jsonl")
    assert first.cluster.address is None
    assert len(list((tmp_path / "node").glob(second.data.path))) == 2
    assert (tmp_path / "node").joinpath(second.data.human_path).is_relative_to(tmp_path / "node")


def follower(monkeypatch, *looks):
    """A client whose looks at a job give these (status, exit code, log), or raise these errors."""
    remaining, seen = iter(looks), []

    def get_job_info(_):
        seen.append(next(remaining, looks[-1]))
        if isinstance(seen[-1], Exception):
            raise seen[-1]
        return SimpleNamespace(status=jobs.JobStatus(seen[-1][0]), driver_exit_code=seen[-1][1], message="Killed.")

    client = SimpleNamespace(
        list_jobs=lambda: [SimpleNamespace(submission_id="job")],
        get_job_info=get_job_info,
        get_job_logs=lambda _: seen[-1][2],
    )
    monkeypatch.setattr(jobs, "_Client", lambda *_, **__: client)
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0)
    return jobs.Jobs("http://head")


def test_following_survives_a_dropped_connection_and_repeats_no_line(monkeypatch, capsys):
    looks = [("RUNNING", None, "one\n"), ConnectionError(), ("FAILED", 3, "one\ntwo\n")]
    assert follower(monkeypatch, *looks).follow("job") == 3
    assert capsys.readouterr().out == "one\ntwo\n"


@pytest.mark.parametrize(
    ("last", "message"),
    [(("STOPPED", None, ""), "It was stopped"), (("FAILED", -9, ""), "Killed"), (ConnectionError(), "--follow job")],
)
def test_a_job_that_ends_badly_or_is_lost_is_an_error(monkeypatch, last, message):
    monkeypatch.setattr(jobs, "RECONNECT_SECONDS", 0)
    with pytest.raises(RunError, match=message):
        follower(monkeypatch, last).follow("job")
