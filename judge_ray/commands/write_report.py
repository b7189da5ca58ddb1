"""After the reduce stage: the findings, the gate, the pairs to label and the report."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from judge_ray.analyses.findings import find
from judge_ray.analyses.gate import check_gate, read_rules
from judge_ray.config import Config
from judge_ray.reduce.stage import Reduction
from judge_ray.report.examples import examples
from judge_ray.report.export import ids_to_label, write_export
from judge_ray.report.page import Page, RunFacts
from judge_ray.report.terminal import paragraph
from judge_ray.report.texts import read_reasoning, read_texts
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import REPORT


@dataclass(frozen=True)
class Reported:
    findings: dict[str, list[dict[str, Any]]]
    gate: list[dict[str, Any]]
    """These two are for the run's record."""
    summary: str
    gate_failures: list[str]


def write_report(
    out: Folder,
    facts: RunFacts,
    export_edited: bool,
    config: Config,
    reduction: Reduction,
    errors: pa.Table,
    items: Iterable[pa.Table],
    logprobs: ds.Dataset | None,
) -> Reported:
    """`items` brings the text, and is read only as far as it is needed."""
    outcomes, findings = reduction.outcomes, find(reduction, config)
    gate = check_gate(read_rules(config.gate), outcomes, len(errors), facts.items)
    shown = {criterion: examples(outcome, config.report.examples) for criterion, outcome in outcomes.items()}
    ids = {example.id for lists in shown.values() for found in lists.values() for example in found}
    exported, unsure = ids_to_label(outcomes, config.report.export_limit)
    texts = read_texts(items, ids.union(exported))
    export = write_export(out, export_edited, exported, unsure, list(outcomes), texts)
    notes = [*reduction.notes, *filter(None, [export])]
    page = Page(facts, config, reduction, findings, gate, notes, shown, texts, read_reasoning(logprobs, ids), errors)
    out.write_text(REPORT, page.html())
    headlines = [
        "\n".join([f"Findings for {criterion}:", *(f"  {one.verdict:8}{one.headline}." for one in found)])
        for criterion, found in findings.items()
    ]
    failures = [check.text for check in gate if not check.passed]
    passed = "The gate passed." if gate and not failures else ""
    return Reported(
        {criterion: list(map(asdict, found)) for criterion, found in findings.items()},
        [check._asdict() for check in gate],
        "\n\n".join(filter(None, [*headlines, paragraph(export), passed])),
        failures,
    )
