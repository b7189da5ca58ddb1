"""The manual's examples. A command that names a large judge is composed, and then run with the scripted judge."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from judge_ray.cli import main
from tests import scripted
from tests.running import ROOT
from tests.users_ray import blocks, running_ray

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OWN_TESTS = ("clusters.md", "prompts.md", "python.md")
"""tests/cluster, tests/prompts and tests/test_api.py take these pages' examples."""


COMMANDS = [
    shlex.split(match[1], comments=True)
    for page in PAGES
    if page.name not in OWN_TESTS
    for block in blocks(page, "sh")
    for match in re.finditer(r"\bjudge-ray (.*)", block.replace("\\\n", " "))
]
COMMANDS = [command for index, command in enumerate(COMMANDS) if command not in COMMANDS[:index]]
WITH_A_JUDGE = [command for command in COMMANDS if command[0] in ("audit", "plan", "score")]
ON_A_RUN = [command for command in COMMANDS if command not in WITH_A_JUDGE]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The files and run folders that the examples name."""
    home = tmp_path_factory.mktemp("manual")
    items = pd.DataFrame(scripted.summaries(80))
    items.to_csv(home / "items.csv", index=False)
    items.assign(judge_score=items["coherence"][::-1].to_numpy()).to_csv(home / "scores.csv", index=False)
    items.rename(columns={"context": "question", "response": "answer"}).to_csv(home / "answers.csv", index=False)
    pairs = pd.DataFrame(scripted.pairs(200)).assign(subset=["chat", "code"] * 100, language="en")
    pairs.assign(verdict_ab=pairs["human"], verdict_ba="b").to_csv(home / "verdicts.csv", index=False)
    close = (pairs["response_a"].str[-4:].astype(float) - pairs["response_b"].str[-4:].astype(float)).abs() < 0.2
    labels = pairs["human"].mask(close, pairs["human"].map({"a": "b", "b": "a"}))  # So that some are escalated.
    pairs.assign(human=labels[:160]).to_json(home / "pairs.jsonl", orient="records", lines=True)
    pairs[["id", "human"]][160:170].to_csv(home / "labels.csv", index=False)
    scripted.write_jsonl(home / "items.jsonl", scripted.summaries(80))
    scripted.write_jsonl(home / "more.jsonl", scripted.pairs(10, seed=1))
    judge = scripted.judge(home)
    with pytest.MonkeyPatch.context() as patch, running_ray():
        patch.chdir(home)
        assert main(["audit", "experiment=demo", *judge]) == 0
        assert main(["audit", "task=pairwise", "data.path=pairs.jsonl", "output=runs/pairs", *judge]) == 0
        for name in ("llama", "qwen", "qwen-new-prompt"):
            shutil.copytree(home / "runs" / "pairs", home / "runs" / name)
        yield judge


@pytest.mark.parametrize("command", WITH_A_JUDGE, ids=" ".join)
def test_a_command_with_a_judge(command, full, request, tmp_path):
    assert main([*command, "--cfg"]) == 0
    needs_more = any(re.match("experiment=c|engine=openai", word) for word in command)  # The hub's data, or a server.
    if full and not needs_more:
        judge = request.getfixturevalue("workspace")
        on_cpu = ["engine.needs_gpu=false", f"output={tmp_path}"]
        assert main([*command, *judge, *on_cpu]) in ((0, 3) if "gate." in " ".join(command) else (0,))


@pytest.mark.parametrize("command", ON_A_RUN, ids=" ".join)
def test_a_command_on_a_finished_run(command, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy"))
    if (export := Path("runs/pairs/to_label.csv")).as_posix() in " ".join(command):
        pd.read_csv(export).assign(overall="a").to_csv(export, index=False)
    assert main(command) in ((0, 3) if "gate." in " ".join(command) else (0,))


@pytest.mark.parametrize("page", [page for page in PAGES if page.name not in OWN_TESTS and blocks(page, "python")])
def test_python_examples(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert len(names) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
