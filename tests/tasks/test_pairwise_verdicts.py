import pandas as pd
import pyarrow as pa
import pytest

from judge_ray.config import Config
from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks import task_for
from tests.reducing import reduce_table
from tests.simulate_pairwise import ids, metric


def reduce(folder, ab, ba, human=None):
    columns = {"verdict_ab": ab, "verdict_ba": ba} | ({} if human is None else {"human.overall": human})
    numbers = {name: pa.array(values, pa.float64(), from_pandas=True) for name, values in columns.items()}
    items = pa.table({"id": ids(len(ab)), **numbers})
    return reduce_table(None, items, Config(), Provenance(), Folder.at(str(folder)), task_for("pairwise"))


def test_all_148_published_llmbar_runs_are_reproduced(public_data, tmp_path):
    verdicts = pd.read_parquet(public_data / "judges_llmbar_swapped_verdicts.parquet")
    published = pd.read_parquet(public_data / "judges_llmbar_published_stats.parquet")
    runs = verdicts.groupby(["subset", "judge", "strategy"])
    assert len(published) == 148
    for stats in published.itertuples():
        run = runs.get_group((stats.subset, stats.judge, stats.strategy))
        columns = (run[name].map({"a": 1.0, "b": 0.0}) for name in ("verdict_ab", "verdict_ba", "label"))
        outcome = reduce(tmp_path, *columns).outcomes["overall"]
        counts = {
            ("accuracy", "A=a,B=b"): stats.correct_ab,
            ("accuracy", "A=b,B=a"): stats.correct_ba,
            ("accuracy", "all"): (stats.correct_ab + stats.correct_ba) / 2,
            ("accuracy_both", "all"): stats.correct_both,
            ("agreement", "all"): stats.same_verdict,
            ("flip_rate", "all"): stats.n - stats.same_verdict,
        }
        for cell, count in counts.items():
            assert metric(outcome, "raw", *cell, "all").value * stats.n == pytest.approx(count), (stats.id, cell)


def test_ties_and_unparsable_verdicts_are_counted(tmp_path):
    reduction = reduce(tmp_path, [1, 1, 0.5, None, None], [1, 0, 0.5, None, 1], [1, 1, 1, 1, 0.5])
    outcome = reduction.outcomes["overall"]
    expected = {"flip_rate": 0.4, "tie_rate": 0.2, "unparsable_rate": 0.3, "first_rate": 0.3, "accuracy": 0.5}
    assert {name: metric(outcome, "raw", name, split="all").value for name in expected} == pytest.approx(expected)
    assert outcome.values["all", "discard_inconsistent"].tolist() == [1, 0.5, 0.5, 0.5, 0.5]
    assert len(pd.read_parquet(tmp_path / "metrics.parquet")) == len(outcome.metrics)


def test_the_summary_names_what_verdicts_do_not_allow(tmp_path):
    reduction = reduce(tmp_path, [1, 0, 1], [1, 0, 0])
    assert reduction.recommended_method == "raw"
    assert max(map(len, reduction.summary.splitlines())) <= 100
    for words in ("per_format", "noa", "pride", "accuracy is unknown"):
        assert words in " ".join(reduction.summary.split())


@pytest.mark.parametrize(("verdicts", "message"), [([1, 2], "is 2 for id 'pair-0000001'"), ([None, None], "is empty")])
def test_what_is_no_verdict_is_refused(verdicts, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reduce(tmp_path, verdicts, verdicts)
