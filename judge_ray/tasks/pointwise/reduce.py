"""The pointwise reducer: fit on the tuning split, score every item by every method, and measure."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from judge_ray.arrays import ASSISTANT, MAIN, Floats
from judge_ray.config.task import POINTWISE, TaskConfig
from judge_ray.errors import InputError
from judge_ray.methods.method import Method
from judge_ray.methods.pointwise import DEFAULT, METHODS, with_overall
from judge_ray.methods.score_method import ByVariant, ScoreMethod
from judge_ray.methods.scores import expected
from judge_ray.prompts.variants import ALL, WORDS, Range
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.extras import TAMPERED, TEMPLATE
from judge_ray.reduce.outcome import Outcome, figures
from judge_ray.reduce.reducer import ReduceSettings
from judge_ray.reduce.stored import StoredSource
from judge_ray.tasks.pointwise.metrics import (
    by_variant_and_method,
    label_mass,
    label_values,
    measure,
    measure_extra_ranges,
)
from judge_ray.tasks.pointwise.policy import PointwisePolicy
from judge_ray.tasks.pointwise.stored import reduce_scores, score_columns
from judge_ray.tasks.pointwise.tuning import Tuning, tune

BASELINE = ScoreMethod.name


class ScoreReducer:
    kind, default_method = POINTWISE, DEFAULT
    methods: Sequence[type[Method[Any]]] = METHODS
    policy = staticmethod(PointwisePolicy)

    def variant_name(self, text: str) -> str:
        return text if text == WORDS else Range.parse(text).name

    def in_order(self, variants: Collection[str]) -> list[str]:
        return [WORDS] * (WORDS in variants) + sorted(set(variants) - {WORDS}, key=Range.parse)

    def labels(self, variant: str, example: Sequence[str], task: TaskConfig) -> tuple[str, ...]:
        if variant != WORDS:
            return Range.parse(variant).labels
        if len(set(task.words.values())) < 2:
            raise InputError(f"The table's labels are words: {list(example)}. Give each its value in task.words.")
        return tuple(sorted(task.words, key=task.words.__getitem__))

    def stored(self, items: pa.Table, task: TaskConfig) -> StoredSource:
        return StoredSource(score_columns(items), keeps_missing=False)

    def reduce(self, data: CriterionData, settings: ReduceSettings) -> Outcome:
        if data.stored:
            return reduce_scores(data, settings.method)
        scales = {variant: label_values(variant, settings.task) for variant in data.variants}
        tuning = tune(data, scales, settings.method)
        methods = tuning.calibrator.methods
        scores = {name: _scores(method, data, scales) for name, method in methods.items()}
        tuned = [name for name, method in methods.items() if tuning.contrast_tuned and ASSISTANT in method.roles]
        metrics = measure(scores, scales, data.item_index, data.human, tuned)
        for role, metric in [(MAIN, "label_mass"), (ASSISTANT, "label_mass_assistant")][: 1 + data.has_assistant]:
            metrics |= label_mass({name: data.logprobs(name, role) for name in scales}, data.item_index, metric)
        templates = _templates(data, scales)
        # One that failed on some items can't be paired with the others on these blocks; its shift is still measured.
        whole = {method: found for method, found in templates.items() if not np.isnan(found[ALL]).any()}
        metrics |= measure(whole, scales, data.item_index, data.human) | measure_extra_ranges(data, scales, BASELINE)
        fitted = tuning.calibrator.to_json() | {"best_variant": tuning.best_variant}
        details, use = _details(tuning, data), settings.method.use
        if use in methods:
            fitted["applied"] = use
            details |= {"apply": {"method": use}, "apply_range": tuning.best_variant[use]}
        details["apply_range"] = settings.method.range or details["apply_range"]
        return Outcome(
            data.criterion,
            data.item_index,
            by_variant_and_method(scores | templates),
            metrics,
            _comparisons(scores | whole),
            tuning.choice.method,
            fitted,
            BASELINE,
            details,
            scales,
            tuning.choice.gain,
        )


def _scores(method: ScoreMethod, data: CriterionData, scales: ByVariant) -> dict[str, Floats]:
    scores = {v: method.score(v, scales[v], *(data.logprobs(v, role) for role in method.roles)) for v in scales}
    return with_overall(method.name, scores, scales)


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
        "contrasts": tuning.calibrator.to_json()["contrasts"],
        "tuning_spearman": {method: figures(merit) for method, merit in tuning.merits.items()},
    }
