import json
import pickle
import shutil

import numpy as np
import pyarrow.compute as pc
import pytest

from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks import load_policy, method_names, task_for
from tests.simulate_pointwise import RANGES, Pair, reduce

PROVENANCE = Provenance({"main": "big@1", "assistant": "small@2"}, "range_last", {"coherence": "abc"})


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit")
    table, items = Pair(bias=1.0, assistant="useless").sample(20)
    outcome = reduce(table, items, path, provenance=PROVENANCE).outcomes["coherence"]
    readings = {}
    for variant in RANGES:
        for role in ("main", "assistant"):
            rows = table.filter((pc.field("variant") == variant) & (pc.field("role") == role)).sort_by("id")
            readings["coherence", variant, role] = np.array(rows["logprobs"].to_pylist())
    return path / "calibrators", outcome, readings


def load(path, **settings):
    return pickle.loads(pickle.dumps(load_policy(Folder.at(str(path)), MethodConfig(**settings))))


def test_by_default_an_item_costs_one_prompt_of_the_main_model(audit):
    path, outcome, _ = audit
    policy = load(path)
    assert list(policy.wanted({}, 3)) == [("coherence", outcome.details["apply_range"], "main")]
    assert policy.provenance == PROVENANCE


@pytest.mark.parametrize("variant", ["2-6", "all"])
@pytest.mark.parametrize("method", method_names(task_for("pointwise")))
def test_the_policy_gives_the_audits_judgments_from_only_the_prompts_that_it_wants(audit, method, variant):
    path, outcome, readings = audit
    policy = load(path, use=method, range=variant)
    known = {key: readings[key] for key in policy.wanted({}, 160)}
    assert len(known) == (4 if variant == "all" else 1) * (2 if "contrastive" in method else 1)
    assert policy.decide(known)["coherence_score"].to_numpy() == pytest.approx(outcome.values[variant, method])


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_an_item_with_no_usable_reading_gets_a_null(audit, bad):
    rows = np.log(np.full((2, 5), 0.2))
    rows[0] = bad
    decided = load(audit[0], use="greedy", range="1-5").decide({("coherence", "1-5", "main"): rows})
    assert decided.to_pydict() == {"coherence_score": [None, 1.0]}


@pytest.mark.parametrize(("settings", "choice"), [({"use": "noa"}, "aligned"), ({"range": "1-10"}, "0-4")])
def test_a_method_or_range_that_the_audit_lacks_is_refused_with_the_choices(audit, settings, choice):
    with pytest.raises(InputError, match=f"Choose from .*{choice}"):
        load(audit[0], **settings)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: "{", "not valid JSON"),
        (lambda saved: "[]", "damaged"),
        (lambda saved: json.dumps(saved | {"format": 99}), "Upgrade"),
        (lambda saved: json.dumps(saved | {"fitted": {}}), "lacks 'scales'"),
        (lambda saved: json.dumps(saved | {"labels": dict.fromkeys(RANGES, "12")}), "damaged"),
    ],
)
def test_a_damaged_or_newer_calibrator_is_refused(audit, tmp_path, damage, message):
    file = shutil.copytree(audit[0], tmp_path / "copy") / "coherence.json"
    file.write_text(damage(json.loads(file.read_text())))
    with pytest.raises(InputError, match=message):
        load(file.parent)


def test_a_folder_with_no_calibrator_is_refused(tmp_path):
    with pytest.raises(InputError, match="no calibrator"):
        load(tmp_path)
