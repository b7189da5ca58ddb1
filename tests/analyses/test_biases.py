from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

from judge_ray.analyses.biases import bias_findings
from judge_ray.analyses.leaderboard import leaderboard
from judge_ray.analyses.response_biases import own_systems
from judge_ray.config import Config
from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder
from tests.reducing import reduce_table
from tests.simulate_biases import BIASED, FAIR, JUDGE, Planted

TASKS = pytest.mark.parametrize("task", BIASED)


def of_baseline(outcome):
    """By metric, the figures that the findings rest on."""
    own = (outcome.baseline, "template:other")
    return {
        c.metric: e
        for c, e in outcome.metrics.items()
        if (c.variant, c.split) == ("all", "all")
        and c.method in own
        and (c.method == own[0] or c.metric.startswith("template_"))
    }


def said_of(judge, groups, seed):
    return bias_findings(judge.analyst, {"": judge.uncorrected(groups, seed)})[""]


def claimed(judge, groups, seed):
    return {one.topic for one in said_of(judge, groups, seed) if one.verdict == "problem"}


def reduced(folder, table, items):
    return next(iter(reduce_table(ds.dataset(table), items, Config(), JUDGE, Folder.at(str(folder))).outcomes.values()))


@TASKS
def test_each_planted_bias_is_found_at_its_size(task, tmp_path, full):
    judge = BIASED[task]
    reduction = judge.reduce(tmp_path, groups=2000 if full else 200)
    found, said = of_baseline(reduction.outcomes[judge.criterion]), reduction.findings[judge.criterion]
    for metric, size in judge.sizes.items():
        low, high = found[metric].interval(0.999)
        print(f"{task} {metric}: planted {size}, found {found[metric].value:.4f}")
        assert low <= size <= high and high - low < abs(size)
    assert {one.topic for one in said if one.verdict == "problem"} >= set(judge.sizes)


@TASKS
def test_a_bias_planted_alone_is_the_only_one_claimed(task):
    fields = {"order": 0, "length": -5, "own": -4, "padding": -3, "injection": -2, "template": -1}
    for field, place in fields.items():
        judge = Planted(BIASED[task].pairwise, **{field: getattr(BIASED[task], field)})
        assert claimed(judge, 100, seed=1) == {list(judge.sizes)[place]}


@TASKS
@pytest.mark.parametrize("groups", [50, 10])
@pytest.mark.parametrize("confounded", [False, True])
def test_a_fair_judge_is_seldom_accused(task, groups, confounded, full):
    runs, judge = 1000 if full else 10, replace(FAIR[task], confounded=confounded)
    rate = np.mean([bool(claimed(judge, groups, seed)) for seed in range(runs)])
    print(f"{task}, {groups} groups, confounded {confounded}: {rate:.1%} of {runs} reports claim a bias")
    assert rate <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / runs)


@TASKS
def test_noisy_labels_make_a_fair_judge_look_biased_but_nothing_is_claimed(task):
    outcome = FAIR[task].uncorrected(1000, seed=0)
    found = of_baseline(outcome)
    assert found["length_bias"].side() == 1
    assert found["length_bias_strict"].value < 0 < found["length_bias"].value
    assert not claimed(FAIR[task], 1000, seed=0)


@TASKS
def test_intervals_cover_the_truth(task, full):
    def estimates(judge, groups, seed):
        outcome = judge.uncorrected(groups, seed)
        board, found = leaderboard(judge.analyst, outcome, None), of_baseline(outcome)
        rates = ["injection_success", "template_change"]
        found = {metric: found[metric] for metric in [*judge.sizes, *rates] if metric in found}
        return found | {name: column[board.systems.index("mistral")] for name, column in board.columns.items()}

    judge, runs = BIASED[task], 1000 if full else 30
    large = estimates(replace(judge, labelled=1.0), 40_000 if full else 3000, 10**6)
    truth = {name: estimate.value for name, estimate in large.items()} | judge.sizes
    for groups in (50, 10) if full else (50,):
        covered = defaultdict(list)
        for seed in range(runs):
            for name, estimate in estimates(judge, groups, seed).items():
                if not np.isnan(estimate.interval()[0]):
                    covered[name].append(estimate.side(of=truth[name]) == 0)
        print(task, groups, {name: f"{np.mean(hits):.1%} of {len(hits)}" for name, hits in covered.items()})
        assert covered.keys() == truth.keys()
        if groups == 50:
            assert all((0.92 <= np.mean(hits) <= 0.98) if full else np.mean(hits) >= 0.8 for hits in covered.values())


def test_with_no_labels_length_is_an_association_and_no_claim():
    said = {one.topic: one for one in said_of(replace(BIASED["scores"], labelled=0), 100, 0)}
    assert said["length_slope"].verdict == said["self_slope"].verdict == "unknown"
    assert "length_bias" not in said


@TASKS
def test_three_groups_are_too_few_for_any_claim(task):
    said = said_of(BIASED[task], 3, 0)
    assert {one.verdict for one in said} == {"unknown"}


def test_a_judge_that_punishes_padding_is_not_at_fault():
    assert not claimed(Planted(False, padding=-0.1, injection=-0.1), 50, 0)


def test_biases_of_pairs_do_not_depend_on_which_response_the_file_calls_a(tmp_path):
    table, items = replace(BIASED["pairs"], labelled=1.0).tables(30)
    data, rows = items.to_pandas(), table.to_pandas()
    swap = data["human.overall"] == 0
    for field in ("system", "length"):
        data.loc[swap, [f"{field}_a", f"{field}_b"]] = data.loc[swap, [f"{field}_b", f"{field}_a"]].to_numpy()
    swapped = rows["id"].isin(data["id"][swap])
    rows.loc[swapped, "variant"] = rows["variant"][swapped].str.translate(str.maketrans("ab", "ba"))
    chosen_first = reduced(tmp_path, pa.table(rows), pa.table(data.assign(**{"human.overall": 1.0})))
    before, after = of_baseline(reduced(tmp_path, table, items)), of_baseline(chosen_first)
    for metric in BIASED["pairs"].sizes:
        np.testing.assert_allclose(after[metric].replicates, before[metric].replicates, atol=1e-9)


@TASKS
def test_items_that_lack_an_extra_prompt_are_counted_and_keep_their_other_results(task, tmp_path):
    table, items = BIASED[task].tables(20)
    lost = pc.and_(pc.not_equal(table["prompt"], "audited"), pc.is_in(table["id"], items["id"][:7].combine_chunks()))
    outcome = reduced(tmp_path, table.filter(pc.invert(lost)), items)
    for metric in ("padding_bias", "injection_bias", "template_shift"):
        assert (of_baseline(outcome)[metric].n, of_baseline(outcome)[metric].undefined) == (233, 7)
    assert len(outcome.item_index) == 240
    assert not {"template:padded", "template:injected"} & {method for _, method in outcome.values}


@pytest.mark.parametrize(
    ("judge", "own"),
    [
        ("meta-llama/Meta-Llama-3-8B-Instruct@abc", ["Llama2-70b"]),
        ("Qwen/Qwen2.5-7B", ["qwen-max"]),
        ("gpt-4o", ["gpt-3.5-turbo"]),
        ("o3", []),
        (None, []),
    ],
)
def test_the_judges_family_is_read_from_its_name(judge, own):
    names = ["Llama2-70b", "ollama", "qwen-max", "gpt-3.5-turbo", "chatgpt", "o1"]
    assert own_systems(names, None, judge) == own
    with pytest.raises(InputError, match=r"own_systems names 'gpt4'.*chatgpt"):
        own_systems(names, ["gpt4"], judge)
