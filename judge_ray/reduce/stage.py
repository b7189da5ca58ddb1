"""The reduce stage's main path: load each criterion, reduce it by its task, and write the results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from judge_ray.analyses.breakdown import Slice, breakdown, breakdown_table
from judge_ray.analyses.leaderboard import Leaderboard, leaderboard
from judge_ray.analyses.response_biases import own_systems, response_biases
from judge_ray.arrays import MAIN
from judge_ray.config import Config
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import PAIRWISE
from judge_ray.errors import InputError
from judge_ray.reduce.criterion_data import PROBES, CriterionData, LogprobSource
from judge_ray.reduce.extras import TAMPERED
from judge_ray.reduce.item_index import index_items
from judge_ray.reduce.outcome import Outcome
from judge_ray.reduce.survey import TableSurvey, survey
from judge_ray.report.terminal import paragraph
from judge_ray.runs.calibrators import SavedCalibrator, save_calibrators
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.tables import JUDGMENTS
from judge_ray.tasks.pairwise.escalation import with_escalation
from judge_ray.tasks.pairwise.fit import check_pairwise
from judge_ray.tasks.pairwise.reduce import reduce_pairwise
from judge_ray.tasks.pointwise.reduce import reduce_pointwise


@dataclass(frozen=True)
class Reduction:
    kind: str
    outcomes: dict[str, Outcome]
    """By criterion: every method's values and metrics, with the items, their groups and their split."""
    failed: pa.Table
    """(id, reason), one row for each item that was left out of some criterion."""
    notes: list[str]
    boards: dict[str, Leaderboard]
    slices: dict[str, list[Slice]]
    """These two are by criterion as well."""

    @property
    def recommended_method(self) -> str:
        """The one that is recommended for most criteria. `apply` uses each criterion's own."""
        votes = Counter(outcome.recommended_method for outcome in self.outcomes.values())
        return max(votes, key=lambda method: (votes[method], method in ("aligned", "per_format")))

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

    @property
    def summary(self) -> str:
        return "\n\n".join([*(outcome.summary for outcome in self.outcomes.values()), *map(paragraph, self.notes)])


def reduce_table(
    logprobs: ds.Dataset, items: pa.Table | None, config: Config, provenance: Provenance, folder: Folder
) -> Reduction:
    """Writes judgments, metrics, differences and calibrators. One criterion's readings are in memory at a time."""
    check_settings(config.method)
    found = survey(logprobs)
    source = LogprobSource(logprobs, found, audited_prompt(found, config, provenance), config.task)
    item_index, notes = index_items(source.ids(source.prompt), items, config)
    outcomes, calibrators, failed = {}, [], []
    for criterion in sorted({cell[1] for cell in found.cells if cell[0] == source.prompt}):
        data, left_out = source.load(criterion, item_index)
        failed.append(left_out)
        notes += _data_notes(data)
        if len(data.item_index):
            pairs = found.kind == PAIRWISE
            outcome = reduce_pairwise(data, config, provenance) if pairs else reduce_pointwise(data, config)
            outcomes[criterion] = outcome
            if outcome.fitted is not None:
                labels = {variant: list(labels) for variant, labels in data.labels.items()}
                method = outcome.recommended_method
                calibrators.append(SavedCalibrator(found.kind, criterion, provenance, labels, method, outcome.fitted))
        del data
    return finish(found.kind, outcomes, failed, notes, calibrators, config, folder, provenance.judge.get(MAIN))


def finish(
    kind: str,
    outcomes: dict[str, Outcome],
    failed: Sequence[pa.Table],
    notes: list[str],
    calibrators: Sequence[SavedCalibrator],
    config: Config,
    folder: Folder,
    judge: str | None = None,
) -> Reduction:
    """Adds what follows from any kind of judgments, and writes everything to the run folder."""
    left_out = pa.concat_tables(failed).group_by("id", use_threads=False).aggregate([("reason", "first")])
    left_out = left_out.select(["id", "reason_first"]).rename_columns(["id", "reason"])
    example = f"The first is {left_out['id'][0].as_py()!r} ({left_out['reason'][0]})." if len(left_out) else ""
    if not outcomes:
        raise InputError(f"No item can be judged: each lacks a usable value for some variant. {example}")
    if example:
        notes = [*notes, f"Items left out, and listed in errors.parquet: {len(left_out):,}. {example}"]
    outcomes = {name: _deepened(outcome, config, judge or config.judge.main) for name, outcome in outcomes.items()}
    boards = {name: board for name, one in outcomes.items() if (board := leaderboard(one, config.report.random_labels))}
    slices = {name: breakdown(outcome, config.report.by) for name, outcome in outcomes.items()}
    with folder.table_writer("judgments.parquet", JUDGMENTS) as writer:
        for outcome in outcomes.values():
            for table in outcome.judgment_tables():
                writer.write_table(table)
    tables = {
        "metrics": [outcome.metrics_table() for outcome in outcomes.values()],
        "differences": [outcome.differences_table() for outcome in outcomes.values()],
        "leaderboard": [board.table(outcomes[name]) for name, board in boards.items()],
        "breakdown": [breakdown_table(outcomes[name], parts) for name, parts in slices.items() if parts],
    }
    for name, parts in tables.items():
        if parts:
            folder.write_table(f"{name}.parquet", pa.concat_tables(parts))
        else:
            folder.delete(f"{name}.parquet")
    save_calibrators(folder / "calibrators", calibrators)
    return Reduction(kind, outcomes, left_out, notes, boards, slices)


def _deepened(outcome: Outcome, config: Config, judge: str | None) -> Outcome:
    own = own_systems(outcome.item_index, config.report.own_systems, judge)
    metrics, details = outcome.metrics | response_biases(outcome, own), outcome.details | {"own_systems": own}
    outcome = replace(outcome, metrics=metrics, details=details)
    return with_escalation(outcome, config.report.agreement) if outcome.pairwise else outcome


def check_settings(method: MethodConfig) -> None:
    """Cheap, so that an audit can call it before it loads a model."""
    rules = {
        "lam": (method.lam is None or 0 <= method.lam < float("inf"), "0 or more"),
        "temperature": (method.temperature is None or 0 < method.temperature < float("inf"), "above 0"),
        "contrast_tolerance": (0 <= method.contrast_tolerance < float("inf"), "0 or more"),
        "tune_share": (method.tune_share is None or 0 < method.tune_share < 1, "between 0 and 1"),
        "fit_items": (method.fit_items >= 10, "10 or more"),
        "max_rows": (method.max_rows >= 100, "100 or more"),
    }
    for name, (holds, allowed) in rules.items():
        if not holds:
            raise InputError(f"method.{name} is {getattr(method, name)}. It must be {allowed}.")
    check_pairwise(method.pairwise)


def audited_prompt(found: TableSurvey, config: Config, provenance: Provenance) -> str:
    candidates = [prompt for prompt in found.prompts if prompt not in PROBES]
    plain = [prompt for prompt in candidates if prompt not in ("instructed", *TAMPERED)] or candidates
    wanted = provenance.template or config.task.template
    if wanted in candidates:
        return wanted
    if plain == [""] or (len(plain) == 1 and provenance.template is None):
        return plain[0]
    raise InputError(
        f"The table's `prompt` column holds {found.prompts}, and not {wanted!r}. "
        "Name the one to audit as task.template."
    )


def _data_notes(data: CriterionData) -> list[str]:
    if not len(data.item_index):
        return [f"No item has a usable row for every variant of {data.criterion}, so it has no results."]
    if not data.guessed:
        return []
    rows = len(data.item_index) * len(data.readings)
    return [
        f"For {data.criterion}, {data.guessed:,} of {rows:,} rows ({data.guessed / rows:.1%}) have labels of "
        "unknown probability. Each was given half of the most that it could have."
    ]
