"""A pointwise audit's figures in a short table and a few sentences."""

import numpy as np

from judge_ray.analyses.agreement import FEW_GROUPS
from judge_ray.methods.contrastive import Contrastive
from judge_ray.methods.pointwise import DEFAULT
from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.extras import TEMPLATE
from judge_ray.reduce.outcome import Cell, Outcome
from judge_ray.report.terminal import figure, paragraph, table
from judge_ray.tasks.pointwise.analyst import ASSISTANT_VERDICTS, assistant_gain


def summarise(outcome: Outcome) -> str:
    def get(method: str, metric: str, variant: str = ALL) -> Estimate | None:
        return outcome.metrics.get(Cell(variant, method, outcome.split, metric))

    rows, labelled = outcome.item_index.splits[outcome.split], get(outcome.baseline, "spearman") is not None
    groups = len(np.unique(outcome.item_index.groups[rows]))
    title = f"{outcome.criterion}: split {outcome.split}, items {rows.sum():,}, groups {groups:,}; 95% intervals"
    columns = ["spearman", "kendall", "pearson"] if labelled else ["mean_score"]
    drift = "With one range, range bias can't be measured."
    if len(outcome.scales) > 1:
        columns = ["spearman_mean", "spearman_worst", "range_drift"] if labelled else ["range_drift", "range_icc"]
        means = [
            f"{one.value:.2f} on {name}"
            for name in outcome.scales
            if (one := get(outcome.baseline, "mean_score", name))
        ]
        drift = f"Scaled to 0-1, the mean {outcome.baseline} score is {', '.join(means)}."
    methods = [method for method in outcome.methods if not method.startswith(TEMPLATE)]
    body = [[method, *(figure(get(method, metric)) for metric in columns)] for method in methods]
    advice = [_recommendation(outcome), _assistant(outcome)] if outcome.has_probabilities else _without_model(outcome)
    cautions = {
        "These items have no human scores, so accuracy is unknown: a judge can be consistent and wrong.": not labelled,
        "Nothing could be held out, so calibrators were fitted on the items that they are shown on.": (
            outcome.item_index.tune.all()
        ),
        f"With fewer than {FEW_GROUPS} groups, intervals are rough or undefined.": groups < FEW_GROUPS,
    }
    lines = [paragraph(title), table([["method", *columns], *body]), paragraph(drift, *advice)]
    return "\n".join(filter(None, [*lines, paragraph(*(text for text, holds in cautions.items() if holds))]))


def _recommendation(outcome: Outcome) -> str:
    if outcome.gain is not None:
        why = f"Its mean Spearman on the tuning split is higher than that of {DEFAULT}, by {figure(outcome.gain)}."
    elif outcome.details["tuning_spearman"]:
        why = "It is the default, and no method beats it by more than noise on the tuning split."
    else:
        why = "It is the default, and too few tuning groups have human scores to compare methods."
    unproven = (merit := outcome.get("spearman_mean")) is not None and not merit.interval()[0] > 0
    warning = " Its agreement with people can't be told from chance on these items." if unproven else ""
    if outcome.applied != outcome.recommended_method:
        chosen = f"`apply` uses {outcome.applied}, on {outcome.details['apply_range']}, as method.use says."
        return f"{chosen} Recommended: {outcome.recommended_method}. {why}"
    return f"Recommended: {outcome.applied}, on {outcome.details['apply_range']}. {why}{warning}"


def _assistant(outcome: Outcome) -> str:
    if Contrastive.name not in outcome.methods:
        return "There is no assistant, so the contrastive methods were not run."
    if (gain := assistant_gain(outcome)) is None or np.isnan(gain.interval()[0]):
        return "Whether the assistant helps is unknown."
    verdict = ASSISTANT_VERDICTS[gain.side()]
    return f"The assistant {verdict}: it changes the mean Spearman of expected by {figure(gain)}."


def _without_model(outcome: Outcome) -> list[str]:
    why = "the only method" if outcome.applied == outcome.baseline else "which puts the ranges on one scale"
    lacking = ", ".join(outcome.details["methods_not_run"])
    return [
        f"Recommended: {outcome.applied}, {why}.",
        f"These need the judge's probabilities or more ranges, and were not run: {lacking}.",
    ]
