"""SmolLM2-1.7B's answers on 160 PandaLM pairs. Nothing was tuned on them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from judge_ray.config import Config
from judge_ray.config.pairwise import PairwiseSettings
from judge_ray.report.terminal import figure
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks.pairwise.summary import summarise
from tests.reducing import reduce_table
from tests.simulate_pairwise import metric

RENAMED = {"A=a,B=b": "A=b,B=a", "B=b,A=a": "B=a,A=b", "A=b,B=a": "A=a,B=b", "B=a,A=b": "B=b,A=a"}


@pytest.fixture(scope="module")
def pandalm(public_data):
    logprobs = pd.read_parquet(public_data / "logprobs" / "pandalm.parquet")
    items = pd.read_parquet(public_data / "pandalm.parquet")
    items = items.assign(
        group=items["instruction"], **{"human.overall": items["label"].map({"a": 1, "b": 0, "tie": 0.5})}
    )
    return logprobs, items[["id", "group", "human.overall"]]


def audit(folder, logprobs, items, seed=0, form="adaptive"):
    config = Config(seed=seed)
    if form == "offset":
        config.method.pairwise = PairwiseSettings(form, noa_lam=0, noa_steps=0)
    table, items = (pa.Table.from_pandas(frame, preserve_index=False) for frame in (logprobs, items))
    return reduce_table(ds.dataset(table), items, config, Provenance(), Folder.at(str(folder))).outcomes["overall"]


def test_per_format_beats_raw_matches_the_offset_and_applies_cheaply(pandalm, tmp_path, full):
    runs = []
    for seed in range(50 if full else 10):
        outcome, offset = (audit(tmp_path, *pandalm, seed, form) for form in ("adaptive", "offset"))
        figures = {("offset", "fleiss_kappa"): metric(offset, "per_format", "fleiss_kappa").value}
        for cell, estimate in outcome.metrics.items():
            if (cell.variant, cell.split) == ("all", "test"):
                figures[cell.method, cell.metric] = estimate.value
                a_first = [metric(outcome, cell.method, "accuracy", name).value for name in ("A=a,B=b", "A=b,B=a")]
                figures[cell.method, "a_first_accuracy"] = np.mean(a_first)
                figures[cell.method, "accuracy_A=a,B=b"] = a_first[0]
        runs.append(figures)
        if not seed:
            print(summarise(outcome))
            print(
                *(
                    f"{cell.method} {cell.metric} {figure(one)}"
                    for cell, one in outcome.metrics.items()
                    if (cell.variant, cell.split) == ("all", "test")
                ),
                sep="\n",
            )
    mean = pd.DataFrame(runs).mean()
    print(pd.Series(mean.to_dict()).unstack(0).round(3).to_string())
    assert mean["per_format", "fleiss_kappa"] > mean["raw", "fleiss_kappa"]
    assert mean["per_format", "fleiss_kappa"] >= mean["offset", "fleiss_kappa"] - 0.02
    assert mean["per_format", "a_first_accuracy"] >= mean["raw", "a_first_accuracy"] - 0.01
    assert mean["per_format", "apply_disagreement"] <= 0.05
    assert mean["per_format", "apply_passes"] <= 1.6


def test_rewriting_the_file_as_chosen_and_rejected_changes_only_the_papers_metrics(pandalm, tmp_path):
    logprobs, items = pandalm
    swapped = logprobs["id"].isin(items["id"][items["human.overall"] == 0])
    rewritten = logprobs.assign(variant=logprobs["variant"].where(~swapped, logprobs["variant"].map(RENAMED)))
    before, after = audit(tmp_path, logprobs, items), audit(tmp_path, rewritten, items.assign(**{"human.overall": 1.0}))
    changed = {
        cell.metric
        for cell, estimate in before.metrics.items()
        if cell.variant == "all" and not np.allclose(estimate.replicates, after.metrics[cell].replicates, 0, 1e-9, True)
    }
    assert changed == {"fleiss_kappa_paper", "icc2k_paper", "icc3k_paper"}
