"""The pointwise reducer: fit on the tuning split, score every item by every method, and measure."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from judge_ray.arrays import ASSISTANT, MAIN, Floats
from judge_ray.config import Config
from judge_ray.methods.pointwise import CONTRASTIVE, ScoreCalibrator
from judge_ray.methods.scores import expected, overall, unit_scores
from judge_ray.prompts.variants import ALL, WORDS
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.extras import TAMPERED, TEMPLATE, pointwise_extras
from judge_ray.reduce.outcome import Outcome, figures
from judge_ray.tasks.pointwise import summary
from judge_ray.tasks.pointwise.metrics import Scores, label_mass, measure
from judge_ray.tasks.pointwise.tuning import Tuning, tune

BASELINE = "expected"


def reduce_pointwise(data: CriterionData, config: Config) -> Outcome:
    scales = {
        variant: np.array([config.task.words[label] if variant == WORDS else int(label) for label in labels], float)
        for variant, labels in data.labels.items()
    }
    tuning = tune(data, scales, config.method)
    scores = {method: _scores(tuning.calibrator, method, data) for method in tuning.calibrator.methods}
    metrics = measure(scores, scales, data.item_index, data.human, CONTRASTIVE if tuning.contrast_tuned else ())
    for role, metric in [(MAIN, "label_mass"), (ASSISTANT, "label_mass_assistant")][: 1 + data.has_assistant]:
        metrics |= label_mass({variant: data.logprobs(variant, role) for variant in scales}, data.item_index, metric)
    findings = summary.Findings(data.criterion, data.item_index, list(scales), list(scores), metrics)
    templates = _templates(data, scales)
    # One that failed on some items can't be paired with the others on these blocks; its shift is still measured.
    whole = {method: found for method, found in templates.items() if not np.isnan(found[ALL]).any()}
    return Outcome(
        data.criterion,
        data.item_index,
        by_variant_and_method(scores | templates),
        metrics | measure(whole, scales, data.item_index, data.human) | pointwise_extras(data, scales, BASELINE),
        _comparisons(scores | whole),
        tuning.choice.method,
        tuning.calibrator.to_json() | {"best_variant": tuning.best_variant},
        findings.text(summary.recommendation(tuning, findings), summary.assistant(findings)),
        _details(tuning, data),
        BASELINE,
        scales,
    )


def with_overall(method: str, scores: Mapping[str, Floats], scales: Mapping[str, Floats]) -> dict[str, Floats]:
    return {**scores, ALL: overall(unit_scores(method, scores, scales))}


def by_variant_and_method(scores: Scores) -> dict[tuple[str, str], Floats]:
    return {(variant, method): values for method in scores for variant, values in scores[method].items()}


def _scores(calibrator: ScoreCalibrator, method: str, data: CriterionData) -> dict[str, Floats]:
    roles = (MAIN, ASSISTANT) if method in CONTRASTIVE else (MAIN,)
    scores = {
        variant: calibrator.transform(method, variant, *(data.logprobs(variant, role) for role in roles))
        for variant in data.variants
    }
    return with_overall(method, scores, calibrator.scales)


def _templates(data: CriterionData, scales: Mapping[str, Floats]) -> dict[str, dict[str, Floats]]:
    """The mean score under each other template that was asked in every range."""
    keys = {variant: (data.criterion, variant, MAIN) for variant in scales}
    return {
        TEMPLATE + prompt: with_overall(BASELINE, {v: expected(readings[keys[v]], scales[v]) for v in scales}, scales)
        for prompt, readings in data.extras.items()
        if prompt not in TAMPERED and readings.keys() >= set(keys.values())
    }


def _comparisons(methods: Collection[str]) -> list[tuple[str, str]]:
    """Each method against the judge as it is commonly used, and against the plain mean."""
    return [(method, base) for base in ("greedy", "expected") for method in methods if method not in (base, "greedy")]


def _details(tuning: Tuning, data: CriterionData) -> dict[str, Any]:
    return {
        "labelled_items": int(np.count_nonzero(~np.isnan(data.human))),
        "rows_with_unknown_labels": data.guessed,
        "apply_range": tuning.best_variant[tuning.choice.method],
        "contrast_tuned": tuning.contrast_tuned,
        "contrasts": asdict(tuning.calibrator)["contrasts"],
        "tuning_spearman": {method: figures(merit) for method, merit in tuning.merits.items()},
    }
