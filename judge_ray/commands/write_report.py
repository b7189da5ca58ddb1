"""After the reduce stage: the findings, the gate, the pairs to label and the report."""

from collections.abc import Iterable
from dataclasses import asdict

import pyarrow as pa
import pyarrow.dataset as ds

from judge_ray.analyses.findings import find
from judge_ray.analyses.gate import check_gate, read_rules
from judge_ray.config import Config
from judge_ray.errors import GateError
from judge_ray.reduce.stage import Reduction
from judge_ray.report.examples import examples
from judge_ray.report.export import ids_to_label, write_export
from judge_ray.report.page import Page
from judge_ray.report.terminal import paragraph
from judge_ray.report.texts import read_reasoning, read_texts
from judge_ray.runs.run import REPORT, Run


def write_report(
    run: Run,
    config: Config,
    reduction: Reduction,
    errors: pa.Table,
    items: Iterable[pa.Table],
    logprobs: ds.Dataset | None,
) -> None:
    """`items` brings the text, and is read only as far as it is needed."""
    outcomes, findings = reduction.outcomes, find(reduction, config)
    gate = check_gate(read_rules(config.gate), outcomes, len(errors), run.record["items"])
    shown = {criterion: examples(outcome, config.report.examples) for criterion, outcome in outcomes.items()}
    ids = {example.id for lists in shown.values() for found in lists.values() for example in found}
    exported, unsure = ids_to_label(outcomes, config.report.export_limit)
    texts = read_texts(items, ids.union(exported))
    export = write_export(run, exported, unsure, list(outcomes), texts)
    notes = [*reduction.notes, *filter(None, [export])]
    page = Page(run, config, reduction, findings, gate, notes, shown, texts, read_reasoning(logprobs, ids), errors)
    run.folder.write_text(REPORT, page.html())
    run.record["findings"] = {criterion: list(map(asdict, found)) for criterion, found in findings.items()}
    run.record["gate"] = [check._asdict() for check in gate]
    headlines = [
        "\n".join([f"Findings for {criterion}:", *(f"  {one.verdict:8}{one.headline}." for one in found)])
        for criterion, found in findings.items()
    ]
    failures = [check.text for check in gate if not check.passed]
    passed = "The gate passed." if gate and not failures else ""
    run.summary = "\n\n".join(
        filter(None, [run.summary, *headlines, paragraph(export), passed, f"Report: {run.folder}/{REPORT}"])
    )
    if failures:
        # One exit code, so that CI can tell a failed gate from a run that broke off.
        run.problems = [GateError("\n  ".join(["The gate failed.", *failures, *map(str, run.problems)]))]
