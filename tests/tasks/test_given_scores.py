import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from judge_ray.config import Config
from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks import task_for
from tests.reducing import reduce_table
from tests.simulate_pointwise import metric, text

PUBLISHED = {
    "naturalness": (0.443666, 0.513986, 0.373973),
    "coherence": (0.595143, 0.612942, 0.465915),
    "overall": (0.632796, 0.662583, 0.487272),
}


def reduce(columns, path):
    ids = text(np.arange(len(next(iter(columns.values())))))
    items = pa.table({"id": ids, "group": ids} | columns)
    return reduce_table(None, items, Config(), Provenance(), Folder.at(str(path)), task_for("pointwise"))


def test_unievals_scores_give_the_published_correlations(public_data, tmp_path):
    data = pq.read_table(public_data / "topical_chat.parquet")
    columns = {"group": data["doc_id"], "system": data["system_id"]}
    for name in PUBLISHED:
        columns |= {f"score.{name}": data[f"unieval_{name}"], f"human.{name}": data[name]}
    reduction = reduce(columns, tmp_path)
    for criterion, published in PUBLISHED.items():
        found = [
            metric(reduction, "given", name, "all", "all", criterion) for name in ("pearson", "spearman", "kendall")
        ]
        assert [estimate.value for estimate in found] == pytest.approx(published, abs=1e-6)


def test_scores_on_two_ranges_are_aligned_and_the_other_methods_are_named(tmp_path):
    quality = np.random.default_rng(0).beta(2, 2, 600)
    columns = {"score.coherence.1-5": np.round(1 + 4 * quality**0.4), "score.coherence.0-100": np.round(100 * quality)}
    reduction = reduce(columns, tmp_path)
    assert metric(reduction, "aligned", "range_drift").value < metric(reduction, "given", "range_drift").value / 5
    assert reduction.recommended_method == "aligned" and "contrastive_expected" in reduction.summary


def test_an_item_with_no_score_is_an_error(tmp_path):
    reduction = reduce({"score.v1.2": [1.0, None, 3.0], "human.v1.2": [1.0, 2.0, 3.0]}, tmp_path)
    assert reduction.failed.to_pylist() == [{"id": "1", "reason": "score.v1.2 is missing"}]
    assert metric(reduction, "given", "kendall", split="all", criterion="v1.2").n == 2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"human.c": [1.0]}, "no scores"),
        ({"score.c": [1.0]}, "nothing to measure"),
        ({"score.c.1-5": [7.0]}, "is 7 for id '0'"),
        ({"score.c.5-1": [2.0]}, "not a score range"),
        ({"score.c": [1.0], "score.c.1-5": [1.0]}, "Add its range"),
    ],
)
def test_scores_that_cant_be_measured_are_refused(columns, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reduce(columns, tmp_path)
