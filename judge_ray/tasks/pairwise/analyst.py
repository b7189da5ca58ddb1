"""How verdicts on pairs are tested for bias, ranked and compared."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import logit

from judge_ray.analyses.analyst import Agreement, Regression, Wording
from judge_ray.analyses.biases import left_by_method
from judge_ray.analyses.escalation import with_escalation
from judge_ray.analyses.finding import (
    FINE,
    LOG_ODDS,
    MIN_LABELLED,
    NOTE,
    PERCENT,
    POINTS,
    PROBLEM,
    BiasTest,
    Finding,
    Gauge,
    enough,
)
from judge_ray.analyses.leaderboard import by_strength
from judge_ray.arrays import Floats, Ints
from judge_ray.config.report import ReportConfig
from judge_ray.config.task import TaskConfig
from judge_ray.data.labels import SIDES
from judge_ray.methods.pair_odds import arrangement_names
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.metrics.pair_accuracy import accuracy
from judge_ray.metrics.pair_consistency import flip_rate
from judge_ray.prompts.variants import ALL, ORDERS, Arrangement
from judge_ray.reduce.outcome import Judgments, Outcome
from judge_ray.tasks.pairwise import Pairwise

UNSTEADY = 0.2
"""The share of verdicts that flip with the order, from which it is called a problem."""
PLACES = ("The judge favours the response that it reads first", "The judge favours the response that it reads last")
MAX_ODDS = 30.0
"""Beyond these log-odds a probability rounds to 1."""


class PairAnalyst:
    shape = Pairwise.shape
    signs: tuple[int, ...] = (1, -1)
    counts_unparsable = True
    agreement = Agreement(
        ("accuracy",),
        "It picks the response that the human label does on {amount} of {items}",
        PERCENT,
        0.5,
        0.65,
        0.75,
    )
    wording = Wording(
        items="pairs",
        standing="a strength",
        standings="Bradley–Terry strengths in log-odds",
        swayed="turns a losing response into the winner",
        template_effect="changes the verdict on {change} of pairs, and the worth of coming first by",
        change_unit=PERCENT,
        in_variant="P(a) in",
    )
    rank = staticmethod(by_strength)

    def extended(self, outcome: Outcome, settings: ReportConfig) -> Outcome:
        return with_escalation(outcome, settings.agreement)

    def gauge(self, outcome: Outcome) -> Gauge:
        return LOG_ODDS if outcome.has_probabilities else POINTS

    def variant_tests(self, outcome: Outcome) -> Iterator[BiasTest]:
        if margin := outcome.on_all("first_margin"):
            lead = "The response that is shown first wins more often than the other by"
            yield BiasTest("first_margin", "position bias", margin, POINTS, PLACES, lead)
        formats = {Arrangement.parse(variant).format for variant in outcome.variants}
        if (position := outcome.on_all("position_bias")) and np.isfinite(position.value):
            more = "With one format, a response's place can't be told from its label. " * (len(formats) == 1)
            more += left_by_method(outcome, "position_bias", LOG_ODDS)
            yield BiasTest(
                "position_bias", "position bias", position, LOG_ODDS, PLACES, "Coming first is worth", more.strip()
            )
        if len(formats) > 1 and (token := outcome.on_all("token_bias")) and np.isfinite(token.value):
            claims = ("The judge favours the label A", "The judge favours the label B")
            more = left_by_method(outcome, "token_bias", LOG_ODDS)
            yield BiasTest("token_bias", "label bias", token, LOG_ODDS, claims, "Being labelled A is worth", more)

    def findings(self, outcome: Outcome) -> Iterator[Finding]:
        if not (flips := outcome.get("flip_rate", outcome.baseline)) or not np.isfinite(flips.value):
            return
        text = f"Swapping the two responses changes the verdict on {PERCENT.amount(flips)} of pairs"
        if outcome.applied != outcome.baseline:
            text += f", and on {PERCENT.amount(outcome.get('flip_rate'))} by the method {outcome.applied}"
        side = flips.side(of=UNSTEADY) if enough(flips) and flips.n >= MIN_LABELLED else 0
        verdict, headline = {
            1: (PROBLEM, "Verdicts often change with the order"),
            0: (NOTE, f"{'Some' if flips.value else 'No'} verdicts changed with the order"),
            -1: (FINE, "Most verdicts survive a swap"),
        }[side]
        yield Finding("flip_rate", verdict, headline, text + ".")

    def regression(self, outcome: Outcome) -> Regression:
        """A pair's features change sign with the names `a` and `b`, and so does its judgment if the orders balance."""
        values, shown = outcome.values[ALL, outcome.baseline], list(map(Arrangement.parse, outcome.variants))
        judged = np.clip(logit(values), -MAX_ODDS, MAX_ODDS) if outcome.has_probabilities else values - 0.5
        firsts, labelled_a = sum(one.a_first for one in shown), sum(one.a_is_A for one in shown)
        return Regression(judged, outcome.human - 0.5, has_intercept=not 2 * firsts == 2 * labelled_a == len(shown))

    def centre(self, values: Floats) -> float:
        return 0.5

    def varies(self, feature: Floats) -> bool:
        return bool(feature.any())

    def disagreements(self, outcome: Outcome, high: Floats, low: Floats) -> tuple[Floats, Floats]:
        return np.minimum(high - 0.5, 0.5 - low), (0.5 - outcome.values[ALL, outcome.applied]) * (outcome.human - 0.5)

    def label_name(self, label: float) -> str:
        return next((name for name, side in SIDES.items() if side == label), f"{label:.3g}")

    def headline_metrics(self, judgments: Judgments, human: Floats, groups: Ints) -> dict[str, Estimate]:
        sides, found = {name: np.sign(values - 0.5) for name, values in judgments.by_variant.items()}, {}
        if (rows := ~np.isnan(human) & (human != 0.5)).any():
            # Bare verdicts can't be pooled, so theirs is the mean of the orders' accuracies.
            pooled = np.sign(judgments.overall - 0.5) if judgments.has_probabilities else np.array([*sides.values()]).T
            found["accuracy"] = accuracy(pooled[rows], np.sign(human[rows] - 0.5), Blocks.of(groups[rows]))
        if sides.keys() >= set(swapped := arrangement_names(ORDERS["A"])):
            found["flip_rate"] = flip_rate(*(sides[name] for name in swapped), blocks=Blocks.of(groups))
        return found

    def likeness(self, first: Floats, other: Floats, blocks: Blocks) -> dict[str, Estimate]:
        apart = np.sign(first - 0.5) - np.sign(other - 0.5)
        return {"same_as_first": blocks.mean(np.where(np.isnan(apart), np.nan, apart == 0), SHARE)}

    def scales(self, variants: Iterable[str], task: TaskConfig) -> dict[str, Floats]:
        return {}
