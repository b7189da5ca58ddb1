"""The analyse stage: from a judge's metrics to statements in plain words, to rankings, and to a pass or a fail."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from judge_ray.analyses.agreement import agreement_finding, size_findings
from judge_ray.analyses.analyst import Analyst
from judge_ray.analyses.biases import bias_findings
from judge_ray.analyses.breakdown import Slice, breakdown, breakdown_table
from judge_ray.analyses.escalation import escalation_findings, ids_to_label
from judge_ray.analyses.examples import Example, examples
from judge_ray.analyses.finding import FINE, NOTE, PROBLEM, UNKNOWN, Finding
from judge_ray.analyses.gate import Check, Rule, check_gate
from judge_ray.analyses.leaderboard import Leaderboard, leaderboard, leaderboard_findings
from judge_ray.analyses.response_biases import own_systems, response_biases
from judge_ray.config.report import ReportConfig
from judge_ray.reduce.outcome import Outcome, write_judgments, write_parts
from judge_ray.reduce.stage import Reduction
from judge_ray.runs.folder import Folder

GRAVITY = [PROBLEM, UNKNOWN, FINE, NOTE]


@dataclass(frozen=True)
class Analysis:
    reduction: Reduction
    """With the metrics that the analyses add."""
    settings: ReportConfig
    findings: dict[str, list[Finding]]
    boards: dict[str, Leaderboard]
    slices: dict[str, list[Slice]]
    examples: dict[str, dict[str, list[Example]]]
    """These four are by criterion."""
    gate: list[Check]
    to_label: list[str]
    unsure: int
    """How many items should go to people. `to_label` has the ids of the first `report.export_limit`."""

    @property
    def gate_failures(self) -> list[str]:
        return [check.text for check in self.gate if not check.passed]


def analyse(
    analyst: Analyst,
    reduction: Reduction,
    settings: ReportConfig,
    out: Folder,
    *,
    judge: str | None,
    rules: list[Rule],
    failed: int,
    items: int,
) -> Analysis:
    """Writes the leaderboard and breakdown, and adds to the metrics. Of the run's `items`, `failed` have no result."""
    outcomes = {name: _extended(analyst, outcome, settings, judge) for name, outcome in reduction.outcomes.items()}
    boards = {
        name: board for name, one in outcomes.items() if (board := leaderboard(analyst, one, settings.random_labels))
    }
    slices = {name: breakdown(analyst, outcome, settings.by) for name, outcome in outcomes.items()}
    if any(outcomes[name].values.keys() != one.values.keys() for name, one in reduction.outcomes.items()):
        write_judgments(out, outcomes.values())
    write_parts(out, "metrics", [outcome.metrics_table() for outcome in outcomes.values()])
    write_parts(out, "leaderboard", [board.table(outcomes[name]) for name, board in boards.items()])
    write_parts(out, "breakdown", [breakdown_table(outcomes[name], parts) for name, parts in slices.items() if parts])
    return Analysis(
        replace(reduction, outcomes=outcomes),
        settings,
        _findings(analyst, outcomes, boards, settings.agreement),
        boards,
        slices,
        {name: examples(analyst, outcome, settings.examples) for name, outcome in outcomes.items()},
        check_gate(rules, outcomes, failed, items),
        *ids_to_label(outcomes, settings.export_limit),
    )


def _extended(analyst: Analyst, outcome: Outcome, settings: ReportConfig, judge: str | None) -> Outcome:
    own = own_systems(outcome.item_index.systems(analyst.shape.systems)[0], settings.own_systems, judge)
    metrics, details = outcome.metrics | response_biases(analyst, outcome, own), outcome.details | {"own_systems": own}
    return analyst.extended(replace(outcome, metrics=metrics, details=details), settings)


def _findings(
    analyst: Analyst, outcomes: Mapping[str, Outcome], boards: Mapping[str, Leaderboard], rate: float
) -> dict[str, list[Finding]]:
    """By criterion: whether the judge agrees with people, then its faults from the gravest, then what follows."""
    biases, found = bias_findings(analyst, outcomes), {}
    for criterion, outcome in outcomes.items():
        faults = [*biases[criterion], *size_findings(outcome), *analyst.findings(outcome)]
        found[criterion] = [
            agreement_finding(analyst, outcome),
            *sorted(faults, key=lambda one: GRAVITY.index(one.verdict)),
            *escalation_findings(outcome, rate),
            *leaderboard_findings(analyst, boards.get(criterion)),
        ]
    return found
