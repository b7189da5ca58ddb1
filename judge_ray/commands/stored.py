"""What commands take from an earlier run's folder: its identity, calibrators, items and source."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from os.path import normpath
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.config import Config
from judge_ray.data.ids import digests
from judge_ray.data.label_rounds import OWN, LabelRounds, without_rounds
from judge_ray.data.later_labels import ESCALATED, Label, LabelFile
from judge_ray.errors import InputError, JudgeRayError, RunError
from judge_ray.prompts.questions import TEXT_FIELDS
from judge_ray.runs.calibrators import SavedCalibrator, load_calibrators
from judge_ray.runs.folder import Folder, redact
from judge_ray.runs.mismatch import mismatch
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import CALIBRATORS, CONFIG, ITEM_INDEX, ITEMS
from judge_ray.runs.run_folder import RunFolder, stored_config
from judge_ray.scoring.ingest import stored_items
from judge_ray.scoring.items import is_text
from judge_ray.scoring.job import job_as_run
from judge_ray.scoring.stage import missing_work
from judge_ray.tasks import questions

if TYPE_CHECKING:
    import pyarrow.dataset as ds


def cache_of(config: Config, folder: Folder) -> Folder:
    return Folder.at(config.cache) if config.cache else folder / "cache"


def identity(run: RunFolder) -> Provenance:
    """A record of format 1 has no keys. They follow from its config, provided that that tells the same story."""
    held = run.record.provenance or Provenance()
    if held.model_keys or not held.judge:
        return held
    config = run.config()
    try:
        found = job_as_run(config, questions(config.task), run.record.models).provenance
    except JudgeRayError:
        return held
    return found if replace(found, model_keys={}, question_keys={}) == held else held


def calibrators(run: RunFolder) -> list[SavedCalibrator]:
    keyed = identity(run)
    unkeyed = replace(keyed, model_keys={}, question_keys={})
    saved = load_calibrators(run.folder / CALIBRATORS)
    return [replace(one, provenance=keyed) if one.provenance == unkeyed else one for one in saved]


def check_reuse(config: Config, now: Provenance) -> None:
    """So that calibrators of another judge are refused before this one is paid for."""
    if (location := config.method.pairwise.reuse) and not config.allow_mismatch:
        for saved in calibrators(RunFolder.open(Folder.at(location))):
            if saved.criterion in now.prompts and (found := saved.provenance.differences(now, saved.criterion)):
                raise mismatch(saved.criterion, found)


def open_table(location: str) -> "ds.Dataset":
    """Another tool's log-probabilities."""
    try:
        return Folder.at(location).dataset()
    except FileNotFoundError:
        raise InputError(f"logprobs={redact(location)} does not exist.") from None
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"logprobs={redact(location)} is not a Parquet file or a folder of them: {error}") from error


def index_of_items(folder: Folder, by: Collection[str]) -> Iterator[pa.Table]:
    """The items without their text, but with the columns that results are broken down `by`."""
    return stored_items(folder, lambda name: not is_text(name) or name.partition("column.")[2] in by)


def last_index(run: RunFolder, scored: RunFolder) -> Iterator[pa.Table]:
    """The items as `run` last reduced them."""
    if run.record.work:
        with run.folder.open_table(ITEM_INDEX) as file:
            yield from map(pa.table, file.iter_batches(use_threads=False))
    else:
        yield _from_format_1(run, scored)


def own_index(run: RunFolder, scored: RunFolder, by: Collection[str]) -> Iterator[pa.Table]:
    """The items with the labels that came with them, and with none from a later round."""
    if not run.record.files_in(ITEM_INDEX):
        return index_of_items(scored.folder, by)
    return map(without_rounds, last_index(run, scored))


def label_rounds(run: RunFolder) -> LabelRounds:
    """In format 1, later labels are in the item index alone. They become the first round."""
    if run.record.work or not run.record.files_in(ITEM_INDEX):
        return LabelRounds.of(run)
    index, path = _from_format_1(run, run), redact(run.config().data.human_path or "")
    labels = {
        (name.partition(".")[2], id): Label(value, name.startswith(ESCALATED), path)
        for name in index.column_names
        if OWN + name in index.column_names
        for id, value, own in zip(*index.select(["id", name, OWN + name]).to_pydict().values(), strict=True)
        if value not in (None, own)
    }
    rounds = LabelRounds()
    rounds.add([LabelFile(path, [], labels)] if labels else [], [index], narrowed=True)
    return rounds


def _from_format_1(run: RunFolder, scored: RunFolder) -> pa.Table:
    """That index has no hashes, and doesn't keep the items' own labels apart. The items that were scored have both."""
    index = run.folder.read_table(ITEM_INDEX)
    items = index.select(["id"])
    if scored.record.files_in(ITEMS):
        items = pa.concat_tables(map(_hashed, stored_items(scored.folder, lambda _: True)))
        items = items.take(pc.index_in(index["id"], items["id"].combine_chunks()))
    added = {name: items[name] for name in items.column_names if name.startswith("hash.")}
    for name in index.column_names if run.config().data.human_path else ():
        if name.startswith(("human.", f"{ESCALATED}.")):
            own = name in items.column_names and name.startswith("human.")
            added[OWN + name] = items[name] if own else pa.nulls(len(index), pa.float64())
    return pa.table(dict(zip(index.column_names, index.columns, strict=True)) | added)


def source_of(run: RunFolder) -> RunFolder:
    """The audit whose log-probabilities a reduction is of, provided that it still holds the same work."""
    record, problem = run.record, "is not there"
    if record.purpose != "reduction":
        return run
    near = record.source and Folder(run.folder.filesystem, normpath(f"{run.folder.real_path}/{record.source}"))
    # The second place is for a reduction that was moved alone. A store's options are not kept, so it is local.
    former = record.scored_in and "://" not in record.scored_in and Folder.at(record.scored_in)
    places = [place for place in (near, former) if place]
    for source in filter(None, map(RunFolder.find, places)):
        if source.record.purpose == "audit" and source.record.has_results and same_work(run, source):
            return source
        problem = "now holds another judge's, prompt's or items' work"
    raise InputError(
        f"{run.folder} is a reduction of the audit in {places[0] if places else record.scored_in}, which {problem}. "
        "Name the audit to reduce with audit=DIR."
    )


def require_scored(run: RunFolder) -> None:
    if attempt := run.record.unfinished:
        waiting, detail = run.folder / attempt.folder, ""
        if waiting.has(CONFIG):
            config = stored_config(waiting)
            job = job_as_run(config, questions(config.task), attempt.models)
            if attempt.provenance in (None, job.provenance) and "://" not in (config.cache or ""):
                backlog = missing_work(job, waiting, cache_of(config, run.folder))
                kinds = ", ".join(f"{name}: {count:,}" for name, count in backlog.prompts.items())
                detail = f" {backlog.items:,} items lack {backlog.prompts.total():,} prompts{kinds and f' ({kinds})'}."
        raise RunError(
            f"The run in {run.folder} is unfinished.{detail} Run its `audit` or `score` command again to resume."
        )
    if run.record.purpose == "apply":
        raise InputError(
            f"{run.folder} holds the results of `apply`, which asks too little of the judge to audit it. "
            "Give `reduce` the folder of an audit."
        )
    if not run.record.has_results:
        raise InputError(f"{run.folder} has no log-probabilities of its own. Run `judge-ray score` or `audit` first.")


def same_work(reduction: RunFolder, source: RunFolder) -> bool:
    ours, theirs = identity(reduction), identity(source)
    differs = ours.prompts != theirs.prompts or any(ours.differences(theirs, name) for name in ours.prompts)
    if differs or ours.judge.keys() != theirs.judge.keys() or reduction.record.items != source.record.items:
        return False
    held = reduction.folder.read_table(ITEM_INDEX, ["id", "content"])
    now = pa.concat_tables(stored_items(source.folder, ("id", "content").__contains__))
    content = now["content"].take(pc.index_in(held["id"], now["id"].combine_chunks()))
    return bool(pc.all(pc.equal(held["content"], content).fill_null(False)).as_py())


def _hashed(items: pa.Table) -> pa.Table:
    hashes = {f"hash.{name}": digests([items[name].to_pylist()]) for name in items.column_names if name in TEXT_FIELDS}
    return pa.table({name: items[name] for name in items.column_names if not is_text(name)} | hashes)
