"""The reduce stage: load each criterion, reduce it by its task, and write judgments, metrics and calibrators."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from judge_ray.errors import InputError
from judge_ray.reduce.criterion_data import CriterionData, LogprobSource
from judge_ray.reduce.distributed import Items, LargeTable, fits_one_machine, row_limit
from judge_ray.reduce.item_index import index_items
from judge_ray.reduce.outcome import Outcome, write_judgments, write_parts
from judge_ray.reduce.reducer import Reducer, ReduceSettings
from judge_ray.reduce.stored import StoredSource
from judge_ray.reduce.survey import audited_prompt, survey
from judge_ray.runs.calibrators import SavedCalibrator, load_calibrators, save_calibrators
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import ALL_JUDGMENTS


@dataclass(frozen=True)
class Reduction:
    outcomes: dict[str, Outcome]
    """By criterion: every method's values and metrics, with the items, their groups and their split."""
    recommended_method: str
    """The one that is recommended for most criteria. `apply` uses each criterion's own."""
    failed: pa.Table
    """(id, reason), one row for each item that was left out of some criterion."""
    notes: list[str]
    items: pa.Table | None
    """Those that the figures are for, if any were given."""
    total: int | None = None
    """Where those are a sample, the number of items in the table."""

    @property
    def details(self) -> dict[str, Any]:
        criteria = {
            criterion: {
                "recommended_method": outcome.recommended_method,
                "tune_items": int(outcome.item_index.tune.sum()),
                "test_items": int((~outcome.item_index.tune).sum()),
                **outcome.details,
            }
            for criterion, outcome in self.outcomes.items()
        }
        return {"criteria": criteria, "items_left_out": len(self.failed), "notes": self.notes}


def reduce(
    task: Reducer, logprobs: ds.Dataset | None, items: Items | None, settings: ReduceSettings, out: Folder, logs: Folder
) -> Reduction:
    """With no `logprobs`, the items bring their own scores or verdicts. `logs` gets Ray's log, if Ray is needed."""
    if logprobs is None:
        table = pa.concat_tables(items() if items else [])
        return _reduce(task, task.stored(table, settings.task), table["id"].combine_chunks(), table, settings, out)
    source = _source(task, logprobs, settings)
    if fits_one_machine(source.survey, settings.method):
        table = pa.concat_tables(items()) if items else None
        return _reduce(task, source, source.ids(source.prompt), table, settings, out)
    limit, reason = row_limit(source.survey, settings.method)
    large = LargeTable(source, limit, settings)
    with large.sample(items) as (sample, table):
        source = _source(task, sample, settings)
        reduction = _reduce(task, source, source.ids(source.prompt), table if items else None, settings, out)
    policy = task.policy(load_calibrators(out / "calibrators"), settings.method)
    total, failed = large.judge_all(policy, reduction.outcomes, out, logs)
    note = (
        f"The table has more than {reason}, so these figures and judgments.parquet are for a sample of "
        f"{len(table):,} of its {total:,} items. {ALL_JUDGMENTS}/ has every item's judgment by the method that "
        f"`apply` uses, except for {len(failed):,} in errors.parquet."
    )
    return replace(reduction, failed=failed, notes=[*reduction.notes, note], items=table, total=total)


def _source(task: Reducer, logprobs: ds.Dataset, settings: ReduceSettings) -> LogprobSource:
    found = survey(logprobs)
    prompt = audited_prompt(found, settings.task.template, settings.provenance)
    return LogprobSource(logprobs, found, prompt, settings.task, task)


def _reduce(
    task: Reducer,
    source: LogprobSource | StoredSource,
    ids: pa.Array,
    items: pa.Table | None,
    settings: ReduceSettings,
    out: Folder,
) -> Reduction:
    """One criterion's readings are in memory at a time."""
    item_index, notes = index_items(ids, items, settings.seed, settings.method.tune_share, settings.narrowed)
    outcomes, calibrators, failed = {}, [], []
    for criterion in source.criteria:
        data, left_out = source.load(criterion, item_index)
        failed.append(left_out)
        notes += _data_notes(data)
        if len(data.item_index):
            outcome = outcomes[criterion] = task.reduce(data, settings)
            if settings.method.use not in (None, outcome.applied):
                raise InputError(
                    f"method.use={settings.method.use}: `apply` can't use that method for {criterion} here."
                )
            if outcome.fitted is not None:
                labels = {variant: list(labels) for variant, labels in data.labels.items()}
                fit = labels, outcome.recommended_method, outcome.fitted
                calibrators.append(SavedCalibrator(task.kind, criterion, settings.provenance, *fit))
        del data
    left_out = pa.concat_tables(failed).group_by("id", use_threads=False).aggregate([("reason", "first")])
    left_out = left_out.select(["id", "reason_first"]).rename_columns(["id", "reason"])
    example = f"The first is {left_out['id'][0].as_py()!r} ({left_out['reason'][0]})." if len(left_out) else ""
    if not outcomes:
        raise InputError(f"No item can be judged: each lacks a usable value for some variant. {example}")
    if example:
        notes = [*notes, f"Items left out, and listed in errors.parquet: {len(left_out):,}. {example}"]
    write_judgments(out, outcomes.values())
    write_parts(out, "metrics", [outcome.metrics_table() for outcome in outcomes.values()])
    write_parts(out, "differences", [outcome.differences_table() for outcome in outcomes.values()])
    save_calibrators(out / "calibrators", calibrators)
    votes = Counter(outcome.recommended_method for outcome in outcomes.values())
    recommended = max(votes, key=lambda method: (votes[method], method == task.default_method))
    return Reduction(outcomes, recommended, left_out, notes, items)


def _data_notes(data: CriterionData) -> list[str]:
    if not len(data.item_index):
        return [f"No item has a usable value for every variant of {data.criterion}, so it has no results."]
    if not data.guessed:
        return []
    rows = len(data.item_index) * len(data.readings)
    return [
        f"For {data.criterion}, {data.guessed:,} of {rows:,} rows ({data.guessed / rows:.1%}) have labels of "
        "unknown probability. Each was given half of the most that it could have."
    ]
