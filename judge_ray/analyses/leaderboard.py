"""Systems ranked by the judge, by the judge at equal length, and by people as far as their labels allow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from judge_ray.analyses.analyst import Analyst, Columns, Entries, log_length
from judge_ray.analyses.finding import FIGURE, NOTE, Finding, enough
from judge_ray.arrays import Bools, Floats, Ints
from judge_ray.metrics.bradley_terry import Games, comparable, powered_strengths, strengths
from judge_ray.metrics.intervals import Blocks, Estimate
from judge_ray.metrics.ranks import rank_ranges
from judge_ray.metrics.system_means import Systems
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.outcome import FIGURES, Outcome, figures

JUDGE, EQUAL_LENGTH, PEOPLE = "judge", "equal_length", "people"
VIEWS = {JUDGE: "By this judge", EQUAL_LENGTH: "At equal length", PEOPLE: "Corrected by the human labels"}
MAX_SYSTEMS = 200
MIN_LABELLED = 10
"""A system with fewer labelled items has no estimate of people's view."""
NOT_RANDOM = 0.999
"""The level at which labelled items must differ from the others before they are taken for a biased subset."""
LEADERBOARD = pa.schema(
    {
        **dict.fromkeys(("criterion", "method", "system", "estimate"), pa.string()),
        **FIGURES,
        **dict.fromkeys(("rank_best", "rank_worst"), pa.int64()),
    }
)


@dataclass(frozen=True)
class Leaderboard:
    systems: list[str]
    """From the judge's first to its last. Empty where there is only a note on why."""
    columns: Columns
    notes: list[str]

    @cached_property
    def ranks(self) -> dict[str, Ints]:
        return {name: rank_ranges(column) for name, column in self.columns.items()}

    def table(self, outcome: Outcome) -> pa.Table:
        rows = [
            {"criterion": outcome.criterion, "method": outcome.applied, "system": system, "estimate": name}
            | figures(estimate)
            | {"rank_best": int(ranks[0]), "rank_worst": int(ranks[1])}
            for name, column in self.columns.items()
            for system, estimate, ranks in zip(self.systems, column, self.ranks[name], strict=True)
        ]
        return pa.Table.from_pylist(rows, LEADERBOARD)


def leaderboard(analyst: Analyst, outcome: Outcome, random_labels: bool | None) -> Leaderboard | None:
    """From all the items, by the method that `apply` uses. None unless two systems are named."""
    names, sides = outcome.item_index.systems(analyst.shape.systems)
    if len(names) < 2:
        return None
    if len(names) > MAX_SYSTEMS:
        return Leaderboard([], {}, [f"There is no leaderboard of {len(names):,} systems: the limit is {MAX_SYSTEMS}."])
    notes: list[str] = []
    values, human = outcome.values[ALL, outcome.applied], _random_labels(analyst, outcome, random_labels, notes)
    entries = Entries(names, sides, values, human, log_length(analyst, outcome.item_index), outcome.item_index.groups)
    names, columns = analyst.rank(entries.take((sides >= 0).all(axis=0) & ~np.isnan(values)), notes)
    if PEOPLE in columns:
        columns[PEOPLE] = [_unless_few(estimate) for estimate in columns[PEOPLE]]
    columns = {name: column for name, column in columns.items() if any(np.isfinite(one.value) for one in column)}
    if JUDGE not in columns:
        return Leaderboard([], {}, ["No two systems have each beaten the other, so none has a finite strength."])
    if PEOPLE not in columns and not np.isnan(human).all():
        notes.append(f"The labels are too few to estimate people's view: each system needs {MIN_LABELLED} or more.")
    order = np.argsort([-estimate.value for estimate in columns[JUDGE]], kind="stable")
    ordered = {name: [column[place] for place in order] for name, column in columns.items()}
    return Leaderboard([names[place] for place in order], ordered, notes)


def by_mean_score(entries: Entries, notes: list[str]) -> tuple[list[str], Columns]:
    """For items of one response each."""
    names, (index,), scores, human, length, groups = entries
    systems = Systems(index, len(names), Blocks.of(groups))
    columns = {JUDGE: systems.means(scores), EQUAL_LENGTH: systems.adjusted_means(scores, length)}
    if not np.isnan(human).all():
        # On people's scale, so that a weight of 1 is the most that the judge could earn.
        predicted = (scores - scores.mean()) * np.nanstd(human) / (scores.std() or 1.0)
        columns[PEOPLE] = systems.powered_means(predicted, human)
    return names, columns


def by_strength(entries: Entries, notes: list[str]) -> tuple[list[str], Columns]:
    """For pairs, whose values are the probability that the first system wins."""
    names, entries = entries.systems, entries.take(entries.sides[0] != entries.sides[1])
    games = Games(
        entries.sides[0], entries.sides[1], len(names), Blocks.of(entries.groups), np.zeros(len(entries.groups))
    )
    kept = comparable(games, entries.values)
    if kept.sum() < 2:
        return [], {}
    if left_out := [name for name, keep in zip(names, kept, strict=True) if not keep]:
        notes.append(
            f"Left out, for never meeting the others or for only winning or only losing: {', '.join(left_out[:20])}."
        )
    _, sides, wins, human, gap, groups = entries.take(np.asarray(kept[entries.sides].all(axis=0)))
    a, b = (np.cumsum(kept) - 1)[sides]
    games = Games(a, b, int(kept.sum()), Blocks.of(groups), np.zeros(len(groups)))
    columns = {JUDGE: strengths(games, wins)}
    if gap.any() and not np.isnan(gap).any():
        columns[EQUAL_LENGTH] = strengths(replace(games, gap=gap), wins)
    if (~np.isnan(human)).sum() >= MIN_LABELLED:
        columns[PEOPLE] = powered_strengths(games, wins, human)
    return [name for name in names if name not in left_out], columns


def _unless_few(estimate: Estimate) -> Estimate:
    return estimate if estimate.n >= MIN_LABELLED else replace(estimate, replicates=estimate.replicates * np.nan)


def _random_labels(analyst: Analyst, outcome: Outcome, stated: bool | None, notes: list[str]) -> Floats:
    """The human labels, if they can stand for all the items; otherwise NaN."""
    human = outcome.human
    labelled = ~np.isnan(human)
    if stated or labelled.all() or not labelled.any():
        return human
    if stated is False:
        notes.append("People's view is not estimated, because report.random_labels is false.")
    elif _differ(analyst, outcome, labelled):
        notes.append(
            "People's view is not estimated: the judge treats the labelled items unlike the rest, so they seem not to "
            "have been drawn at random. If they were, set report.random_labels=true."
        )
    else:
        notes.append("People's view assumes that the labelled items were drawn at random.")
        return human
    return human * np.nan


def _differ(analyst: Analyst, outcome: Outcome, labelled: Bools) -> bool:
    """Whether the labelled items' judgments are higher or lower than the others', or more or less extreme."""
    values, blocks = outcome.values[ALL, outcome.applied], Blocks.of(outcome.item_index.groups)
    for feature in (values, np.abs(values - analyst.centre(values))):
        inside, outside = (blocks.mean(np.where(rows, feature, np.nan)) for rows in (labelled, ~labelled))
        if (inside - outside).side(NOT_RANDOM):
            return True
    return False


def leaderboard_findings(analyst: Analyst, board: Leaderboard | None) -> Iterator[Finding]:
    if board is None or not board.systems:
        return
    sentences = [f"Its lead rests on {analyst.wording.standing} of {FIGURE.amount(board.columns[JUDGE][0])}."]
    for name, column in board.columns.items():
        if name != JUDGE:
            best = int(np.nanargmax([estimate.value for estimate in column]))
            sentences.append(f"{VIEWS[name]}, {_lead(board, name, best)}.")
    yield Finding("leaderboard", NOTE, f"{VIEWS[JUDGE]}, {_lead(board, JUDGE, 0)}", " ".join(sentences))


def _lead(board: Leaderboard, column: str, leader: int) -> str:
    if not enough(board.columns[column][leader]):
        return f"{board.systems[leader]} leads, on too few data to tell"
    rivals = int(board.ranks[column][leader, 1]) - 1
    doubt = f"can't be told from {rivals} other{'s' * (rivals > 1)}"
    return f"{board.systems[leader]} leads, " + (f"but {doubt}" if rivals else "by more than noise")
