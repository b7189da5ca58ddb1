"""Several audits' judgments of one criterion, on the items that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.analyses.analyst import Analyst
from judge_ray.analyses.biases import FALSE_ALARMS
from judge_ray.analyses.finding import FIGURE, MIN_LABELLED, NOTE, UNKNOWN, Finding, enough
from judge_ray.arrays import Bools, Ints
from judge_ray.metrics.intervals import Blocks, Estimate
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Judgments

CHOSEN_WITHOUT_LABELS = ("aligned", "per_format", "raw", "given")
"""Any other method was recommended, and perhaps tuned, for how it did on the tuning items' labels."""


@dataclass(frozen=True)
class ComparedRun:
    name: str
    method: str
    item_index: ItemIndex
    judgments: Judgments


@dataclass(frozen=True)
class Comparison:
    criterion: str
    runs: Sequence[ComparedRun]
    items: int
    metrics: list[dict[str, Estimate]]
    """For each run."""
    notes: list[str]

    @property
    def differences(self) -> list[dict[str, Estimate]]:
        """Each run's figures minus the first's, paired."""
        first, *others = self.metrics
        return [{}, *({name: one[name] - first[name] for name in one if name in first} for one in others)]


def compare(analyst: Analyst, criterion: str, runs: Sequence[ComparedRun]) -> Comparison:
    """All are measured on the same items, with the same labels and the first's groups."""
    places, notes = _common(runs)
    labels = np.array([one.item_index.human(criterion)[rows] for one, rows in zip(runs, places, strict=True)])
    human = reduce(lambda known, more: np.where(np.isnan(known), more, known), labels)
    if differ := int((np.abs(labels - human) > 1e-9).any(axis=0).sum()):
        notes.append(f"The runs' human labels differ on {differ:,} items. The first run's are used.")
    judged = [one.judgments.take(rows) for one, rows in zip(runs, places, strict=True)]
    groups = runs[0].item_index.groups[places[0]]
    metrics = [analyst.headline_metrics(one, human, groups) for one in judged] if len(groups) else []
    for index, found in enumerate(metrics):
        if not all(one.by_variant for one in judged):  # Scores with no range are each in their own units.
            found.pop("mean_score", None)
        if index:
            found |= analyst.likeness(judged[0].overall, judged[index].overall, Blocks.of(groups))
    return Comparison(criterion, runs, len(groups), metrics, notes)


def _common(runs: Sequence[ComparedRun]) -> tuple[Ints, list[str]]:
    """Where each run keeps each shared item, as [runs, items]."""
    ids = runs[0].item_index.ids.cast(pa.string())
    places = np.array([pc.index_in(ids, one.item_index.ids.cast(pa.string())).fill_null(-1) for one in runs], np.int64)
    places = places[:, (places >= 0).all(axis=0)]
    sides = list(zip(runs, places, strict=True))
    items = [one.item_index.items.take(rows) for one, rows in sides]
    changed = np.any([_differ(*two) for two in combinations(items, 2)], axis=0)
    tuned = np.any(
        [one.item_index.tune[rows] & (one.method not in CHOSEN_WITHOUT_LABELS) for one, rows in sides], axis=0
    )
    reasons = {"have the same id but another text": changed, "were used to choose a run's method": tuned}
    notes = [f"Left out: {rows.sum():,} items that {reason}." for reason, rows in reasons.items() if rows.any()]
    return places[:, ~changed & ~tuned], notes


def _differ(one: pa.Table, other: pa.Table) -> Bools:
    """By the hashes of the text fields that both runs have. Where they share none, by the responses' lengths."""
    shared = [name for name in one.column_names if name in other.column_names]
    names = [name for name in shared if name.startswith("hash.")] or [n for n in shared if n.startswith("length")]
    differ = np.zeros(len(one), dtype=bool)
    for name in names:
        differ |= np.asarray(pc.not_equal(one[name], other[name]).fill_null(False), dtype=bool)
    return differ


def comparison_findings(analyst: Analyst, comparisons: Sequence[Comparison]) -> dict[str, list[Finding]]:
    """By criterion, each run against the first. All share one chance of a false alarm (Bonferroni)."""
    level = 1 - FALSE_ALARMS / sum(len(comparison.runs) - 1 for comparison in comparisons)
    return {
        comparison.criterion: list(_against_first(comparison, analyst.agreement.metrics[-1], level))
        for comparison in comparisons
    }


def _against_first(comparison: Comparison, metric: str, level: float) -> Iterator[Finding]:
    first = comparison.runs[0].name
    for run, differences in list(zip(comparison.runs, comparison.differences, strict=True))[1:]:
        if not (gain := differences.get(metric)):
            yield Finding(metric, UNKNOWN, "Which is more accurate is unknown", "These items have no human labels.")
            return
        text = f"The paired difference in {metric} is {FIGURE.amount(gain)}, on {gain.n:,} labelled items."
        if gain.n < MIN_LABELLED or not enough(gain):
            yield Finding(metric, UNKNOWN, f"The data are too few to tell {run.name} from {first}", text)
        elif side := gain.side(level):
            how = "better" if side > 0 else "less well"
            yield Finding(metric, NOTE, f"{run.name} agrees with people {how} than {first}", text)
        else:
            yield Finding(metric, UNKNOWN, f"{run.name} can't be told from {first}", text)
