import hashlib
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from judge_ray.cli import main
from tests import scripted
from tests.users_ray import running_ray

JUDGE = ["engine.module=tests.scripted", "judge.main=main", "cache=cache"]
SCORES = [*JUDGE, "data.path=items.jsonl", "task.ranges=[0-4,1-5]"]
PAIRS = [*JUDGE, "task=pairwise", "data.path=pairs.jsonl"]


def contents(folder):
    """By file outside a cache, a digest of its bytes."""
    files = (file for file in Path(folder).rglob("*") if file.is_file() and "cache" not in file.parts)
    return {str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def config(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


@pytest.fixture(scope="module")
def ray_on():
    with running_ray():
        yield


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """Models, data, an audit of scores in `A`, one by another judge in `other`, and one of pairs in `P`."""
    home = tmp_path_factory.mktemp("template")
    for name in ("main", "second"):
        scripted.make_model(home / name, note=name)
    scripted.write_jsonl(home / "items.jsonl", scripted.summaries(48))
    scripted.write_jsonl(home / "new.jsonl", scripted.summaries(8))
    pairs = pd.DataFrame(scripted.pairs(400))
    close = (pairs["response_a"].str[-4:].astype(float) - pairs["response_b"].str[-4:].astype(float)).abs() < 0.15
    pairs["human"] = pairs["human"].mask(close & (pairs.index % 2 == 0), pairs["human"].map({"a": "b", "b": "a"}))
    pairs.drop(columns="human").to_json(home / "pairs.jsonl", orient="records", lines=True)
    pairs[["id", "human"]][:200].to_csv(home / "first.csv", index=False)
    pairs[["id", "human"]][200:230].to_csv(home / "second.csv", index=False)
    with pytest.MonkeyPatch.context() as patch, running_ray():
        patch.chdir(home)
        assert main(["audit", *SCORES, "output=A"]) == 0
        assert main(["audit", *SCORES, "judge.main=second", "output=other"]) == 0
        assert main(["audit", *PAIRS, "output=P"]) == 0
    return home


@pytest.fixture
def run(template, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the template, whose cache holds its work, and gives what it printed."""
    shutil.copytree(template, tmp_path / "home")
    monkeypatch.chdir(tmp_path / "home")

    def run(*arguments, code=0):
        capsys.readouterr()
        exit_code = main(list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert exit_code == code or code is None, printed
        return printed

    return run
