"""From an audit's figures to statements in plain words, and to a pass or a fail."""

from judge_ray.analyses.biases import bias_findings
from judge_ray.analyses.decisions import escalation_findings, leaderboard_findings
from judge_ray.analyses.finding import FINE, NOTE, PROBLEM, UNKNOWN, Finding
from judge_ray.analyses.quality import agreement_finding, steadiness_findings
from judge_ray.config import Config
from judge_ray.reduce.stage import Reduction

__all__ = ["Finding", "find"]


def find(reduction: Reduction, config: Config) -> dict[str, list[Finding]]:
    """By criterion: whether the judge agrees with people, then its faults from the gravest, then what follows."""
    biases, gravity = bias_findings(reduction.outcomes), [PROBLEM, UNKNOWN, FINE, NOTE]
    return {
        criterion: [
            agreement_finding(outcome),
            *sorted([*biases[criterion], *steadiness_findings(outcome)], key=lambda one: gravity.index(one.verdict)),
            *escalation_findings(outcome, config.report.agreement),
            *leaderboard_findings(outcome, reduction.boards.get(criterion)),
        ]
        for criterion, outcome in reduction.outcomes.items()
    }
