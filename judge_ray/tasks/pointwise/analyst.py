"""How scores are tested for bias, ranked and compared."""

from collections.abc import Iterable, Iterator

import numpy as np

from judge_ray.analyses.analyst import Agreement, Regression, Wording
from judge_ray.analyses.biases import left_by_method
from judge_ray.analyses.finding import NOTE, OF_SCALE, PLAIN, SPEARMAN, BiasTest, Finding, Gauge, Unit, enough
from judge_ray.analyses.leaderboard import by_mean_score
from judge_ray.arrays import Floats, Ints
from judge_ray.config.report import ReportConfig
from judge_ray.config.task import TaskConfig
from judge_ray.methods.contrastive import Contrastive
from judge_ray.metrics.correlation import pooled
from judge_ray.metrics.extremes import spread
from judge_ray.metrics.intervals import SHARE, Blocks, Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.outcome import Judgments, Outcome
from judge_ray.tasks.pointwise import Pointwise
from judge_ray.tasks.pointwise.metrics import label_values

ASSISTANT_VERDICTS = {1: "helps", 0: "doesn't measurably help", -1: "does harm"}


class ScoreAnalyst:
    shape = Pointwise.shape
    signs: tuple[int, ...] = (1,)
    counts_unparsable = False
    agreement = Agreement(
        ("spearman_mean", "spearman"),
        "Spearman's correlation with the human labels is {amount} on {items}",
        PLAIN,
        0,
        0.3,
        0.5,
    )
    wording = Wording(
        items="items",
        standing="a mean score",
        standings="Mean scores",
        swayed="lifts a lower score to the top one",
        template_effect="moves a typical score up or down by {change}, and the mean score by",
        change_unit=OF_SCALE.unit,
        in_variant="on",
    )
    rank = staticmethod(by_mean_score)

    def extended(self, outcome: Outcome, settings: ReportConfig) -> Outcome:
        return outcome

    def gauge(self, outcome: Outcome) -> Gauge:
        if outcome.scales:
            return OF_SCALE
        extent = float(np.ptp(outcome.values[ALL, outcome.baseline])) or 1.0
        digits = max(0, 3 - int(np.floor(np.log10(extent) + 0.5)))
        return Gauge(Unit(" in score", 1, digits), OF_SCALE.slight * extent, OF_SCALE.large * extent)

    def variant_tests(self, outcome: Outcome) -> Iterator[BiasTest]:
        if len(outcome.scales) < 2 or not (drift := outcome.on_all("range_drift")):
            return
        means = {name: mean.value for name in outcome.scales if (mean := outcome.on_all("mean_score", name))}
        highest, lowest = max(means, key=means.__getitem__), min(means, key=means.__getitem__)
        lead = f"The same responses score highest on {highest} and lowest on {lowest}, with a gap of"
        claims = ("Scores depend on the range that is asked for", "")
        yield BiasTest(
            "range_drift", "range bias", drift, OF_SCALE, claims, lead, left_by_method(outcome, "range_drift", OF_SCALE)
        )
        if (gap := outcome.on_all("spearman_spread")) and np.isfinite(gap.value):
            claims = ("Agreement with people depends on the range", "")
            lead = "Spearman's correlation with the human labels differs between the best and the worst range by"
            yield BiasTest("spearman_spread", "a gap in agreement between ranges", gap, SPEARMAN, claims, lead)

    def findings(self, outcome: Outcome) -> Iterator[Finding]:
        if (gain := assistant_gain(outcome)) and enough(gain):
            text = f"Contrasting with it changes Spearman's correlation with the human labels by {PLAIN.amount(gain)}."
            yield Finding("assistant", NOTE, f"The assistant {ASSISTANT_VERDICTS[gain.side()]}", text)

    def regression(self, outcome: Outcome) -> Regression:
        return Regression(outcome.values[ALL, outcome.baseline], outcome.human, has_intercept=True)

    def centre(self, values: Floats) -> float:
        return float(values.mean())

    def varies(self, feature: Floats) -> bool:
        return bool(np.ptp(feature))

    def disagreements(self, outcome: Outcome, high: Floats, low: Floats) -> tuple[Floats, Floats]:
        human, judged = outcome.human, outcome.values[ALL, outcome.applied]
        if (labelled := ~np.isnan(human)).any():
            judged, human = ((side - side[labelled].mean()) / (side[labelled].std() or 1) for side in (judged, human))
        return high - low, np.abs(judged - human)

    def label_name(self, label: float) -> str:
        return f"{label:.3g}"

    def headline_metrics(self, judgments: Judgments, human: Floats, groups: Ints) -> dict[str, Estimate]:
        blocks, found = Blocks.of(groups), {}
        if (rows := ~np.isnan(human)).any():
            found["spearman"] = pooled(judgments.overall[rows], human[rows], Blocks.of(groups[rows]))["spearman"]
        found["mean_score"] = blocks.mean(judgments.overall)
        if len(judgments.by_variant) > 1:
            found["range_drift"] = spread([blocks.mean(values, SHARE) for values in judgments.by_variant.values()])
        return found

    def likeness(self, first: Floats, other: Floats, blocks: Blocks) -> dict[str, Estimate]:
        return {"spearman_with_first": pooled(first, other, blocks)["spearman"]}

    def scales(self, variants: Iterable[str], task: TaskConfig) -> dict[str, Floats]:
        return {name: label_values(name, task) for name in variants}


def assistant_gain(outcome: Outcome) -> Estimate | None:
    """Over the mean score, which is what an assistant has to improve on to be worth its cost."""
    with_it, without = (outcome.get("spearman_mean", method) for method in (Contrastive.name, outcome.baseline))
    return with_it - without if with_it and without else None
