"""A pairwise audit's findings, for the terminal."""

from collections.abc import Mapping, Sequence

import numpy as np

from judge_ray.methods.close_calls import Route
from judge_ray.methods.pair_odds import names
from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.item_index import EVERY, TEST
from judge_ray.reduce.outcome import Cell
from judge_ray.report.terminal import figure, paragraph, table

DISCARD = "discard_inconsistent"
NAME_WIDTH = len(DISCARD)
NO_LABELS = "With no human verdicts on these pairs, accuracy is unknown: a judge can be consistent and wrong."


def summarise(
    data: CriterionData,
    metrics: Mapping[Cell, Estimate],
    recommended: str,
    applied: str,
    route: Route,
    unavailable: Mapping[str, str],
) -> str:
    split = TEST if TEST in data.item_index.splits else EVERY
    found = {
        (cell.method, cell.metric): one for cell, one in metrics.items() if (cell.variant, cell.split) == (ALL, split)
    }
    accuracy = found.get(("raw", "accuracy"))
    pairs = f"{int(data.item_index.splits[split].sum()):,} " + ("held-out pairs" if split == TEST else "pairs")
    heading = f"{data.criterion}: {pairs} in {len(data.variants)} of the 4 arrangements, with 95% intervals."
    lone = "" if split == TEST else "They are all one group, so none is held out and the calibrators have seen them."
    return "\n".join(
        [
            paragraph(heading, lone),
            _methods(found, ["fleiss_kappa", "flip_rate", *(["accuracy"] if accuracy and accuracy.n else [])]),
            paragraph(_biases(found, data.variants), labels_note(accuracy), *unavailable_notes(unavailable)),
            paragraph(f"Recommended: {recommended}.", *_apply(found, applied, route)),
        ]
    )


def labels_note(accuracy: Estimate | None) -> str:
    if accuracy is None or not accuracy.n:
        return NO_LABELS
    ties = f", leaving out {accuracy.undefined:,} that people called a tie" if accuracy.undefined else ""
    return f"Accuracy is on {accuracy.n:,} labelled pairs{ties}."


def unavailable_notes(unavailable: Mapping[str, str]) -> list[str]:
    by_reason = {
        reason: [name for name in unavailable if unavailable[name] == reason] for reason in unavailable.values()
    }
    return [f"Unavailable: {', '.join(methods)} ({reason})." for reason, methods in by_reason.items()]


def _methods(found: Mapping[tuple[str, str], Estimate], shown: Sequence[str]) -> str:
    rows = [["method", *shown]]
    for method in dict.fromkeys(method for method, _ in found):
        # Discarding is consistent by construction, so only its accuracy says anything.
        figures = [None if method == DISCARD and name != "accuracy" else found[method, name] for name in shown]
        if any(figures):
            rows.append(
                [method if len(method) <= NAME_WIDTH else f"…{method[1 - NAME_WIDTH :]}", *map(figure, figures)]
            )
    return table(rows)


def _biases(found: Mapping[tuple[str, str], Estimate], variants: Sequence[str]) -> str:
    position, token = found["raw", "position_bias"], found["raw", "token_bias"]
    if len(variants) == 2 and len({variant[0] for variant in variants}) == 1:
        return (
            f"Raw log-odds toward the first answer: {figure(position)}. One format can't tell its place from its label."
        )
    ties = found.get(("raw", "tie_share"))
    tied = f" The tie label takes {ties.value:.1%} of the probability." if ties else ""
    return f"Raw log-odds toward the first answer: {figure(position)}; toward the label A: {figure(token)}.{tied}"


def _apply(found: Mapping[tuple[str, str], Estimate], method: str, route: Route) -> list[str]:
    passes = " and ".join(f"'{name}'" for name in names(route.columns))
    if route.threshold is None:
        return [f"`apply` uses {method} and judges every pair as {passes}."]
    sentences = [
        f"`apply` uses {method} with one of {passes}, and adds the other where the winner's probability is at most "
        f"{1 / (1 + np.exp(-route.threshold)):.3f}."
    ]
    if cost := found.get((method, "apply_passes")):
        differs = found[method, "apply_disagreement"]
        sentences.append(
            f"On the held-out pairs that costs {figure(cost)} passes a pair, and the verdict differs from judging both "
            f"orders on a share of {figure(differs)}."
        )
    return sentences
