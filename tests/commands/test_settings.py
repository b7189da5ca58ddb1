"""A command honours a setting or refuses it, and `apply` follows only the judge that was audited."""

import json
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path

import pandas as pd
import pytest

from judge_ray.config import Config
from tests import scripted
from tests.commands.conftest import JUDGE, SCORES, config, contents
from tests.endpoint.mock import Mock

APPLY = ["apply", "audit=A", "data.path=new.jsonl", "cache=cache", "output=new"]


@pytest.mark.parametrize(
    "line",
    [
        *(
            ["reduce", "output=A", override]
            for override in (
                *("task.criteria=[fluency]", "task.rubrics.coherence=Tidy", "judge.main=second", "task=pairwise"),
                *("task.ranges=[1-5]", "engine.dtype=float16", "data.limit=5", "data.filter.system=x", "actors=3"),
                *("method.use=nonsense", "method.range=2-9", "method.pairwise.form=offset", "task.template=paper"),
            )
        ),
        *(
            [*APPLY, override]
            for override in (
                *("gate.spearman.min=0.9", "method.lam=3", "data.human_path=first.csv", "report.examples=1"),
                *("method.use=nonsense", "task.extras=[padded]", "logprobs=A/logprobs"),
            )
        ),
        *(
            ["audit", *SCORES, "output=new", override]
            for override in (
                *("hydra.sweep.dir=elsewhere", "hydra.run.dir=elsewhere", "method.use=nonsense", "audit=A"),
                *("task.tie=C", "logprobs=A/logprobs", "judge.main_revision=v2", "data.hub_split=test"),
                "data.scores.coherence=coherence",
            )
        ),
        ["score", *SCORES, "output=new", "gate.spearman.min=0.9"],
        ["reduce", "logprobs=A/logprobs", "data.path=items.jsonl", "output=new", "task.criteria=[fluency]"],
    ],
    ids=lambda line: f"{line[0]} {line[-1]}",
)
def test_a_setting_that_cannot_be_honoured_is_refused_and_nothing_is_saved(run, line):
    before = contents(".")
    printed = run(*line, code=2)
    assert ".".join(line[-1].partition("=")[0].split(".")[:2]) in printed
    assert contents(".") == before


def test_an_experiments_own_hydra_folder_is_refused(run):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/weekly.yaml").write_text("# @package _global_\nhydra: {sweep: {dir: elsewhere}}\n")
    assert "hydra.sweep.dir" in run("audit", *SCORES, "--config-dir=mine", "experiment=weekly", code=2)


def test_reduce_takes_the_audits_own_line(run):
    run("reduce", *SCORES, "output=A", "method.tune_share=0.3")
    assert config("A")["method"]["tune_share"] == 0.3


def test_another_seed_in_reduce_leaves_the_sample_as_it_was_drawn(run):
    run("audit", *SCORES, "data.sample=20", "output=S")
    run("reduce", "output=S", "seed=5")
    run("audit", *SCORES, "data.sample=20", "seed=5", f"data.seed={config('S')['data']['seed']}", "output=T")
    pd.testing.assert_frame_equal(*(pd.read_parquet(f"{name}/metrics.parquet") for name in "ST"))


def keys(section, at=""):
    for field in fields(section):
        value = getattr(section, field.name)
        yield from keys(value, f"{at}{field.name}.") if is_dataclass(value) else [at + field.name]


CHANGES = {
    "judge.main": "A second",
    "judge.assistant": "A second",
    "judge.main_revision": "served v2",
    "judge.assistant_revision": "served v2",
    "judge.chat_kwargs": "A {date:today}",
    "engine.module": "A judge_ray.engines.embedded",
    "engine.served": "A true",
    "engine.dtype": "A bfloat16",
    "engine.args": "A {quantization:fp8}",
    "engine.main_args": "served {extra_body:{model:other}}",
    "engine.assistant_args": "served {top_logprobs:5}",
    "task.kind": "P pointwise task.ranges=[1-5] task.template=range_last",
    "task.criteria": "A [coherence,fluency]",
    "task.rubrics": "A {coherence:Tidy}",
    "task.template": "A paper",
    "task.templates": "A {range_last:'{{ response }} {{ low }}'}",
    "task.system": "A Strict",
    "task.prefill": "A Grade",
    "task.ranges": "A [0-4,1-5,2-6]",
    "task.anchors": "A [worst,bad,fair,good,best]",
    "task.words": "A {bad:0,good:1}",
    "task.arrangements": "P ['A=a,B=b','A=b,B=a']",
    "task.labels": "P [X,Y]",
    "task.tie": "P C",
    "task.examples": "shots [{instruction:a,better:b,worse:c}]",
    "task.shots": "P 2",
    "task.reasoning_tokens": "A 8",
}
"""By key of the judge's identity, an audit and another value."""


def test_every_setting_is_part_of_the_judges_identity_or_cannot_change_a_value():
    from judge_ray.config.identity import IDENTITY, NEUTRAL

    for key in keys(Config()):
        neutral = key in NEUTRAL or key.partition(".")[0] in set(NEUTRAL) - {"task", "judge", "engine"}
        assert (key in IDENTITY) != neutral, f"Say in config/identity.py whether {key} can change a value."
    assert set(IDENTITY) == set(CHANGES)


@pytest.fixture(scope="module")
def more_audits(template, ray_on, tmp_path_factory):
    from judge_ray.cli import main

    home = tmp_path_factory.mktemp("more")
    with Mock() as mock, pytest.MonkeyPatch.context() as patch:
        patch.chdir(template)
        served = [*mock.overrides, "judge.assistant=small", "data.path=items.jsonl", "task.ranges=[0-4,1-5]"]
        assert main(["audit", *served, f"output={home}/served"]) == 0
        shots = [*JUDGE[:2], "task=pairwise", "data.path=pairs.jsonl", "data.limit=20", "task.shots=1"]
        assert main(["audit", *shots, f"output={home}/shots"]) == 0
        yield home


@pytest.mark.parametrize("key", CHANGES)
def test_apply_refuses_a_change_of_the_judges_identity(run, more_audits, key):
    audit, value = CHANGES[key].split(" ", 1)
    first, *others = value.split(" task.")
    audit = audit if Path(audit).exists() else more_audits / audit
    printed = run(*APPLY, f"audit={audit}", f"{key}={first}", *(f"task.{each}" for each in others), code=2)
    assert "fitted for another judge or prompt" in printed
    assert not Path("new").exists()


def test_apply_refuses_another_address(run, more_audits):
    with Mock() as other:
        line = [*APPLY, f"audit={more_audits}/served", f"engine.args.base_url={other.url}"]
        assert "engine.args.base_url" in run(*line, code=2)
        assert not other.requests


def test_apply_takes_the_same_model_from_another_place_and_at_another_speed(run):
    shutil.move("main", "moved")
    assert "0 computed" in run(*APPLY, "judge.main=moved", "engine.args.max_num_seqs=4", "engine.batch_tokens=64")


def test_apply_reads_a_file_as_its_audit_did(run, ray_on):
    flat = pd.DataFrame(scripted.summaries(48))
    lists = flat.groupby("context", sort=False)["response"].agg(list).rename("completions").reset_index()
    lists.to_json("lists.data", orient="records", lines=True)
    reading = ["data.explode=[completions]", "data.columns.response=completions", "data.format=jsonl"]
    run("audit", *SCORES, "data.path=lists.data", *reading, "output=lists")
    shutil.copy("lists.data", "lists.jsonl")
    for path in ("lists.jsonl", "lists.data"):
        run(*APPLY, "audit=lists", f"data.path={path}")
        assert pd.read_parquet("new/results.parquet")["completions"].tolist() == flat["response"].tolist()


def test_apply_reads_a_file_that_lacks_the_audits_list_of_labels(run, ray_on):
    flat = pd.DataFrame(scripted.summaries(48))
    lists = flat.groupby("context", sort=False)[["response", "coherence"]].agg(list).reset_index()
    lists.to_parquet("labelled.parquet")
    lists.drop(columns="coherence").to_parquet("plain.parquet")
    run("audit", *SCORES, "data.path=labelled.parquet", "data.explode=[response,coherence]", "output=lists")
    assert "48 items, 0 failed" in run(*APPLY, "audit=lists", "data.path=plain.parquet")


def test_compare_matches_items_on_their_content(run, ray_on):
    rows = list(scripted.summaries(48))
    for row in rows[:12]:
        row["response"] = row["response"].replace("Summary", "Outline")
    scripted.write_jsonl(Path("edited.jsonl"), rows)
    run("audit", *SCORES, "data.path=edited.jsonl", "output=B")
    assert "12 items that have the same id but" in " ".join(run("compare", "A", "B").split())
    assert json.loads(Path("B/run.json").read_text())["items"] == 48


@pytest.mark.parametrize(("audit", "method", "metric"), [("P", "raw", "flip_rate"), ("A", "greedy", "range_drift")])
def test_the_gate_and_compare_grade_the_method_that_apply_will_use(run, audit, method, metric):
    figures = pd.read_parquet(f"{audit}/metrics.parquet").query("split == 'test' and variant == 'all'")
    limit = figures.set_index(["method", "metric"])["value"][method, metric] * 0.9
    run("reduce", f"audit={audit}", "output=B", f"gate.{metric}.max={limit}")
    run("reduce", f"audit={audit}", "output=B", f"gate.{metric}.max={limit}", f"method.use={method}", code=3)
    run("compare", audit, "B", "--output", "both")
    assert set(pd.read_parquet("both/comparison.parquet").query("run == 'B'")["method"]) == {method}
