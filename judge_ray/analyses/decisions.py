"""Which pairs to leave to the judge, and which system is best."""

from collections.abc import Iterator

import numpy as np

from judge_ray.analyses.finding import FINE, NOTE, PERCENT, UNKNOWN, Finding, Unit, enough
from judge_ray.analyses.leaderboard import EQUAL_LENGTH, JUDGE, PEOPLE, Leaderboard
from judge_ray.reduce.outcome import Outcome

VIEWS = {JUDGE: "By this judge", EQUAL_LENGTH: "At equal length", PEOPLE: "Corrected by the human labels"}


def escalation_findings(outcome: Outcome, rate: float) -> Iterator[Finding]:
    if not (threshold := outcome.get("escalation_threshold")):
        return
    later = outcome.get("escalated_agreement")
    more = (
        f" People have since decided {later.n:,} of the exported pairs, and the judge was right on "
        f"{PERCENT.amount(later)} of those. Their labels are in no other figure."
        if later and later.n
        else ""
    )
    if np.isnan(threshold.value):
        text = (
            f"That was tested on {threshold.n:,} labelled tuning pairs. More labels, or a lower report.agreement, "
            f"may give a threshold.{more}"
        )
        yield Finding("escalation", UNKNOWN, f"No confidence is shown to give {rate:.0%} agreement with people", text)
        return
    coverage, agreement = outcome.get("escalation_coverage"), outcome.get("escalation_agreement")
    text = (
        f"From a confidence of {threshold.value:.6g} it reaches the {rate:.0%} agreement with people that was asked "
        f"for. That covers {PERCENT.amount(coverage)} of held-out pairs, and it is right on "
        f"{PERCENT.amount(agreement)} of those.{more}"
    )
    if agreement and enough(agreement) and agreement.side(of=rate) < 0:
        yield Finding("escalation", UNKNOWN, "The confidence threshold fell short on held-out pairs", text)
    elif coverage:
        yield Finding("escalation", FINE, f"The judge can decide {coverage.value:.0%} of pairs alone", text)


def leaderboard_findings(outcome: Outcome, board: Leaderboard | None) -> Iterator[Finding]:
    if board is None or not board.systems:
        return
    measure = "a strength" if outcome.pairwise else "a mean score"
    sentences = [f"Its lead rests on {measure} of {Unit(digits=3).amount(board.columns[JUDGE][0])}."]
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
