"""A new method or task is its own file, and an entry in one list."""

import subprocess
import sys

import numpy as np
import pytest

import judge_ray
from judge_ray import tasks
from judge_ray.commands.compare import compare_runs
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.methods import pairwise, pointwise
from judge_ray.runs.run_folder import RunFolder
from judge_ray.tasks import check_methods, task_for
from tests import scripted
from tests.tasks.toys import Halved, Median, Thumbs

pytestmark = pytest.mark.usefixtures("ray_running")


@pytest.fixture
def listing():
    added = []

    def add(where, toy):
        added.append(where)
        where.append(toy)

    yield add
    for where in added:
        where.pop()


def audited(folder, rows, *overrides):
    path = scripted.write_jsonl(folder / "items.jsonl", rows)
    return path, judge_ray.audit(path, *overrides, *scripted.judge(folder, assistant=False), output=folder / "run")


@pytest.mark.parametrize(
    ("kind", "methods", "toy", "rows"),
    [
        ("pointwise", pointwise.METHODS, Halved, scripted.summaries),
        ("pairwise", pairwise.METHODS, Median, scripted.pairs),
    ],
)
def test_a_new_method_is_fitted_measured_reported_and_applied(kind, methods, toy, rows, listing, tmp_path):
    listing(methods, toy)
    path, run = audited(tmp_path, rows(40), f"task={kind}")
    assert toy.name in set(run.metrics["method"]) and toy.name in run.summary
    assert f"<td>{toy.name}</td>" in (tmp_path / "run" / "report.html").read_text()
    applied = judge_ray.apply(run, path, f"method.use={toy.name}", output=tmp_path / "new")
    both = applied.judgments.query("variant != 'all'").merge(run.judgments, on=["id", "variant", "method"])
    assert both["id"].nunique() == 40
    np.testing.assert_allclose(both["value_x"], both["value_y"])


def test_a_new_task_is_audited_applied_and_compared(listing, tmp_path):
    listing(tasks.TASKS, Thumbs())
    (template := tmp_path / "thumbs.jinja").write_text("Will this do, yes or no? {{ response }}")
    path, run = audited(tmp_path, scripted.summaries(200), "task.kind=thumbs", f"task.template={template}")
    assert "Thumbs up for" in run.summary and "The judge mostly agrees with people" in run.summary
    assert "<h3>Thumbs</h3>" in (tmp_path / "run" / "report.html").read_text()
    assert run.table("leaderboard")["system"].nunique() == 4
    results = judge_ray.apply(run, path, output=tmp_path / "new").results
    assert results.groupby("thumb")["coherence"].mean().idxmax() == "up"
    again = judge_ray.command("reduce", audit=run.location, output=tmp_path / "again")
    (comparison,), _ = compare_runs({"one": RunFolder.open(run.folder), "two": RunFolder.open(again.folder)})
    assert comparison.differences[1]["spearman"].value == 0


def test_an_unknown_task_or_method_is_refused_with_the_choices():
    with pytest.raises(InputError, match="task=pointwise, task=pairwise"):
        task_for("listwise")
    with pytest.raises(InputError, match=r"method\.use=aligned .*per_format"):
        check_methods(task_for("pairwise"), MethodConfig(use="aligned"))


def test_asking_a_task_for_its_questions_loads_neither_scipy_nor_matplotlib():
    code = """
import sys
from judge_ray.commands.resolve import resolve
from judge_ray.tasks import TASKS, questions

assert all(questions(resolve("score", [f"task={task.kind}"]).task) for task in TASKS)
assert not {"scipy", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
