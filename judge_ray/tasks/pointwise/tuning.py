"""Fitting the pointwise methods and choosing among them. Only the tuning split is ever read here."""

from dataclasses import dataclass

import numpy as np

from judge_ray.arrays import ASSISTANT, MAIN, Floats, Ints
from judge_ray.config.method import MethodConfig
from judge_ray.methods.pointwise import DEFAULT, ScoreCalibrator, with_overall
from judge_ray.methods.score_method import ByVariant, Labelled, ScoreMethod, ScoreSample
from judge_ray.methods.selection import Choice, choose, cross_fit
from judge_ray.metrics.correlation import pooled, spearman
from judge_ray.metrics.extremes import average
from judge_ray.metrics.intervals import Blocks, Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.criterion_data import CriterionData

MIN_LABELLED = 10
MAX_LABELLED = 10_000
"""With fewer labelled tuning items nothing is tuned or compared. More than this add time and no precision."""


@dataclass(frozen=True)
class Tuning:
    calibrator: ScoreCalibrator
    choice: Choice
    best_variant: dict[str, str]
    """By method, the range that `apply` uses."""
    merits: dict[str, Estimate]
    """By method, the cross-fitted mean Spearman over the ranges. Empty if there are too few human scores."""
    contrast_tuned: bool


def tune(data: CriterionData, scales: ByVariant, config: MethodConfig) -> Tuning:
    item_index, human = data.item_index, data.human
    rows = item_index.fitting_rows(config.fit_items)
    labelled = item_index.fitting_rows(min(config.fit_items, MAX_LABELLED), ~np.isnan(human))
    enough = len(labelled) >= MIN_LABELLED and not item_index.tune.all()
    searched = enough and data.has_assistant and None in (config.lam, config.temperature)

    def fit(rows: Ints, labelled: Ints) -> ScoreCalibrator:
        scored = Labelled(_take(data, MAIN, labelled), _take(data, ASSISTANT, labelled), human[labelled])
        sample = ScoreSample(_take(data, MAIN, rows), scales, data.has_assistant, scored if enough else None)
        return ScoreCalibrator.learn(sample, config)

    calibrator = fit(rows, labelled)
    groups = item_index.groups[labelled]
    if not enough or len(np.unique(groups)) < 2:
        return Tuning(calibrator, Choice(DEFAULT), _most_typical(calibrator, data, rows), {}, searched)

    def predict(kept: Ints, held: Ints) -> Floats:
        others = np.union1d(rows[~np.isin(item_index.groups[rows], groups[held])], labelled[kept])
        return _rankings(fit(others, labelled[kept]), data, labelled[held])

    predictions, blocks = cross_fit(groups, predict), Blocks.of(groups)
    merits, best = {}, {}
    for index, method in enumerate(calibrator.methods):
        by_range = [pooled(scores, human[labelled], blocks)["spearman"] for scores in predictions[:, index].T]
        merits[method] = average(by_range)
        best[method] = _highest(data.variants, np.array([estimate.value for estimate in by_range]))
    return Tuning(calibrator, choose(merits, DEFAULT), best, merits, searched)


def _take(data: CriterionData, role: str, rows: Ints) -> dict[str, Floats]:
    return {
        variant: data.logprobs(variant, role)[rows] for variant in data.variants if role == MAIN or data.has_assistant
    }


def _rankings(calibrator: ScoreCalibrator, data: CriterionData, rows: Ints) -> Floats:
    """Scores as [rows, methods, variants].

    `aligned` ranks items as `expected` does, which stands in for it: pooling the folds' maps would only add noise.
    """
    main, assistant = _take(data, MAIN, rows), _take(data, ASSISTANT, rows)
    methods = [method.ranks_as or name for name, method in calibrator.methods.items()]
    scores = [[calibrator.transform(method, v, main[v], assistant.get(v)) for v in main] for method in methods]
    return np.moveaxis(np.array(scores), -1, 0)


def _most_typical(calibrator: ScoreCalibrator, data: CriterionData, rows: Ints) -> dict[str, str]:
    """With no human scores: for each method, the range that ranks items most as the mean over ranges does."""
    rankings, best = _rankings(calibrator, data, rows[:MAX_LABELLED]), {}
    for index, method in enumerate(calibrator.methods):
        scores = rankings[:, index].T
        mean = with_overall(ScoreMethod.name, dict(zip(data.variants, scores, strict=True)), calibrator.scales)[ALL]
        best[method] = _highest(data.variants, spearman(scores, mean))
    return best


def _highest(variants: list[str], merits: Floats) -> str:
    return variants[int(np.nan_to_num(merits, nan=-np.inf).argmax())]
