"""The leaderboard and the breakdowns, as tables."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from judge_ray.analyses.analyst import Wording
from judge_ray.analyses.breakdown import Slice
from judge_ray.analyses.leaderboard import EQUAL_LENGTH, JUDGE, PEOPLE, Leaderboard
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.parts import Entry, Section, Table, entry, estimates_table

HEADINGS = {JUDGE: "by the judge", EQUAL_LENGTH: "at equal length", PEOPLE: "by people (estimated)"}


def leaderboard_section(outcome: Outcome, board: Leaderboard, wording: Wording) -> Section:
    if not board.systems:
        return Section("Leaderboard", " ".join(board.notes))
    lead = [
        f"{wording.standings}, by the method {outcome.applied}, on all items.",
        "The rank is the span that the data allow.",
        "Equal length also removes any real merit that comes with length." * (EQUAL_LENGTH in board.columns),
        "People's view is a prediction-powered estimate, on their scale." * (PEOPLE in board.columns),
        *board.notes,
    ]
    ranks = [Entry(f"{best}" if best == worst else f"{best}–{worst}") for best, worst in board.ranks[JUDGE]]
    counts = [Entry(f"{estimate.n:,}") for estimate in board.columns[JUDGE]]
    columns = [list(map(Entry, board.systems)), ranks, counts, *(_with_bars(board, name) for name in board.columns)]
    header = ["system", "rank", wording.items, *map(HEADINGS.__getitem__, board.columns)]
    return Section(
        "Leaderboard", " ".join(filter(None, lead)), tables=[Table(header, list(zip(*columns, strict=True)))]
    )


def breakdown_sections(outcome: Outcome, slices: Sequence[Slice]) -> Iterator[Section]:
    for column, parts in groupby(slices, lambda part: part.column):
        table = estimates_table([column, "items"], [((part.level, f"{part.items:,}"), part.metrics) for part in parts])
        yield Section(f"By {column}", f"The method {outcome.applied}, on the split “{outcome.split}”.", tables=[table])


def _with_bars(board: Leaderboard, name: str) -> list[Entry]:
    column = board.columns[name]
    spans = np.array([(one.interval()[0], one.value, one.interval()[1]) for one in column])
    spans = 100 * (spans - np.nanmin(spans)) / (np.nanmax(spans) - np.nanmin(spans) or 1)
    return [
        entry(estimate)._replace(span=() if np.isnan(span).any() else tuple(span.round(1).tolist()))
        for estimate, span in zip(column, spans, strict=True)
    ]
