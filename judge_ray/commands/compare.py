"""`judge-ray compare DIR DIR...`: finished audits side by side on their common items, with their cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from judge_ray.analyses.analyst import Analyst
from judge_ray.analyses.comparison import ComparedRun, Comparison, compare, comparison_findings
from judge_ray.analyses.finding import Finding
from judge_ray.commands import stored
from judge_ray.errors import InputError, Parser, show
from judge_ray.methods.pointwise import unit_scores
from judge_ray.methods.policy import TUNE
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import FIGURES, Judgments, figures
from judge_ray.reduce.split import number_groups
from judge_ray.report import terminal
from judge_ray.report.page import render
from judge_ray.report.parts import Entry, Section, Table, estimates_table
from judge_ray.runs.folder import Folder, redact
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import CALIBRATORS, ITEM_INDEX
from judge_ray.runs.run_folder import RunFolder
from judge_ray.runs.writer import writing
from judge_ray.tasks import task_for

COMPARISON = pa.schema({**dict.fromkeys(("criterion", "run", "method", "minus", "metric"), pa.string()), **FIGURES})


def main(argv: Sequence[str]) -> int:
    parser = Parser(prog="judge-ray compare", description="Sets finished audits side by side.")
    parser.add_argument("runs", nargs="+", metavar="DIR", help="run folders; the others are compared with the first")
    parser.add_argument("--output", metavar="DIR", help="where to write comparison.parquet and comparison.html")
    arguments = parser.parse_intermixed_args(argv)
    runs = {redact(name): _finished(name) for name in arguments.runs}
    (comparisons, found), cost = compare_runs(runs), _cost(runs)
    criteria = {comparison.criterion: _sections(comparison) for comparison in comparisons}
    for criterion, sections in criteria.items():
        sentences = [terminal.paragraph(f"{one.headline}.", one.text) for one in found[criterion]]
        show("\n\n".join([*map(_as_text, sections), "\n".join(sentences), ""]))
    show(_as_text(cost))
    if arguments.output:
        with writing(arguments.output, "comparison", ["comparison.parquet", "comparison.html"]) as writer:
            writer.out.write_table("comparison.parquet", _table(comparisons))
            writer.out.write_text("comparison.html", render("comparison", criteria=criteria, found=found, cost=cost))
            writer.commit()
        show(f"\nReport: {writer.folder}/comparison.html")
    return 0


def compare_runs(runs: dict[str, RunFolder]) -> tuple[list[Comparison], dict[str, list[Finding]]]:
    """One comparison for each criterion that all the runs have, and its findings."""
    if len(runs) < 2:
        raise InputError("`compare` needs two run folders or more: judge-ray compare DIR DIR...")
    tasks = {name: run.config().task.kind for name, run in runs.items()}
    criteria = {name: list(_criteria(run)) for name, run in runs.items()}
    shared = sorted(set.intersection(*map(set, criteria.values())))
    if len(set(tasks.values())) > 1 or not shared:
        held = "; ".join(f"{name} is {tasks[name]}, for {', '.join(criteria[name])}" for name in runs)
        raise InputError(f"The runs must share a task and a criterion. {held}.")
    analyst = task_for(tasks.popitem()[1]).analyst
    comparisons = [
        compare(analyst, one, [_compared(analyst, name, run, one) for name, run in runs.items()]) for one in shared
    ]
    for comparison in comparisons:
        if not comparison.items:
            advice = " ".join(comparison.notes) or "Audit the same file, with the same ids, sample and seed."
            raise InputError(f"The runs have no item in common for {comparison.criterion}. {advice}")
    return comparisons, comparison_findings(analyst, comparisons)


def _finished(location: str) -> RunFolder:
    run = RunFolder.open(Folder.at(location))
    if not run.record.details:
        raise InputError(f"{run.folder} holds no finished audit. Run `judge-ray audit` or `reduce` there first.")
    run.require_own(ITEM_INDEX, "judgments.parquet")
    return run


def _criteria(run: RunFolder) -> dict[str, Any]:
    return dict((run.record.details or {})["criteria"])


def _compared(analyst: Analyst, name: str, run: RunFolder, criterion: str) -> ComparedRun:
    """A run's judgments by the method that `apply` would use."""
    details, task = _criteria(run)[criterion], run.config().task
    method = details.get("apply", {}).get("method", details["recommended_method"])
    judgments = pq.read_table(
        f"{run.folder.path}/judgments.parquet",
        columns=["id", "variant", "split", "value"],
        filters=[("criterion", "=", criterion), ("method", "=", method)],
        filesystem=run.folder.filesystem,
    )
    items = pa.concat_tables(stored.last_index(run, run)).sort_by("id")
    bare = not run.record.files_in(CALIBRATORS)
    if not (bare and analyst.counts_unparsable):  # An unparsable verdict has no row, and still counts as wrong.
        items = items.filter(pc.is_in(items["id"].cast(pa.string()), pc.unique(judgments["id"])))
    rows = pc.index_in(judgments["id"], items["id"].combine_chunks().cast(pa.string())).to_numpy()
    variants = pc.dictionary_encode(judgments["variant"].combine_chunks())
    grid, tune = np.full((len(variants.dictionary), len(items)), np.nan), np.zeros(len(items), dtype=bool)
    grid[variants.indices.to_numpy(), rows] = judgments["value"].to_numpy()
    tune[rows] = pc.equal(judgments["split"], TUNE).to_numpy()
    parts = dict(zip(variants.dictionary.to_pylist(), grid, strict=True))
    overall = parts.pop(ALL, np.full(len(items), np.nan))
    parts = unit_scores(method, parts, analyst.scales(parts, task))
    groups = number_groups(items["group" if "group" in items.column_names else "id"].combine_chunks(), 0)
    return ComparedRun(name, method, ItemIndex(items, groups, tune), Judgments(overall, parts, not bare))


def _sections(comparison: Comparison) -> list[Section]:
    names = [(run.name, run.method) for run in comparison.runs]
    tables = [
        estimates_table(["run", "method"], [row for row in zip(names, found, strict=True) if row[1]])
        for found in (comparison.metrics, comparison.differences)
    ]
    lead = " ".join([f"{comparison.items:,} common items, with 95% intervals.", *comparison.notes])
    return [
        Section(comparison.criterion, lead, tables=tables[:1]),
        Section("Paired differences", f"Each run minus {names[0][0]}.", tables=tables[1:]),
    ]


def _cost(runs: dict[str, RunFolder]) -> Section:
    rows, (first, baseline) = [], next(iter(runs.items()))
    for name, run in runs.items():
        record, identity = run.record, stored.identity(run)
        prompts, costs = record.prompts / record.items, ["–", "–"]
        if (spent := record.spent) and spent.prompts:
            share = prompts / spent.prompts
            costs = [f"{share * sum(spent.tokens.values()):,.0f}", f"{share * spent.seconds:.3f}"]
        judge = " + ".join(model.name.rpartition("/")[2] for model in record.models.values())
        cells = [name, judge, identity.template, f"{prompts:.1f}" if prompts else "", *costs]
        rows.append(
            [
                Entry(cell or "–")
                for cell in [*cells, "" if run is baseline else _unlike(stored.identity(baseline), identity)]
            ]
        )
    lead = "For each item of the audit, as far as the run's own folder computed it. Seconds include loading the models."
    header = ["run", "judge", "template", "prompts", "tokens", "seconds", f"differs from {first} in"]
    return Section("Cost", lead, tables=[Table(header, rows)])


def _unlike(first: Provenance, other: Provenance) -> str:
    """By the identity that the cache and the calibrators go by. Another tool's table has none."""
    if not (first.model_keys and other.model_keys):
        return ""
    shared = first.prompts.keys() & other.prompts.keys()
    asked = any(first.question_keys[name] != other.question_keys[name] for name in shared)
    return " and ".join(["judge"] * (first.model_keys != other.model_keys) + ["prompts"] * asked) or "neither"


def _as_text(section: Section) -> str:
    header, rows, _ = section.tables[0]
    body = [[f"{cell.text} ({cell.small})" if cell.small else cell.text for cell in row] for row in rows]
    return f"{terminal.paragraph(f'{section.title}: {section.lead}')}\n{terminal.table([header, *body])}"


def _table(comparisons: Sequence[Comparison]) -> pa.Table:
    """`minus` is null in a run's own figures, and names the first run in a paired difference."""
    rows = [
        {"criterion": one.criterion, "run": run.name, "method": run.method, "minus": minus, "metric": metric}
        | figures(estimate)
        for one in comparisons
        for minus, found in ((None, one.metrics), (one.runs[0].name, one.differences))
        for run, metrics in zip(one.runs, found, strict=True)
        for metric, estimate in metrics.items()
    ]
    return pa.Table.from_pylist(rows, COMPARISON)
