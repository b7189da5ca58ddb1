import html
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from judge_ray.commands.resolve import resolve
from tests.running import judge_ray, record
from tests.scripted import judge, pairs, summaries, write_jsonl
from tests.simulate_biases import BIASED

VERDICTS = ["data.columns.verdict_ab=verdict_ab", "data.columns.verdict_ba=verdict_ba"]


def page(folder):
    return (folder / "report.html").read_text()


def titles(folder):
    return re.findall(r"<h[23]>(.*?)</h", page(folder))


def figures(folder, table="metrics", **where):
    rows = pd.read_parquet(folder / f"{table}.parquet")
    return rows[(rows[list(where)] == pd.Series(where)).all(axis=1)]


def scores(folder, judged, human, *settings, **columns):
    pd.DataFrame({"judge": judged, "quality": human, **columns}).to_csv(folder / "scores.csv", index_label="id")
    return ["reduce", f"data.path={folder}/scores.csv", "data.scores.quality=judge", f"output={folder}/run", *settings]


@pytest.mark.parametrize(("task", "first"), [("scores", "Score distributions"), ("pairs", "Flips by arrangement")])
def test_the_report_has_every_part_in_order(task, first, command, tmp_path):
    command("reduce", *BIASED[task].files(tmp_path, 40), "report.by=[topic]")
    assert titles(tmp_path / "run") == [
        *("Findings", "Recommended settings", f"The evidence: {BIASED[task].criterion}", first, "Methods"),
        *("Calibrators", "Leaderboard", "By topic", "Most at odds with itself", "Most at odds with people"),
        *("Failed items", "Cost and provenance"),
    ]
    assert not re.search(r"\bnan\b|https?:", page(tmp_path / "run"))
    board = figures(tmp_path / "run", "leaderboard")
    assert set(board["estimate"]) == {"judge", "equal_length", "people"}
    # The judge's own family comes first by the judge, and the labels put the better system back in front.
    leaders = board.loc[board.groupby("estimate")["value"].idxmax()].set_index("estimate")["system"]
    assert (leaders["judge"], leaders["people"]) == ("llama-small", "mistral")


def test_a_breakdown_matches_a_count_by_hand(command, tmp_path):
    command("reduce", *BIASED["pairs"].files(tmp_path, 30), "report.by=[topic]")
    found = figures(tmp_path / "run", "breakdown", metric="accuracy").set_index("level")
    judged = figures(tmp_path / "run", "judgments", variant="all", split="test", method=found["method"].iloc[0])
    both = judged.merge(pd.read_parquet(tmp_path / "items.parquet")).dropna(subset="overall")
    right = ((both["value"] > 0.5) == (both["overall"] == "a")).groupby(both["topic"]).mean()
    assert found["value"].to_dict() == pytest.approx(right.to_dict())
    assert "'nothing'" in command("reduce", f"output={tmp_path}/run", "report.by=[nothing]", code=2)
    command("reduce", f"output={tmp_path}/run", "report.by=[]")
    assert not (tmp_path / "run" / "breakdown.parquet").exists()


@pytest.mark.parametrize(
    ("count", "signal", "verdict", "words"),
    [
        (600, 0, "problem", "no better than chance"),
        (600, -1, "problem", "worse than chance"),
        (600, 0.3, "problem", "often disagrees"),
        (600, 2, "fine", "mostly agrees"),
        (12, 2, "unknown", "too few to tell"),
        (25, 0, "unknown", "too few to tell"),
        (1, 1, "unknown", "too few to tell"),
    ],
)
def test_agreement_is_said_in_plain_words(count, signal, verdict, words, command, findings, tmp_path):
    human, noise = np.random.default_rng(3).normal(size=(2, count))
    command(*scores(tmp_path, signal * human + noise, human))
    found = findings(tmp_path / "run")["agreement"]
    assert found["verdict"] == verdict and words in found["headline"] and words in page(tmp_path / "run")


def test_a_judge_with_one_score_is_not_given_a_correlation(command, findings, tmp_path):
    command(*scores(tmp_path, [3] * 50, range(50), system=["x", "y"] * 25, response="same"))
    assert "undefined" in findings(tmp_path / "run")["agreement"]["headline"]


def test_scores_on_two_ranges_are_aligned(command, findings, tmp_path):
    quality = np.random.default_rng(0).random(300)
    pd.DataFrame({"five": np.rint(2 + 3 * quality), "ten": np.rint(8 * quality)}).to_csv(
        tmp_path / "s.csv", index_label="id"
    )
    columns = ["data.scores.quality_1-5=five", "data.scores.quality_0-10=ten"]
    printed = command("reduce", f"data.path={tmp_path}/s.csv", *columns, f"output={tmp_path}/run")
    assert "were not run: greedy" in printed and record(tmp_path / "run")["recommended_method"] == "aligned"
    found = findings(tmp_path / "run")
    assert (found["range_drift"]["verdict"], found["agreement"]["verdict"]) == ("problem", "unknown")


@pytest.mark.parametrize("task", BIASED)
@pytest.mark.parametrize("kept", ["one item", "one variant", "no data"])
def test_the_least_data_still_give_a_report(task, kept, command, findings, tmp_path):
    overrides = BIASED[task].files(tmp_path, 2)
    table = pd.read_parquet(tmp_path / "logprobs.parquet")
    if column := {"one item": "id", "one variant": "variant"}.get(kept):
        table[table[column] == table[column][0]].to_parquet(tmp_path / "logprobs.parquet")
    command("reduce", *(line for line in overrides if column or not line.startswith("data.")))
    assert findings(tmp_path / "run")["agreement"]["verdict"] == "unknown"
    assert not re.search(r"\bnan\b", page(tmp_path / "run"))


def test_long_texts_are_cut_and_reasoning_and_failures_are_shown(command, tmp_path):
    overrides = BIASED["scores"].files(tmp_path, 10, text="start" + "x" * 100_000 + "end")
    table = pd.read_parquet(tmp_path / "logprobs.parquet")
    table.assign(reasoning="Because of " + table["id"]).drop(index=0).to_parquet(tmp_path / "logprobs.parquet")
    command("reduce", *overrides)
    shown = page(tmp_path / "run")
    assert len(shown) < 300_000 and "characters left out" in shown and "the table has no row" in shown
    assert f"Because of {re.search('<summary><code>(.*?)<', shown)[1]}" in shown


def test_stored_verdicts_give_the_published_counts(public_data, command, tmp_path):
    published = pd.read_parquet(public_data / "judges_llmbar_published_stats.parquet").query("judge == 'GPT-4'")
    for row in published.query("strategy == 'Vanilla'").itertuples():
        chosen = [f"data.filter.{name}={getattr(row, name)}" for name in ("judge", "strategy", "subset")]
        data = public_data / "judges_llmbar_swapped_verdicts.parquet"
        assert "Unavailable: per_format" in command(
            "reduce", f"data.path={data}", *VERDICTS, *chosen, f"output={tmp_path}"
        )
        found = figures(tmp_path, method="raw", split="all").set_index(["variant", "metric"])["value"] * row.n
        names = [("A=a,B=b", "accuracy"), ("A=b,B=a", "accuracy"), ("all", "accuracy_both"), ("all", "agreement")]
        assert list(found[names]) == pytest.approx([row.correct_ab, row.correct_ba, row.correct_both, row.same_verdict])
    assert "Flips by arrangement" in titles(tmp_path)


def test_stored_scores_give_the_published_correlations(public_data, command, tmp_path):
    published = {
        "naturalness": [0.443666, 0.513986, 0.373973],
        "coherence": [0.595143, 0.612942, 0.465915],
        "overall": [0.632796, 0.662583, 0.487272],
    }
    columns = [f"data.scores.{name}=unieval_{name}" for name in published]
    assert "0.613 [" in command(
        "reduce", f"data.path={public_data}/topical_chat.parquet", *columns, f"output={tmp_path}"
    )
    for name, wanted in published.items():
        found = figures(tmp_path, criterion=name, split="all").set_index("metric")["value"]
        assert list(found[["pearson", "spearman", "kendall"]]) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(("task", "rows", "other"), [("pointwise", summaries, "paper"), ("pairwise", pairs, "brief")])
def test_an_audit_with_extras_recommends_a_command_that_runs(task, rows, other, command, tmp_path, full):
    if task == "pairwise" and not full:
        pytest.skip("starts a second Ray; runs with --full")
    data, output = write_jsonl(tmp_path / "items.jsonl", rows(40)), tmp_path / "my run, 1"
    extras = f"task.extras=[padded,injected,{other}]"
    settings = [f"task={task}", f"data.path={data}", f"output='{output}'", extras, *judge(tmp_path, assistant=False)]
    judge_ray("audit", *settings)
    assert {"padding_bias", "injection_success", "template_shift"} <= set(figures(output, split="all")["metric"])
    _, name, *overrides = shlex.split(html.unescape(re.search('class="command">(.*?)<', page(output))[1]))
    first = record(output)
    assert resolve(name, overrides).method.use == first["recommended_method"]
    assert "q=0." in page(output) and first["spent"]["prompts"] == first["prompts_computed"] == 40 * 4 * 4
    assert first["seconds"] == pytest.approx(first["seconds_scoring"] + first["seconds_reducing"], abs=0.011)

    # Labels and columns that come later stay in force, and a rerun forgets no cost.
    label = {"coherence": 5} if task == "pointwise" else {"human": "tie"}
    later = write_jsonl(tmp_path / "later.jsonl", [{"id": row["id"], **label} for row in rows(40)])
    command("reduce", f"output='{output}'", f"data.human_path={later}", "report.by=[id]")
    relabelled = figures(output, split="all")
    command("reduce", f"output='{output}'")
    assert figures(output, split="all").equals(relabelled) and "By id" in titles(output)
    assert record(output)["seconds_scoring"] == first["seconds_scoring"]
    command("audit", *settings)
    assert (record(output)["prompts_computed"], record(output)["spent"]) == (0, first["spent"])
    assert figures(output, split="all").equals(relabelled)
    command("reduce", f"audit='{output}'", f"output={tmp_path}/again")
    tokens = json.dumps(round(first["spent"]["tokens"]["main"] / 40))
    assert command("compare", output, tmp_path / "again").replace(",", "").count(f" 16.0 {tokens} ") == 2
