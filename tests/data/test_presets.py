"""Small files in the shape of each published data set, and public files as they were published."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from omegaconf import OmegaConf

from judge_ray.config.data import DataConfig
from judge_ray.data import Need, read_items
from judge_ray.errors import InputError
from judge_ray.tasks import task_for
from tests.data.reading import PAIR, POINT, column, read

CRITERIA = ("coherence", "consistency", "fluency", "relevance")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`datasets` takes a local folder OWNER/NAME for the data set of that name."""
    import datasets

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")

    def publish(name, split, rows):
        (folder := tmp_path / name / "data").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{split}-00000-of-00001.parquet")

    return publish


def preset(name, need):
    settings = OmegaConf.load(Path(__file__).parents[2] / "conf" / "data" / f"{name}.yaml")
    data = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(DataConfig), settings))
    return pa.concat_tables(read_items(data, need, 0))


def test_a_hub_data_set_with_several_splits_needs_one_named(hub):
    hub("team/answers", "train", [{"response": "x"}])
    hub("team/answers", "test", [{"response": "y"}])
    with pytest.raises(InputError, match=r"train, test.*data\.hub_split"):
        read("hf://datasets/team/answers")
    with pytest.raises(InputError, match="Can't load"):
        read("hf://datasets/team/answers", hub_split="dev")
    assert column(read("hf://datasets/team/answers", hub_split="test"), "response") == ["y"]


def test_summeval_has_one_item_for_each_summary(hub):
    scores = {criterion: [n + 1.0, n + 1.5] for n, criterion in enumerate(CRITERIA)}
    article = {"machine_summaries": ["s1", "s2"], "human_summaries": ["h1", "h2", "h3"], **scores}
    hub("mteb/summeval", "test", [article | {"text": f"t{n}", "id": f"d{n}"} for n in (1, 2)])
    items = preset("summeval", replace(POINT, criteria=CRITERIA))
    assert items.select(["group", "context", "response", "human.fluency"]).to_pydict() == {
        "group": ["d1", "d1", "d2", "d2"],
        "context": ["t1", "t1", "t2", "t2"],
        "response": ["s1", "s2", "s1", "s2"],
        "human.fluency": [3, 3.5, 3, 3.5],
    }


def test_lists_of_unequal_length_are_refused():
    with pytest.raises(InputError, match=r"row 1: .*equally long"):
        read([{"response": ["a", "b"], "human": [1]}], explode=["response", "human"])


def test_rewardbench_prefers_the_chosen_answer(hub):
    row = {"prompt": "q", "chosen": "c", "chosen_model": "m", "rejected": "r", "rejected_model": "n"}
    hub("allenai/reward-bench", "filtered", [row | {"subset": "chat", "id": 30}])
    items = preset("rewardbench", PAIR).select(["instruction", "response_a", "system_b", "human.overall"])
    assert items.to_pylist() == [{"instruction": "q", "response_a": "c", "system_b": "n", "human.overall": 1}]


def test_mtbench_shows_each_side_its_own_turns_up_to_the_one_voted_on(hub):
    def conversation(side):
        turns = [("user", "q1"), ("assistant", f"{side}1"), ("user", "q2"), ("assistant", f"{side}2")]
        return [{"content": content, "role": role} for role, content in turns]

    row = {"question_id": 81, "model_a": "m", "model_b": "n", "judge": "expert_0"}
    row |= {"conversation_a": conversation("a"), "conversation_b": conversation("b")}
    votes = [row | {"turn": 1, "winner": "model_b"}, row | {"turn": 2, "winner": "tie"}]
    hub("lmsys/mt_bench_human_judgments", "human", votes)
    assert preset("mtbench", PAIR).select(["group", "instruction", "response_b", "human.overall"]).to_pydict() == {
        "group": ["81", "81"],
        "instruction": ["q1", "q1"],
        "response_b": ["b1", "Assistant: b1\n\nUser: q2\n\nAssistant: b2"],
        "human.overall": [0, 0.5],
    }


def test_preferencebench_takes_the_parts_and_not_the_whole_prompt(hub):
    parts = ["criteria", "instruction", "reference_answer", "response_A", "response_B"]
    row = {f"orig_{part}": part for part in parts} | {"orig_preference": "B", "instruction": "###Task Description"}
    hub("prometheus-eval/Preference-Bench", "train", [row | {"messages": [{"content": "x", "role": "user"}]}])
    items = preset("preferencebench", PAIR).select(["context", "instruction", "reference", "response_a", "response_b"])
    assert list(items.to_pylist()[0].values()) == parts
    assert column(preset("preferencebench", PAIR), "human.overall") == [0]
    with pytest.raises(InputError, match="task=pairwise"):
        preset("preferencebench", POINT)


def test_raw_summeval_needs_only_a_mapping(public_data):
    path = public_data / "raw" / "summeval_dev.json"
    mapping = {"context": "source", "response": "system_output", "human": "scores"}
    items = read(path, replace(POINT, criteria=CRITERIA), columns=mapping)
    for criterion in CRITERIA:
        assert column(items, f"human.{criterion}") == [row["scores"][criterion] for row in json.loads(path.read_text())]
    assert list(Counter(column(items, "group")).values()) == [16] * 10


def test_raw_llmbar_needs_only_a_mapping(public_data):
    mapping = {"instruction": "input", "response_a": "output_1", "response_b": "output_2"}
    items = read(public_data / "raw" / "llmbar_natural.json", PAIR, columns=mapping, labels={"a": "1", "b": "2"})
    tidy = read(public_data / "llmbar.parquet", PAIR, filter={"subset": "natural"})
    assert len(items) == 100
    assert items.drop_columns(["id", "row"]) == tidy.drop_columns(["id", "row"])


def test_raw_pandalm_needs_only_a_mapping(public_data):
    path = public_data / "raw" / "pandalm_testset.json"
    mapping = {"id": "idx", "context": "input", "response_a": "response1", "response_b": "response2"}
    items = read(path, PAIR, columns=mapping | {"human": "annotator1"}, labels={"a": "1", "b": "2", "tie": "0"})
    rows = json.loads(path.read_text())
    assert column(items, "human.overall") == [[0.5, 1, 0][row["annotator1"]] for row in rows]
    for field, key in [("response_a", "response1"), ("response_b", "response2")]:
        assert column(items, field) == ["true" if row[key] is True else row[key] for row in rows]
    assert set(column(items, "error")) == {None}


def test_summevals_groups_are_its_articles(public_data):
    need = Need(task_for("pointwise").shape, CRITERIA, columns=("doc_id",))
    items = read(public_data / "summeval.parquet", need, columns={"context": "source"})
    assert len(set(zip(column(items, "group"), column(items, "column.doc_id"), strict=True))) == 100
    assert Counter(column(items, "split")) == {"tune": 160, "test": 1440}
