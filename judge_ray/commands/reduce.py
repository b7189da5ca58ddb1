"""`reduce`: results from a run folder's log-probabilities, or from what another tool has stored."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.commands import results, stored
from judge_ray.commands.results import Evidence
from judge_ray.commands.stages import Draft, Items, drafting
from judge_ray.config import Config
from judge_ray.config.identity import work_digest
from judge_ray.data import Need, read_items
from judge_ray.errors import InputError
from judge_ray.prompts.questions import TEXT_FIELDS, reads
from judge_ray.reduce.distributed import fits_one_machine
from judge_ray.reduce.survey import survey
from judge_ray.runs.folder import Folder, redact
from judge_ray.runs.record import CONFIG, ERRORS, ITEM_INDEX, ITEMS, LOGPROBS, REDUCED
from judge_ray.runs.run import Run
from judge_ray.runs.run_folder import RunFolder
from judge_ray.scoring.ingest import stored_texts
from judge_ray.scoring.items import is_text
from judge_ray.tasks import questions, task_for

SCORING_FACTS = (
    *("items", "fields", "models", "prompts_computed", "prompts_reused", "tokens_computed", "items_by_actor"),
    *("spent", "seconds_scoring"),
)


def reduce(config: Config, table: Any = None) -> Run:
    return _reduce_table(config, table) if config.reduces_a_table else _reduce_run(config, table)


def _reduce_run(config: Config, table: Any) -> Run:
    """The data is read again only if `data.path` is set, for its labels, groups and columns."""
    named = RunFolder.open(Folder.at(config.audit or config.output or ""))
    stored.require_scored(named)
    scored = stored.source_of(named)
    elsewhere = scored.folder.real_path != Folder.at(config.output or "").real_path
    with drafting(config, "reduction" if elsewhere else "audit", REDUCED) as draft:
        stored.require_scored(scored)
        scored.require_own(CONFIG, ITEMS, LOGPROBS, ERRORS)
        named.require_own(CONFIG, ITEM_INDEX)
        _take_over(draft, scored, elsewhere)
        stored.check_reuse(config, stored.identity(scored))
        draft.read_labels(scored, named)
        items: Items = partial(stored.own_index, named, scored, config.report.by)
        earlier, same_rows = named.config(), False
        config = draft.config = _spelt_as_before(config, earlier)
        if config.data.path or table is not None:
            fresh, more = _read_again(draft, scored, table)
            items, same_rows = partial(list, [fresh]), not more or config.data.path == earlier.data.path
        elif lacking := {f"column.{name}" for name in config.report.by} - set(next(iter(items())).column_names):
            raise InputError(
                f"report.by: the run kept no {min(lacking).replace('.', ' ', 1)}. Give its items again: data.path=FILE."
            )
        draft.add_labels(items)
        if not (same_rows and config.data.path):
            _keep_data_settings(draft, named)
        evidence = Evidence(
            scored.logprobs(), items, partial(stored_texts, scored.folder), scored.folder.read_table(ERRORS)
        )
        _write_results(draft, evidence)
        for run in (named, scored):
            run.refuse_if_changed()
        return draft.commit()


def _write_results(draft: Draft, evidence: Evidence) -> None:
    results.report(draft, results.analyse(draft, results.reduce(draft, evidence)), evidence)


def _spelt_as_before(config: Config, earlier: Config) -> Config:
    """Once a file of labels is read: its columns and spellings are its own, and say nothing of the data's labels."""
    if not config.data.human_path:
        return config
    own = {name: column for name, column in earlier.data.columns.items() if name in ("id", "human")}
    columns = {name: column for name, column in config.data.columns.items() if name not in ("id", "human")} | own
    return replace(
        config, data=replace(config.data, labels=earlier.data.labels, human=earlier.data.human, columns=columns)
    )


def _take_over(draft: Draft, scored: RunFolder, elsewhere: bool) -> None:
    """The record of the scoring. A reduction in another folder has spent nothing on it."""
    record, held, identity = scored.record, draft.writer.record, stored.identity(scored)
    draft.note(**{name: getattr(record, name) for name in SCORING_FACTS}, provenance=identity, versions=record.versions)
    draft.note(work=record.work or work_digest(scored.config(), "audit"))
    if not elsewhere:
        return
    source = draft.writer.path_to(scored.folder)
    if held.has_results and held.source != source and not stored.same_work(draft.writer, scored):
        raise InputError(f"{draft.writer.folder} holds a reduction of another audit. Choose another `output`.")
    draft.note(source=source, scored_in=redact(str(scored.folder)), seconds_scoring=0)
    draft.note(prompts_computed=0, prompts_reused=record.prompts, tokens_computed=dict.fromkeys(record.models, 0))


def _keep_data_settings(draft: Draft, earlier: RunFolder) -> None:
    """The config goes on saying which rows were judged, and how they were read."""
    given = {
        name: getattr(draft.config.data, name) for name in ("human_path", "human_encoding", "withdraw_labels", "seed")
    }
    draft.config = replace(draft.config, data=replace(earlier.config().data, **given))
    draft.note(working_folder=earlier.record.working_folder)


def _read_again(draft: Draft, scored: RunFolder, table: Any) -> tuple[pa.Table, bool]:
    """The stored items as they are now, if the judge would still read the same text, and whether there are more."""
    given = draft.input(reads(questions(draft.config.task)), table)
    # The run's own items decide which rows count.
    given = replace(given, data=replace(given.data, limit=None, sample=None), probes=())
    kept = {f"column.{name}" for name in draft.config.report.by}
    fresh = pa.concat_tables(
        each.select([name for name in each.column_names if name in kept or not is_text(name)]) for each in given.items()
    )
    held = pa.concat_tables(stored.index_of_items(scored.folder, ()))
    place = pc.index_in(held["id"], fresh["id"].combine_chunks())
    same = pc.equal(held["content"], fresh["content"].take(place)).fill_null(False)
    if stale := held["id"].filter(pc.invert(same)).to_pylist():
        raise InputError(
            f"{len(stale):,} items have changed or gone since they were scored, such as {stale[0]!r}. "
            "Run `judge-ray audit`, which computes only what changed."
        )
    return fresh.take(place), len(fresh) > len(held)


def _reduce_table(config: Config, table: Any) -> Run:
    """Another tool's log-probabilities, or scores or verdicts with no probabilities."""
    logprobs = stored.open_table(config.logprobs) if config.logprobs else None
    earlier = RunFolder.find(Folder.at(config.audit)) if config.audit else None
    with drafting(config, "table", REDUCED) as draft:
        draft.read_labels(*filter(None, [earlier]))
        config = draft.config = _spelt_as_before(config, earlier.config()) if earlier else config
        items: Items | None = None
        texts: Iterable[pa.Table] = ()
        if config.data.path or table is not None:
            later = draft.rounds.for_reading(draft.label_files)
            need = Need(
                task_for(config.task.kind).shape,
                tuple(config.task.criteria),
                columns=tuple(dict.fromkeys(config.report.by)),
                later=later,
            )
            items = partial(read_items, config.data, need, config.sample_seed, table)
            texts = read_items(config.data, replace(need, optional=TEXT_FIELDS), config.sample_seed, table)
            if logprobs is None or fits_one_machine(survey(logprobs), config.method):
                items = partial(list, list(items()))
        elif earlier and earlier.record.files_in(ITEM_INDEX):
            items = partial(list, list(stored.own_index(earlier, earlier, ())))
            _keep_data_settings(draft, earlier)
        elif logprobs is None or draft.label_files or draft.rounds.rounds:
            raise InputError("No data is given. Name the file of the items that were judged: data.path=items.jsonl.")
        if items:
            draft.add_labels(items)
        draft.note(prompts_computed=0, prompts_reused=0, tokens_computed={}, seconds_scoring=0)
        _write_results(draft, Evidence(logprobs, items, lambda _: texts))
        return draft.commit()
