"""Feeding the reduce stage, from a run folder or from another tool's table, and recording what it found."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.analyses.gate import read_rules
from judge_ray.commands.audit import too_many_failures
from judge_ray.commands.write_report import write_report
from judge_ray.config import Config
from judge_ray.config.compose import stored_config
from judge_ray.config.task import PAIRWISE, POINTWISE
from judge_ray.data import Need, read_items
from judge_ray.data.spill import write_tables
from judge_ray.data.values import flat
from judge_ray.errors import GateError, InputError
from judge_ray.prompts.questions import TEXT_FIELDS
from judge_ray.reduce import stage
from judge_ray.reduce.distributed import Items, reduce_any_size
from judge_ray.reduce.survey import describe
from judge_ray.report.page import RunFacts
from judge_ray.report.texts import is_text
from judge_ray.runs.folder import Folder, locate, redact
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.run import FINISHED, ITEM_INDEX, SCORED, TABLE, Run, save_config, versions, writing
from judge_ray.scoring.items import ITEMS
from judge_ray.tasks.pairwise.verdicts import reduce_verdicts
from judge_ray.tasks.pointwise.given_scores import reduce_scores


def check_settings(config: Config) -> None:
    stage.check_settings(config.method)
    read_rules(config.gate)


def reduce_run(scored: Run, run: Run, config: Config, fresh: Iterable[pa.Table] | None = None) -> None:
    """Reduces `scored`'s log-probabilities into `run`, which is usually the same folder."""
    began = time.monotonic()
    items: Items = partial(_stored_index, scored.folder, config, relabelled=fresh is None)
    if fresh is not None:
        items = partial(list, [_relabelled(pa.concat_tables(items()), fresh, config)])
    elif not config.data.path:
        config = replace(config, data=stored_config(scored.folder).data)
    logprobs = (scored.folder / "logprobs").dataset()
    reduction = reduce_any_size(logprobs, items, config, scored.provenance, run.folder).reduction
    costs = _costs(scored.record)
    if run is not scored:
        unspent = {"prompts_computed": 0, "tokens_computed": dict.fromkeys(scored.record["models"], 0)}
        costs |= {
            **unspent,
            "prompts_reused": _prompts(scored.record),
            "seconds_scoring": 0,
            "scored_in": scored.location,
        }
    run.record = {**scored.record, **costs}
    errors = _all_errors(scored.folder.read_table("errors.parquet"), reduction.failed)
    _record(run, config, reduction, items(), errors)
    _report(run, config, reduction, errors, _stored_items(scored.folder), logprobs)
    _finish(run, began)


def reduce_foreign(config: Config, source: Any) -> Run:
    """Another tool's log-probabilities, or scores or verdicts with no probabilities."""
    began = time.monotonic()
    logprobs = _open_table(config.logprobs) if config.logprobs else None
    kind, criteria = describe(logprobs) if logprobs is not None else _given(config)
    config = replace(config, task=replace(config.task, kind=kind, criteria=list(criteria)))
    need = Need(kind, tuple(criteria), columns=tuple(dict.fromkeys(config.report.by)))
    read: Items | None = None
    texts = iter(list[pa.Table]())
    if logprobs is None or config.data.path or source is not None:
        read = partial(read_items, config.data, need, config.seed, source)
        texts = read_items(config.data, replace(need, optional=TEXT_FIELDS), config.seed, source)
        if logprobs is None or logprobs.count_rows() <= config.method.max_rows:
            read = partial(list, list(read()))  # A mistake in the data shows before the folder is touched.
    with writing(config.output or "", TABLE) as run:
        if logprobs is not None:
            reduction, items, total = reduce_any_size(logprobs, read, config, Provenance(), run.folder)
        else:
            items, total = pa.concat_tables(read() if read else []), None
            reduction = (reduce_verdicts if kind == PAIRWISE else reduce_scores)(items, config, run.folder)
        judged = [outcome.item_index.ids for outcome in reduction.outcomes.values()]
        ids = pc.unique(
            pa.chunked_array([part.cast(pa.string()) for part in (*judged, *reduction.failed["id"].chunks)])
        )
        unspent = {"prompts_computed": 0, "prompts_reused": 0, "tokens_computed": {}, "seconds_scoring": 0}
        run.record.update(items=total or len(ids), **unspent, versions=versions())
        item_index = pa.table({"id": ids}) if items is None else items.filter(pc.is_in(items["id"], ids))
        _record(run, config, reduction, [item_index], reduction.failed)
        _report(run, config, reduction, reduction.failed, texts, logprobs)
        _finish(run, began)
    return run


def _report(
    run: Run, config: Config, reduction: stage.Reduction, errors: pa.Table, texts: Iterable[pa.Table], logprobs: Any
) -> None:
    name = run.record.get("models", {}).get("main", {}).get("name") or config.judge.main
    facts = RunFacts(run.record["items"], name, "provenance" in run.record, _facts(run, config, errors))
    found = write_report(run.folder, facts, False, config, reduction, errors, texts, logprobs)
    run.record.update(findings=found.findings, gate=found.gate)
    run.summary += f"\n\n{found.summary}\n\nReport: {run.folder}/report.html"
    if found.gate_failures:
        run.problems = [GateError("\n  ".join(["The gate failed.", *found.gate_failures, *map(str, run.problems)]))]


def _facts(run: Run, config: Config, errors: pa.Table) -> dict[str, str]:
    record, config = run.record, config
    spent = record.get("spent", {})
    facts = {
        "Data": config.data.path,
        "Later labels": config.data.human_path,
        "Log-probabilities": config.logprobs,
        **{
            f"{role.capitalize()} model": ", ".join(filter(None, model.values()))
            for role, model in record.get("models", {}).items()
        },
        "Template": run.provenance.template,
        "Items": f"{record['items']:,}, of which {len(errors):,} failed",
    }
    if "models" in record:
        tokens = ", ".join(f"{role} {count:,}" for role, count in spent["tokens"].items())
        facts |= {
            "Last run's prompts": f"{record['prompts_computed']:,} computed, {record['prompts_reused']:,} reused",
            "Computed in all": f"{spent['prompts']:,} prompts in {spent['seconds']:,.1f} s. Tokens: {tokens}",
        }
    facts |= {"Seed": str(config.seed), "Versions": ", ".join(map(" ".join, record["versions"].items()))}
    return {name: redact(fact) for name, fact in facts.items() if fact}


def _record(run: Run, config: Config, reduction: stage.Reduction, items: Iterable[pa.Table], errors: pa.Table) -> None:
    run.folder.write_table("errors.parquet", errors)
    write_tables(run.folder, ITEM_INDEX, items)
    save_config(run.folder, config)
    run.record.update(
        items_failed=len(errors), recommended_method=reduction.recommended_method, details=reduction.details
    )
    counts = run.summary or f"{run.record['items']:,} items, {len(errors):,} failed."
    run.summary = f"{counts}\n\n{reduction.summary}"
    run.problems = too_many_failures(run, config.max_failed)


def _finish(run: Run, began: float) -> None:
    """`seconds` is what the folder's results took: the last scoring, and the last reduce."""
    seconds = round(time.monotonic() - began, 2)
    run.note(status=FINISHED, seconds_reducing=seconds, seconds=round(run.record["seconds_scoring"] + seconds, 2))


def _costs(record: dict[str, Any]) -> dict[str, Any]:
    """A rerun computes nothing, so `spent` adds up the runs of this judge that did."""
    if record["status"] != SCORED:
        return {}
    judge, spent = record["provenance"]["judge"], record.get("spent", {})
    if spent.get("judge") != judge:
        spent = {"judge": judge, "prompts": 0, "tokens": {}, "seconds": 0}
    if record["prompts_computed"]:
        spent = spent | {
            "prompts": spent["prompts"] + record["prompts_computed"],
            "tokens": {role: count + spent["tokens"].get(role, 0) for role, count in record["tokens_computed"].items()},
            "seconds": round(spent["seconds"] + record["seconds"], 2),
        }
    return {"spent": spent, "seconds_scoring": record["seconds"], "status": FINISHED}


def _prompts(record: dict[str, Any]) -> int:
    return int(record["prompts_computed"] + record["prompts_reused"])


def _all_errors(earlier: pa.Table, new: pa.Table) -> pa.Table:
    new = new.cast(earlier.schema)
    return pa.concat_tables([earlier, new.filter(pc.invert(pc.is_in(new["id"], earlier["id"].combine_chunks())))])


def _without_text(names: Iterable[str], config: Config) -> list[str]:
    return [name for name in names if not is_text(name) or name.partition("column.")[2] in config.report.by]


def _stored_index(folder: Folder, config: Config, relabelled: bool) -> Iterator[pa.Table]:
    """With `relabelled`, labels that an earlier `reduce` was given stay in force."""
    with folder.open_table(ITEM_INDEX if relabelled and folder.has(ITEM_INDEX) else ITEMS) as file:
        for batch in file.iter_batches(columns=_without_text(file.schema_arrow.names, config), use_threads=False):
            yield pa.table(batch).filter(batch["probe"].is_null())


def _stored_items(folder: Folder) -> Iterator[pa.Table]:
    with folder.open_table(ITEMS) as file:
        names = ["id", *filter(is_text, file.schema_arrow.names)]
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, names, use_threads=False)


def _relabelled(stored: pa.Table, fresh: Iterable[pa.Table], config: Config) -> pa.Table:
    """The file's present version of the stored items, provided that the judge would still read the same text."""
    items = pa.concat_tables(table.select(_without_text(table.column_names, config)) for table in fresh)
    place = pc.index_in(stored["id"], items["id"].combine_chunks())
    same = pc.equal(stored["content"], items["content"].take(place)).fill_null(bool(config.data.filter))
    if stale := stored["id"].filter(pc.invert(same)).to_pylist():
        raise InputError(
            f"{len(stale):,} items have changed or gone since they were scored, such as {stale[0]!r}. "
            "Run `judge-ray audit`, which computes only what changed."
        )
    return items.take(place.drop_null())


def _open_table(location: str) -> ds.Dataset:
    filesystem, path = locate(location)
    try:
        return ds.dataset(path, filesystem=filesystem, format="parquet")
    except FileNotFoundError:
        raise InputError(f"logprobs={location} does not exist.") from None
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"logprobs={location} is not a Parquet file or a folder of them: {error}") from error


def _given(config: Config) -> tuple[str, list[str]]:
    if not config.data.scores:
        return PAIRWISE, config.task.criteria if config.task.kind == PAIRWISE else ["overall"]
    names = [re.sub(r"[_.]-?\d+--?\d+$", "", name) for name in flat(config.data.scores)]
    return POINTWISE, list(dict.fromkeys(names))
