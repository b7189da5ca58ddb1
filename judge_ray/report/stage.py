"""The report stage: an analysis as a page, as a file of pairs to label, and as text for the terminal."""

from collections.abc import Callable, Collection, Iterable

import pyarrow as pa
import pyarrow.dataset as ds

from judge_ray.analyses.stage import Analysis
from judge_ray.report.export import write_export
from judge_ray.report.page import Page, Presenter, RunFacts
from judge_ray.report.terminal import paragraph
from judge_ray.report.texts import read_reasoning, read_texts
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import REPORT


def write_report(
    task: Presenter,
    analysis: Analysis,
    facts: RunFacts,
    items: Callable[[Collection[str]], Iterable[pa.Table]],
    logprobs: ds.Dataset | None,
    out: Folder,
) -> str:
    """Returns the text for the terminal. `items` gives tables that hold the text of some ids."""
    reduction = analysis.reduction
    ids = {example.id for lists in analysis.examples.values() for found in lists.values() for example in found}
    quoted = ids.union(analysis.to_label)
    texts = read_texts(items(quoted), quoted)
    export = write_export(out, facts.export_edited, analysis, texts)
    notes = [*reduction.notes, *filter(None, [export])]
    out.write_text(REPORT, Page(task, analysis, facts, notes, texts, read_reasoning(logprobs, ids)).html())
    headlines = [
        "\n".join([f"Findings for {criterion}:", *(f"  {one.verdict:8}{one.headline}." for one in found)])
        for criterion, found in analysis.findings.items()
    ]
    summaries = [*map(task.summary, reduction.outcomes.values()), *map(paragraph, reduction.notes)]
    passed = "The gate passed." if analysis.gate and not analysis.gate_failures else ""
    return "\n\n".join(filter(None, [*summaries, *headlines, paragraph(export), passed]))
