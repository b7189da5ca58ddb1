"""Limits on an audit's metrics, for users' CI."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, NamedTuple

from judge_ray.errors import InputError
from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.outcome import Outcome

FAILED_SHARE = "failed_share"
"""The share of items with no result. Unless a rule says otherwise, the gate allows none."""


@dataclass(frozen=True)
class Rule:
    metric: str
    min: float | None = None
    max: float | None = None
    interval: bool = False
    """Whether the whole 95% interval must be within the limits, and not only the value."""
    criterion: str | None = None
    """By default the rule holds for each."""
    method: str | None = None
    variant: str = ALL
    split: str | None = None

    def holds(self, low: float, high: float) -> bool:
        return (self.min is None or low >= self.min) and (self.max is None or high <= self.max)

    @property
    def limits(self) -> str:
        ends = [
            f"{word} {limit:g}" for word, limit in (("at least", self.min), ("at most", self.max)) if limit is not None
        ]
        return " and ".join(ends)


class Check(NamedTuple):
    passed: bool
    text: str


def read_rules(gate: Mapping[str, Any]) -> list[Rule]:
    """Cheap, so that an audit can call it before it loads a model. A rule that is null is off."""
    return [_rule(name, given) for name, given in gate.items() if given is not None]


def check_gate(rules: list[Rule], outcomes: Mapping[str, Outcome], failed: int, items: int) -> list[Check]:
    if not rules:
        return []
    complete = [rule for rule in rules if rule.metric == FAILED_SHARE] or [Rule(FAILED_SHARE, max=0)]
    share = failed / items
    said = f"{failed:,} of {items:,} items failed: {FAILED_SHARE} is {share:.4g}"
    checks = [Check(rule.holds(share, share), f"{said}, and must be {rule.limits}.") for rule in complete]
    return checks + [check for rule in rules if rule.metric != FAILED_SHARE for check in _checks(rule, outcomes)]


def _rule(name: str, given: Any) -> Rule:
    known = [field.name for field in fields(Rule)]
    advice = f"Write gate.{name}.min=NUMBER or gate.{name}.max=NUMBER."
    if not isinstance(given, Mapping):
        raise InputError(f"gate.{name} is {given!r}, which doesn't say whether that is the least or the most. {advice}")
    for key, value in given.items():
        if key not in known:
            raise InputError(f"There is no setting gate.{name}.{key}. A rule has {', '.join(known)}.")
        if key in ("min", "max") and value is not None and (type(value) not in (int, float) or math.isnan(value)):
            raise InputError(f"gate.{name}.{key} is {value!r}. It must be a number.")
        if key == "interval" and not isinstance(value, bool):
            raise InputError(f"gate.{name}.interval is {value!r}. It must be true or false.")
    rule = Rule(**{"metric": name, **given})
    if not rule.limits:
        raise InputError(f"gate.{name} has no limit. {advice}")
    if rule.min is not None and rule.max is not None and rule.min > rule.max:
        raise InputError(f"gate.{name} can't be {rule.limits}.")
    return rule


def _checks(rule: Rule, outcomes: Mapping[str, Outcome]) -> Iterator[Check]:
    for criterion in [rule.criterion] if rule.criterion else outcomes:
        if criterion not in outcomes:
            yield Check(False, f"{criterion} has no results. The criteria are {', '.join(outcomes)}.")
            continue
        outcome = outcomes[criterion]
        cells = [
            cell
            for cell in outcome.metrics
            if (cell.metric, cell.variant) == (rule.metric, rule.variant)
            and rule.method in (None, cell.method)
            and rule.split in (None, cell.split)
        ]
        # What the applied method lacks, such as length_bias or label_mass, is the model's own and filed elsewhere.
        cells = [cell for cell in cells if cell.method == outcome.applied] or cells
        for cell in [cell for cell in cells if cell.split == outcome.split] or cells:
            subject = f"{criterion}: {rule.metric} (method {cell.method}, variant {cell.variant}, split {cell.split})"
            yield _check(rule, subject, outcome.metrics[cell])
        if not cells:
            yield Check(False, f"{criterion}: {rule.metric} was not measured. {_hint(rule, outcome)}")


def _check(rule: Rule, subject: str, estimate: Estimate) -> Check:
    low, high = estimate.interval() if rule.interval else (estimate.value, estimate.value)
    if not math.isfinite(low + high):
        lacks = "has no interval" if math.isfinite(estimate.value) else "is undefined"
        return Check(False, f"{subject} {lacks}, and must be {rule.limits}.")
    value = f"from {low:.4g} to {high:.4g}" if rule.interval else f"{low:.4g}"
    return Check(rule.holds(low, high), f"{subject} is {value}, and must be {rule.limits}.")


def _hint(rule: Rule, outcome: Outcome) -> str:
    names = {cell.metric for cell in outcome.metrics}
    if rule.metric in names:
        return "It exists for another method, variant or split: see metrics.parquet."
    close = get_close_matches(rule.metric, names, n=1, cutoff=0.8)
    return f"Did you mean {close[0]}?" if close else "It may need human labels or task.extras: see metrics.parquet."
