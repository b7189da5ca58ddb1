"""A pairwise audit's findings, for the terminal."""

from collections.abc import Mapping, Sequence

import numpy as np

from judge_ray.methods.pairwise import DISCARD, RAW
from judge_ray.methods.policy import TEST
from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import EVERY
from judge_ray.reduce.outcome import Outcome
from judge_ray.report.terminal import figure, paragraph, table

NAME_WIDTH = len(DISCARD)
NOT_OF_VERDICTS = ("human_ties", "length_", "self_", "escalated_")
NO_LABELS = "With no human verdicts on these pairs, accuracy is unknown: a judge can be consistent and wrong."


def summarise(outcome: Outcome) -> str:
    split, unavailable = outcome.split, _unavailable_notes(outcome.details["unavailable_methods"])
    if not outcome.has_probabilities:
        return _verdicts(outcome, unavailable)
    found = {(c.method, c.metric): one for c, one in outcome.metrics.items() if (c.variant, c.split) == (ALL, split)}
    accuracy = found.get((RAW, "accuracy"))
    pairs = f"{int(outcome.item_index.splits[split].sum()):,} " + ("held-out pairs" if split == TEST else "pairs")
    heading = f"{outcome.criterion}: {pairs} in {len(outcome.variants)} of the 4 arrangements, with 95% intervals."
    lone = "" if split == TEST else "They are all one group, so none is held out and the calibrators have seen them."
    return "\n".join(
        [
            paragraph(heading, lone),
            _methods(found, ["fleiss_kappa", "flip_rate", *(["accuracy"] if accuracy and accuracy.n else [])]),
            paragraph(_biases(found, outcome.variants), _labels_note(accuracy), *unavailable),
            paragraph(f"Recommended: {outcome.recommended_method}.", *_apply(found, **outcome.details["apply"])),
        ]
    )


def _verdicts(outcome: Outcome, unavailable: Sequence[str]) -> str:
    rows = [
        [cell.metric, cell.variant, figure(one)]
        for cell, one in outcome.metrics.items()
        if (cell.method, cell.split) == (RAW, EVERY) and not cell.metric.startswith(NOT_OF_VERDICTS)
    ]
    heading = f"{outcome.criterion}: verdicts on {len(outcome.item_index):,} pairs in both orders, with 95% intervals."
    lacking = "With no probabilities there is no ICC, bias in log-odds, Brier score or ECE, and nothing to apply."
    notes = paragraph(_labels_note(outcome.on_all("accuracy")), *unavailable, lacking)
    return "\n".join([paragraph(heading), table([["metric", "variant", "value"], *sorted(rows)]), notes])


def _labels_note(accuracy: Estimate | None) -> str:
    if accuracy is None or not accuracy.n:
        return NO_LABELS
    ties = f", leaving out {accuracy.undefined:,} that people called a tie" if accuracy.undefined else ""
    return f"Accuracy is on {accuracy.n:,} labelled pairs{ties}."


def _unavailable_notes(unavailable: Mapping[str, str]) -> list[str]:
    by_reason = {
        reason: [name for name in unavailable if unavailable[name] == reason] for reason in unavailable.values()
    }
    return [f"Unavailable: {', '.join(methods)} ({reason})." for reason, methods in by_reason.items()]


def _methods(found: Mapping[tuple[str, str], Estimate], shown: Sequence[str]) -> str:
    rows = [["method", *shown]]
    for method in dict.fromkeys(method for method, metric in found if metric == "flip_rate"):
        # Discarding is consistent by construction, so only its accuracy says anything.
        figures = [None if method == DISCARD and name != "accuracy" else found[method, name] for name in shown]
        if any(figures):
            rows.append(
                [method if len(method) <= NAME_WIDTH else f"…{method[1 - NAME_WIDTH :]}", *map(figure, figures)]
            )
    return table(rows)


def _biases(found: Mapping[tuple[str, str], Estimate], variants: Sequence[str]) -> str:
    position, token = found[RAW, "position_bias"], found[RAW, "token_bias"]
    if len(variants) == 2 and len({variant[0] for variant in variants}) == 1:
        return (
            f"Raw log-odds toward the first answer: {figure(position)}. One format can't tell its place from its label."
        )
    ties = found.get((RAW, "tie_share"))
    tied = f" The tie label takes {ties.value:.1%} of the probability." if ties else ""
    return f"Raw log-odds toward the first answer: {figure(position)}; toward the label A: {figure(token)}.{tied}"


def _apply(
    found: Mapping[tuple[str, str], Estimate], method: str, passes: list[str], threshold: float | None
) -> list[str]:
    shown = " and ".join(f"'{name}'" for name in passes)
    if threshold is None:
        return [f"`apply` uses {method} and judges every pair as {shown}."]
    sentences = [
        f"`apply` uses {method} with one of {shown}, and adds the other where the winner's probability is at most "
        f"{1 / (1 + np.exp(-threshold)):.3f}."
    ]
    if cost := found.get((method, "apply_passes")):
        differs = found[method, "apply_disagreement"]
        sentences.append(
            f"On the held-out pairs that costs {figure(cost)} passes a pair, and the verdict differs from judging both "
            f"orders on a share of {figure(differs)}."
        )
    return sentences
