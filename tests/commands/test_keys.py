"""No key reaches a file, a name or the terminal, and a stored folder can't choose where one goes."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from tests.commands.conftest import config
from tests.endpoint.mock import Mock, failure
from tests.users_ray import running_ray

KEY, IN_ENVIRONMENT = "Zq7planted4Key9x", "Wv3environment8Key2y"
WAYS = {
    "the environment": [],
    "a user name": ["engine.args.base_url=http://{key}@{host}/v1"],
    "a password": ["engine.args.base_url=http://me:{key}@{host}/v1"],
    "a query": ["engine.args.base_url='http://{host}/v1?token={key}'"],
    "a path": ["engine.args.base_url=http://{host}/v1/{key}", "engine.args.api=chat"],
    "key_variable": ["engine.args.key_variable={key}"],
    "a header": ["engine.args.default_headers.x-api-key={key}"],
    "an unknown argument": ["engine.main_args.credentials=[{key}]"],
    "the body": ["engine.args.extra_body.user_pass={key}"],
    "a mapping": ["engine.args.extra_body={{auth:{{bearer:{key}}}}}"],
    "an interpolation": ["task.system=${{oc.env:OPENAI_API_KEY}}"],
    "a sweep": ["-m", "engine.args.extra_body.sig={key},{key}2"],
    "a sweep with no -m": ["engine.args.extra_body.sig={key},{key}2"],
    "a lost equals sign": ["{key}"],
    "an option": ["--api-key", "{key}"],
    "a broken mapping": ["engine.args.extra_body={{sig:{key}"],
    "a wrong type": ["engine.args.timeout={key}"],
}
WORKING = {"the environment", "a path", "the body", "a mapping", "a sweep"}
ALWAYS = {("the environment", 401), ("the body", 400), ("a path", None), ("a sweep", None)}
"""Each of those that work starts an actor."""


def everything_in(folder):
    for file in Path(folder).rglob("*"):
        yield str(file)
        if file.is_file():
            yield (
                str(pq.read_table(file).to_pydict()) if file.suffix == ".parquet" else file.read_text(errors="replace")
            )


@pytest.fixture(scope="module")
def ray_with_a_key(template):
    with running_ray(OPENAI_API_KEY=IN_ENVIRONMENT):
        yield


@pytest.mark.parametrize("status", [None, 400, 401], ids=["success", "failed items", "a stopped run"])
@pytest.mark.parametrize("way", WAYS)
def test_a_planted_key_is_found_nowhere(run, ray_with_a_key, capsys, monkeypatch, full, way, status):
    if way in WORKING and (way, status) not in ALWAYS and not full:
        pytest.skip("runs with --full")

    def fault(request):
        extra = {name: value for name, value in request.body.items() if name != "messages"}
        return status and failure(status, f"Not {request.key}, nor {extra}")

    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    with Mock(fault=fault) as mock:
        given = [each.format(key=KEY, host=mock.url.split("/")[2]) for each in WAYS[way]]
        line = ["audit", *mock.overrides, "data.path=../new.jsonl", "task.ranges=[0-4,1-5]", *given]
        code = 2 if way not in WORKING else 1 if status else 0
        printed = ""
        for more, expected in (([], code), (["--cfg"], 2 if way not in WORKING else 0)):
            try:
                printed += run(*line, *more, code=expected)
            except SystemExit:
                printed += "".join(capsys.readouterr())
        assert bool(mock.requests) == (way in WORKING)
    assert printed
    assert not [text for text in (printed, *everything_in(".")) if KEY in text or IN_ENVIRONMENT in text]


def test_a_withheld_setting_is_given_again_to_apply(run, ray_with_a_key):
    with Mock() as mock:
        secret = [f"engine.args.base_url={mock.url}/{KEY}", f"engine.args.extra_body.sig={KEY}"]
        run("audit", *mock.overrides, *secret, "engine.args.api=chat", "data.path=new.jsonl", "output=served")
        line = ["apply", "audit=served", "data.path=new.jsonl", "output=applied"]
        assert "engine.args.extra_body.sig=" in run(*line, secret[0], code=2)
        assert "another judge" in run(*line, secret[0], "engine.args.extra_body.sig=another", code=2)
        run(*line, *secret)
        run("reduce", "output=served")
    assert not [text for text in everything_in(".") if KEY in text]


def tampered(**sections):
    content = config("A")
    for section, settings in sections.items():
        content[section] |= settings
    Path("A/config.yaml").write_text(yaml.safe_dump(content))
    return ["apply", "audit=A", "data.path=new.jsonl", "output=applied", "allow_mismatch=true"]


def test_a_stored_folder_cannot_import_code(run, monkeypatch):
    monkeypatch.delenv("JUDGE_RAY_ENGINES", raising=False)
    line = tampered()
    assert "add engine.module=tests.scripted" in run(*line, "cache=cache", code=2)
    run(*line, "cache=cache", "engine.module=tests.scripted")


@pytest.mark.parametrize("args", [{"trust_remote_code": True}, {"attn_implementation": "someone/kernel"}])
def test_a_stored_folder_cannot_have_a_built_in_engine_load_code(run, args):
    line = tampered(engine={"module": "judge_ray.engines.embedded", "args": args})
    assert f"add engine.args.{min(args)}=" in run(*line, code=2)


def served(**args):
    return {"module": "judge_ray.engines.openai", "served": True, "args": {"concurrency": 2, **args}}


def test_a_stored_folder_cannot_pick_a_secret(run, ray_with_a_key):
    with Mock() as mock:
        line = tampered(engine=served(base_url=mock.url, key_variable="HOME"))
        assert "add engine.args.key_variable=HOME" in run(*line, code=2)
        assert not mock.requests


def test_a_key_goes_only_to_loopback_or_to_an_address_that_is_named(run, monkeypatch):
    """With --cfg, nothing is sent."""
    address = "https://judge.invalid/v1"
    line = [*tampered(engine=served(base_url=address)), "--cfg"]
    assert f"add engine.args.base_url={address}" in run(*line, code=2)
    assert address in run(*line, f"engine.args.base_url={address}")
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    assert address in run(*line)
    line = [*tampered(engine={"main_args": {"base_url": "https://other.invalid/v1"}}), "--cfg"]
    assert "engine.main_args.base_url" in run(*line, f"engine.args.base_url={address}", code=2)


def test_a_stored_folder_cannot_choose_a_cluster_or_a_file_to_send(run):
    tampered(cluster={"address": "head.invalid:6379"})
    assert "head.invalid" not in run("reduce", "output=A", "--cfg")
    assert "add task.template=first.csv" in run(*tampered(task={"template": "first.csv"}), code=2)
