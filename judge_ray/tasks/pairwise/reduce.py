"""Reduces one criterion of a pairwise task: fit, recommend, then measure every method."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from judge_ray.arrays import Floats, Ints
from judge_ray.config import Config
from judge_ray.methods.close_calls import Route
from judge_ray.methods.noa import NOA
from judge_ray.methods.odds import PairCalibrator, judged
from judge_ray.methods.pair_odds import Answers, PairOdds, names
from judge_ray.methods.selection import choose, cross_fit
from judge_ray.metrics.intervals import SHARE, Estimate
from judge_ray.metrics.pair_accuracy import accuracy
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.extras import TAMPERED, TEMPLATE, pairwise_extras
from judge_ray.reduce.item_index import TEST
from judge_ray.reduce.outcome import Cell, Outcome
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks.pairwise.fit import RAW, Methods, check_pairwise, fit_methods, reuse_methods
from judge_ray.tasks.pairwise.metrics import Figures, Panel, cells, measure, measure_route
from judge_ray.tasks.pairwise.policy import Recipe
from judge_ray.tasks.pairwise.summary import DISCARD, summarise

TUNING_PAIRS = 20_000
"""The recommendation and the threshold are settled on at most this many."""


@dataclass
class _Findings:
    """Gathers what is kept of each method, so that only one method's log-odds are in memory at a time."""

    panels: dict[str, Panel]
    metrics: dict[Cell, Estimate]
    values: dict[tuple[str, str], Floats] = field(default_factory=dict)
    verdicts: dict[str, Floats] = field(default_factory=dict)
    """By method, over all arrangements."""
    recipes: dict[str, Recipe] = field(default_factory=dict)

    def add(self, method: str, pair_odds: PairOdds) -> None:
        columns, pooled = judged(pair_odds.odds), pair_odds.pooled()
        for variant, column in zip(names(columns), columns, strict=True):
            self.values[variant, method] = expit(pair_odds.odds[:, column])
        self.values[ALL, method], self.verdicts[method] = expit(pooled.odds), pooled.sides
        for split, panel in self.panels.items():
            figures = measure(pair_odds, pooled, columns, panel.without(np.isnan(pooled.odds)))
            self.metrics |= cells(figures, method, split)

    def add_recipe(self, method: str, pair_odds: PairOdds, recipe: Recipe) -> None:
        self.recipes[method] = recipe
        if TEST in self.panels:
            self.metrics |= cells(measure_route(recipe.route, pair_odds, self.panels[TEST]), method, TEST)


def reduce_pairwise(data: CriterionData, config: Config, provenance: Provenance) -> Outcome:
    item_index, settings = data.item_index, config.method.pairwise
    check_pairwise(settings)
    answers = cache(partial(Answers.read, data.readings, data.criterion, len(item_index)))
    if settings.reuse is None:
        methods = fit_methods(data, config, answers)
    else:
        methods = reuse_methods(data, settings.reuse, provenance, config.allow_mismatch)
    panels = {split: Panel.of(item_index, data.human, rows) for split, rows in item_index.splits.items()}
    found, tuning = _Findings(panels, _label_metrics(data, panels)), item_index.fitting_rows(TUNING_PAIRS)
    for method, pair_odds in _pair_odds(data, methods, answers):
        found.add(method, pair_odds)
        if fitted := methods.fitted.get(method):
            route = Route.choose(pair_odds[tuning], settings.tolerance)
            found.add_recipe(method, pair_odds, Recipe(fitted.calibrator, fitted.contrast, route))
    recommended, applied = _recommend(data, methods, found.verdicts, answers, config.method.fit_items)
    route = found.recipes[applied].route
    baselines = sorted({RAW, methods.default})
    return Outcome(
        data.criterion,
        item_index,
        found.values,
        found.metrics | pairwise_extras(data, RAW),
        [(method, baseline) for baseline in baselines for method in found.verdicts if method not in (RAW, baseline)],
        recommended,
        {"applied": applied, "methods": {method: recipe.to_json() for method, recipe in found.recipes.items()}},
        summarise(data, found.metrics, recommended, applied, route, methods.unavailable),
        _details(methods, applied, route),
    )


def _pair_odds(
    data: CriterionData, methods: Methods, answers: Callable[[float], Answers]
) -> Iterator[tuple[str, PairOdds]]:
    """Notes in `methods` those that turn out to be unavailable."""
    for method, fitted in methods.fitted.items():
        yield method, answers(fitted.contrast).pair_odds(fitted.calibrator)
    if len(data.variants) > 1:
        yield DISCARD, answers(0.0).pair_odds().without_inconsistent()
    else:
        methods.unavailable[DISCARD] = "it needs two arrangements or more"
    for prompt, readings in data.extras.items():
        if prompt in TAMPERED:
            continue
        method = prompt if prompt == "instructed" else TEMPLATE + prompt
        pair_odds = Answers.read(readings, data.criterion, len(data.item_index)).pair_odds()
        columns = judged(pair_odds.odds)
        pair_odds.odds[np.isnan(pair_odds.odds[:, columns]).any(axis=1)] = np.nan
        if judged(pair_odds.odds):
            yield method, pair_odds
        else:
            methods.unavailable[method] = "no pair has a usable answer to it in every arrangement"


def _recommend(
    data: CriterionData,
    methods: Methods,
    verdicts: dict[str, Floats],
    answers: Callable[[float], Answers],
    fit_items: int,
) -> tuple[str, str]:
    """The best of all methods, and the best that `apply` can use: by accuracy, cross-fitted within the tuning split."""
    item_index, default = data.item_index, methods.default
    labelled = np.zeros(len(item_index), dtype=bool)
    labelled[item_index.fitting_rows(TUNING_PAIRS, ~np.isnan(data.human) & (data.human != 0.5))] = True
    panel = Panel.of(item_index, data.human, labelled)
    if panel.labelled_blocks.count < 2:
        return default, default
    rows = np.union1d(panel.labelled, item_index.fitting_rows(TUNING_PAIRS))
    merits = {}
    for method, sides in verdicts.items():
        if (fitted := methods.fitted.get(method)) and fitted.refit:
            predict = partial(_held_out_verdicts, fitted.refit, answers(fitted.contrast), rows, fit_items)
            sides = sides.copy()
            sides[rows] = cross_fit(item_index.groups[rows], predict)
        merits[method] = accuracy(sides[panel.labelled], panel.better, panel.labelled_blocks)
    usable = {method: merits[method] for method in methods.fitted}
    return choose(merits, default).method, choose(usable, default).method


def _held_out_verdicts(
    refit: Callable[[Ints], PairCalibrator], answers: Answers, rows: Ints, limit: int, fit: Ints, held: Ints
) -> Floats:
    return answers.pair_odds(refit(rows[fit][:limit]), rows[held]).pooled().sides


def _label_metrics(data: CriterionData, panels: dict[str, Panel]) -> dict[Cell, Estimate]:
    """How much of the main model's probability is on the labels, and how much of that on the tie label."""
    shares: dict[str, dict[str, Floats]] = {"label_mass": {}, "tie_share": {}}
    for variant, labels in data.labels.items():
        shares["label_mass"][variant] = np.exp(data.logprobs(variant)).sum(axis=1)
        if len(labels) > 2:
            shares["tie_share"][variant] = softmax(data.logprobs(variant), axis=1)[:, 2]
    metrics: dict[Cell, Estimate] = {}
    for split, panel in panels.items():
        figures: Figures = {}
        for metric, by_variant in shares.items():
            overall = {ALL: np.mean(list(by_variant.values()), axis=0)} if by_variant else {}
            for variant, share in (by_variant | overall).items():
                figures[variant, metric] = panel.blocks.mean(share[panel.rows], SHARE)
        metrics |= cells(figures, RAW, split)
    return metrics


def _details(methods: Methods, applied: str, route: Route) -> dict[str, Any]:
    noa = methods.fitted["noa"].calibrator if "noa" in methods.fitted else None
    return {
        "unavailable_methods": methods.unavailable,
        "apply": {"method": applied, "passes": names(route.columns), "threshold": route.threshold},
        "noa": noa.setting._asdict() if isinstance(noa, NOA) else None,
    }
