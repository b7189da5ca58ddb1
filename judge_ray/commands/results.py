"""The stages that need no model: reduce, analyse and report."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.commands.stages import Draft, Items
from judge_ray.commands.write_report import write_report
from judge_ray.config.task import PAIRWISE
from judge_ray.errors import GateError
from judge_ray.reduce.distributed import reduce_any_size
from judge_ray.report.page import RunFacts
from judge_ray.runs.folder import redact
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import ERRORS, ITEM_INDEX
from judge_ray.tasks.pairwise.verdicts import reduce_verdicts
from judge_ray.tasks.pointwise.given_scores import reduce_scores


@dataclass(frozen=True)
class Evidence:
    logprobs: ds.Dataset | None
    items: Items | None
    """Without later labels."""
    texts: Iterable[pa.Table]
    errors: pa.Table | None = None
    """The items that scoring left out. Another tool's table comes with none."""


def write_results(draft: Draft, evidence: Evidence) -> None:
    began, config, own = time.monotonic(), draft.config, evidence.items
    items = own and (lambda: map(draft.rounds.joined, own()))
    if evidence.logprobs is not None:
        provenance = draft.record.provenance or Provenance()
        reduction, table, total = reduce_any_size(evidence.logprobs, items, config, provenance, draft.out)
    else:
        table, total = pa.concat_tables(items() if items else []), None
        reduction = (reduce_verdicts if config.task.kind == PAIRWISE else reduce_scores)(table, config, draft.out)
    errors = reduction.failed
    index: Iterable[pa.Table]
    if evidence.errors is not None and items:
        errors = errors.cast(evidence.errors.schema)
        new = errors.filter(pc.invert(pc.is_in(errors["id"], evidence.errors["id"].combine_chunks())))
        errors, index = pa.concat_tables([evidence.errors, new]), items()
    else:
        judged = [outcome.item_index.ids for outcome in reduction.outcomes.values()]
        ids = pc.unique(pa.chunked_array([part.cast(pa.string()) for part in (*judged, *errors["id"].chunks)]))
        index = [pa.table({"id": ids}) if table is None else table.filter(pc.is_in(table["id"], ids))]
        draft.note(items=total or len(ids))
    draft.out.remove(ERRORS)
    draft.out.write_table(ERRORS, errors)
    draft.out.write_tables(ITEM_INDEX, index)
    draft.note(items_failed=len(errors), recommended_method=reduction.recommended_method, details=reduction.details)
    edited = draft.writer.export_edited
    found = write_report(draft.out, _facts(draft), edited, config, reduction, errors, evidence.texts, evidence.logprobs)
    seconds = round(time.monotonic() - began, 2)
    draft.note(status="finished", findings=found.findings, gate=found.gate, seconds_reducing=seconds)
    draft.note(seconds=round(draft.record.seconds_scoring + seconds, 2))
    draft.summary = draft.summary or [f"{draft.record.items:,} items, {len(errors):,} failed."]
    draft.summary += [draft.rounds.summary(own() if own else ()), reduction.summary, found.summary]
    if found.gate_failures:
        # One exit code, so that CI can tell a failed gate from a run that broke off.
        lines = ["The gate failed.", *found.gate_failures, *map(str, draft.too_many_failures())]
        draft.problems = [GateError("\n  ".join(lines))]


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
    judge = record.models["main"].name if record.models else config.judge.main
    return RunFacts(record.items, judge, bool(record.provenance), {name: fact for name, fact in facts.items() if fact})
