"""The stages that need no model: reduce, analyse and report."""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.analyses import stage as analyse_stage
from judge_ray.analyses.gate import read_rules
from judge_ray.analyses.stage import Analysis
from judge_ray.arrays import MAIN
from judge_ray.commands import stored
from judge_ray.commands.stages import Draft, Items
from judge_ray.errors import GateError
from judge_ray.reduce import stage as reduce_stage
from judge_ray.reduce.reducer import ReduceSettings
from judge_ray.reduce.stage import Reduction
from judge_ray.report.page import RunFacts
from judge_ray.report.stage import write_report
from judge_ray.runs.folder import Folder, redact
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import ERRORS, ITEM_INDEX, LOGPROBS
from judge_ray.scoring.ingest import stored_texts
from judge_ray.tasks import task_for


@dataclass(frozen=True)
class Evidence:
    logprobs: ds.Dataset | None
    items: Items | None
    """Without later labels."""
    texts: Callable[[Collection[str]], Iterable[pa.Table]]
    errors: pa.Table | None = None
    """The items that scoring left out. Another tool's table comes with none."""
    gathered: float = field(default_factory=time.monotonic)

    @classmethod
    def scored_in(cls, folder: Folder, by: Collection[str]) -> "Evidence":
        items = partial(stored.index_of_items, folder, by)
        return cls((folder / LOGPROBS).dataset(), items, partial(stored_texts, folder), folder.read_table(ERRORS))


def reduce(draft: Draft, evidence: Evidence) -> Reduction:
    """Also writes the item index and the errors."""
    own, provenance = evidence.items, draft.record.provenance or Provenance()
    items = own and (lambda: map(draft.rounds.joined, own()))
    task, settings = task_for(draft.config.task.kind), ReduceSettings.of(draft.config, provenance)
    reduction = reduce_stage.reduce(task.reducer, evidence.logprobs, items, settings, draft.out, draft.writer.logs)
    errors, table = reduction.failed, reduction.items
    index: Iterable[pa.Table]
    if evidence.errors is not None and items:
        errors = errors.cast(evidence.errors.schema)
        new = errors.filter(pc.invert(pc.is_in(errors["id"], evidence.errors["id"].combine_chunks())))
        errors, index = pa.concat_tables([evidence.errors, new]), items()
    else:
        reduced = [outcome.item_index.ids for outcome in reduction.outcomes.values()]
        ids = pc.unique(pa.chunked_array([part.cast(pa.string()) for part in (*reduced, *errors["id"].chunks)]))
        index = [pa.table({"id": ids}) if table is None else table.filter(pc.is_in(table["id"], ids))]
        draft.note(items=reduction.total or len(ids))
    draft.out.remove(ERRORS)
    draft.out.write_table(ERRORS, errors)
    draft.out.write_tables(ITEM_INDEX, index)
    draft.note(items_failed=len(errors), recommended_method=reduction.recommended_method)
    draft.summary = draft.summary or [f"{draft.record.items:,} items, {len(errors):,} failed."]
    draft.summary.append(draft.rounds.summary(own() if own else ()))
    return reduction


def analyse(draft: Draft, reduction: Reduction) -> Analysis:
    config, record = draft.config, draft.record
    totals = {"failed": record.items_failed, "items": record.items}
    analyst, rules = task_for(config.task.kind).analyst, read_rules(config.gate)
    analysis = analyse_stage.analyse(
        analyst, reduction, config.report, draft.out, judge=_judge(draft), rules=rules, **totals
    )
    findings = {criterion: list(map(asdict, found)) for criterion, found in analysis.findings.items()}
    draft.note(details=analysis.reduction.details, findings=findings, gate=[check._asdict() for check in analysis.gate])
    if analysis.gate_failures:
        # One exit code, so that CI can tell a failed gate from a run that broke off.
        lines = ["The gate failed.", *analysis.gate_failures, *map(str, draft.too_many_failures())]
        draft.problems = [GateError("\n  ".join(lines))]
    return analysis


def report(draft: Draft, analysis: Analysis, evidence: Evidence) -> None:
    presenter = task_for(draft.config.task.kind).presenter
    draft.summary.append(write_report(presenter, analysis, _facts(draft), evidence.texts, evidence.logprobs, draft.out))
    seconds = round(time.monotonic() - evidence.gathered, 2)
    draft.note(status="finished", seconds_reducing=seconds, seconds=round(draft.record.seconds_scoring + seconds, 2))


def _judge(draft: Draft) -> str | None:
    return draft.record.models[MAIN].name if draft.record.models else draft.config.judge.main


def _facts(draft: Draft) -> RunFacts:
    record, config = draft.record, draft.config
    rounds = [f"{one.source} ({one.labels:,})" for one in record.label_rounds if not one.withdrawn]
    facts = {
        "Data": redact(config.data.path or ""),
        "Later labels": ", ".join(rounds),
        "Log-probabilities": redact(config.logprobs or ""),
        **{
            f"{role.capitalize()} model": ", ".join(filter(None, asdict(model).values()))
            for role, model in record.models.items()
        },
        "Template": record.provenance and record.provenance.template,
        "Items": f"{record.items:,}, of which {record.items_failed:,} failed",
    }
    if spent := record.spent:
        tokens = ", ".join(f"{role} {count:,}" for role, count in spent.tokens.items())
        facts |= {
            "Last run's prompts": f"{record.prompts_computed:,} computed, {record.prompts_reused:,} reused",
            "Computed in all": f"{spent.prompts:,} prompts in {spent.seconds:,.1f} s. Tokens: {tokens}",
        }
    facts |= {"Seed": str(config.seed), "Versions": ", ".join(map(" ".join, record.versions.items()))}
    known = {name: fact for name, fact in facts.items() if fact}
    location, edited = config.output or "", draft.writer.export_edited
    return RunFacts(
        location, record.items, draft.out.read_table(ERRORS), _judge(draft), bool(record.provenance), known, edited
    )
