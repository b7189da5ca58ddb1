"""Several audits' judgments of one criterion, on the items that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.analyses.headline_metrics import Judged, headline_metrics
from judge_ray.arrays import Bools, Floats, Ints
from judge_ray.metrics.correlation import pooled
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.reduce.item_index import ItemIndex

CHOSEN_WITHOUT_LABELS = ("aligned", "per_format", "raw", "given")
"""Any other method was recommended, and perhaps tuned, for how it did on the tuning items' labels."""


@dataclass(frozen=True)
class Entrant:
    name: str
    method: str
    item_index: ItemIndex
    judged: Judged


@dataclass(frozen=True)
class Comparison:
    criterion: str
    entrants: Sequence[Entrant]
    items: int
    metrics: list[dict[str, Estimate]]
    """For each entrant."""
    notes: list[str]

    @property
    def differences(self) -> list[dict[str, Estimate]]:
        """Each entrant's figures minus the first's, paired."""
        first, *others = self.metrics
        return [{}, *({name: one[name] - first[name] for name in one if name in first} for one in others)]


def compare(criterion: str, entrants: Sequence[Entrant]) -> Comparison:
    """All are measured on the same items, with the same labels and the first's groups."""
    places, notes = _common(entrants)
    labels = np.array([one.item_index.human(criterion)[rows] for one, rows in zip(entrants, places, strict=True)])
    human = reduce(lambda known, more: np.where(np.isnan(known), more, known), labels)
    if differ := int((np.abs(labels - human) > 1e-9).any(axis=0).sum()):
        notes.append(f"The runs' human labels differ on {differ:,} items. The first run's are used.")
    judged = [one.judged.take(rows) for one, rows in zip(entrants, places, strict=True)]
    groups = entrants[0].item_index.groups[places[0]]
    metrics = [headline_metrics(one, human, groups) for one in judged] if len(groups) else []
    for index, found in enumerate(metrics):
        if not all(one.by_variant for one in judged):  # Scores with no range are each in their own units.
            found.pop("mean_score", None)
        if index:
            found |= _likeness(judged[0], judged[index], groups)
    return Comparison(criterion, entrants, len(groups), metrics, notes)


def _common(entrants: Sequence[Entrant]) -> tuple[Ints, list[str]]:
    """Where each entrant keeps each shared item, as [entrants, items]."""
    ids = entrants[0].item_index.ids.cast(pa.string())
    places = np.array(
        [pc.index_in(ids, one.item_index.ids.cast(pa.string())).fill_null(-1) for one in entrants], np.int64
    )
    places = places[:, (places >= 0).all(axis=0)]
    sides = list(zip(entrants, places, strict=True))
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


def _likeness(first: Judged, other: Judged, groups: Ints) -> dict[str, Estimate]:
    blocks = Blocks.of(groups)
    if not first.pairwise:
        return {"spearman_with_first": pooled(first.overall, other.overall, blocks)["spearman"]}
    apart: Floats = np.sign(first.overall - 0.5) - np.sign(other.overall - 0.5)
    return {"same_as_first": blocks.mean(np.where(np.isnan(apart), np.nan, apart == 0), SHARE)}
