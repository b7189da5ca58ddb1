"""Reduces one criterion of a pairwise task: fit, recommend, then measure every method."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, softmax

from judge_ray.arrays import Floats, Ints
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import PAIRWISE, TaskConfig
from judge_ray.errors import InputError
from judge_ray.methods.close_calls import Route
from judge_ray.methods.method import Method
from judge_ray.methods.noa import NOA
from judge_ray.methods.odds import PairCalibrator, judged
from judge_ray.methods.pair_odds import Answers, PairOdds
from judge_ray.methods.pairwise import DEFAULT, DISCARD, METHODS, RAW
from judge_ray.methods.policy import TEST
from judge_ray.methods.selection import choose, cross_fit
from judge_ray.metrics.intervals import SHARE, Estimate
from judge_ray.metrics.pair_accuracy import accuracy
from judge_ray.prompts.questions import INSTRUCTED
from judge_ray.prompts.variants import ALL, ARRANGEMENTS, Arrangement
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.extras import TAMPERED, TEMPLATE
from judge_ray.reduce.outcome import Cell, Outcome
from judge_ray.reduce.reducer import ReduceSettings
from judge_ray.reduce.stored import StoredSource
from judge_ray.tasks.pairwise.fit import fit_methods, pair_sample, reuse_methods
from judge_ray.tasks.pairwise.metrics import Figures, SplitPairs, cells, measure, measure_extra_pairs, measure_route
from judge_ray.tasks.pairwise.policy import PairwisePolicy, RoutedCalibrator
from judge_ray.tasks.pairwise.stored import reduce_verdicts, verdict_columns

TUNING_PAIRS = 20_000
"""The recommendation and the threshold are settled on at most this many."""


class PairReducer:
    kind, default_method = PAIRWISE, DEFAULT
    methods: Sequence[type[Method[Any]]] = METHODS
    policy = staticmethod(PairwisePolicy)

    def variant_name(self, text: str) -> str:
        return Arrangement.parse(text).name

    def in_order(self, variants: Collection[str]) -> list[str]:
        return [arrangement.name for arrangement in ARRANGEMENTS if arrangement.name in variants]

    def labels(self, variant: str, example: Sequence[str], task: TaskConfig) -> tuple[str, ...]:
        """`A`, `B` and perhaps a tie."""
        given = tuple(dict.fromkeys(str(label).strip() for label in example))
        if len(given) not in (2, 3):
            problem = f"The table has the labels {list(example)} for {variant}."
            raise InputError(f"{problem} A pair needs two, and maybe a tie.")
        for pair in (task.labels, ["A", "B"]):
            if len(pair) == 2 and set(pair) <= set(given):
                return (*pair, *(label for label in given if label not in pair))
        return given

    def stored(self, items: pa.Table, task: TaskConfig) -> StoredSource:
        return StoredSource(verdict_columns(items, task.criteria), keeps_missing=True)

    def reduce(self, data: CriterionData, settings: ReduceSettings) -> Outcome:
        splits = {
            name: SplitPairs.of(data.item_index, data.human, rows) for name, rows in data.item_index.splits.items()
        }
        return reduce_verdicts(data, splits) if data.stored else _reduce(data, splits, settings)


def _reduce(data: CriterionData, splits: dict[str, SplitPairs], settings: ReduceSettings) -> Outcome:
    """Only one method's log-odds are in memory at a time."""
    answers = cache(partial(Answers.read, data.readings, data.criterion, len(data.item_index)))
    if (earlier := settings.method.pairwise.reuse) is None:
        calibrators, unavailable = fit_methods(data, settings.method, answers)
    else:
        calibrators, unavailable = reuse_methods(data, earlier, settings.provenance, settings.allow_mismatch)
    metrics, tuning = _label_metrics(data, splits), data.item_index.fitting_rows(TUNING_PAIRS)
    values: dict[tuple[str, str], Floats] = {}
    verdicts, routed = {}, {}
    for method, pair_odds in _pair_odds(data, calibrators, unavailable, answers):
        columns, pooled = judged(pair_odds.odds), pair_odds.pooled()
        values |= {(ARRANGEMENTS[column].name, method): expit(pair_odds.odds[:, column]) for column in columns}
        values[ALL, method], verdicts[method] = expit(pooled.odds), pooled.sides
        for split, pairs in splits.items():
            metrics |= cells(measure(pair_odds, pooled, columns, pairs.without(np.isnan(pooled.odds))), method, split)
        if method in calibrators:
            route = Route.choose(pair_odds[tuning], settings.method.pairwise.tolerance)
            routed[method] = RoutedCalibrator(calibrators[method], route).to_json()
            metrics |= cells(measure_route(route, pair_odds, splits[TEST]), method, TEST) if TEST in splits else {}
    default = DEFAULT if DEFAULT in calibrators else RAW
    merits = _merits(data, calibrators, verdicts, answers, settings.method)
    recommended = choose(merits, default).method
    applied = choose({name: merit for name, merit in merits.items() if name in calibrators}, default).method
    applied = settings.method.use if settings.method.use in calibrators else applied
    noa = calibrators.get(NOA.name)
    details = {
        "unavailable_methods": unavailable,
        "apply": {"method": applied, **{key: routed[applied][key] for key in ("passes", "threshold")}},
        "noa": noa.setting._asdict() if isinstance(noa, NOA) else None,
    }
    comparisons = [
        (method, base) for base in sorted({RAW, default}) for method in verdicts if method not in (RAW, base)
    ]
    metrics, fitted = metrics | measure_extra_pairs(data, RAW), {"applied": applied, "methods": routed}
    return Outcome(data.criterion, data.item_index, values, metrics, comparisons, recommended, fitted, RAW, details)


def _pair_odds(
    data: CriterionData,
    calibrators: Mapping[str, PairCalibrator],
    unavailable: dict[str, str],
    answers: Callable[[float], Answers],
) -> Iterator[tuple[str, PairOdds]]:
    """Adds to `unavailable` the methods that turn out to be."""
    for method, calibrator in calibrators.items():
        yield method, answers(calibrator.contrast).pair_odds(calibrator)
    if len(data.variants) > 1:
        yield DISCARD, answers(0.0).pair_odds().without_inconsistent()
    else:
        unavailable[DISCARD] = "it needs two arrangements or more"
    for prompt, readings in data.extras.items():
        if prompt in TAMPERED:
            continue
        method = prompt if prompt == INSTRUCTED else TEMPLATE + prompt
        pair_odds = Answers.read(readings, data.criterion, len(data.item_index)).pair_odds()
        columns = judged(pair_odds.odds)
        pair_odds.odds[np.isnan(pair_odds.odds[:, columns]).any(axis=1)] = np.nan
        if judged(pair_odds.odds):
            yield method, pair_odds
        else:
            unavailable[method] = "no pair has a usable answer to it in every arrangement"


def _merits(
    data: CriterionData,
    calibrators: Mapping[str, PairCalibrator],
    verdicts: Mapping[str, Floats],
    answers: Callable[[float], Answers],
    settings: MethodConfig,
) -> dict[str, Estimate]:
    """Each method's accuracy, cross-fitted within the tuning split. Empty with too few labels."""
    item_index = data.item_index
    labelled = np.zeros(len(item_index), dtype=bool)
    labelled[item_index.fitting_rows(TUNING_PAIRS, ~np.isnan(data.human) & (data.human != 0.5))] = True
    pairs = SplitPairs.of(item_index, data.human, labelled)
    if pairs.labelled_blocks.count < 2:
        return {}
    rows = np.union1d(pairs.labelled, item_index.fitting_rows(TUNING_PAIRS))

    def held_out(calibrator: PairCalibrator, fit: Ints, held: Ints) -> Floats:
        read = answers(calibrator.contrast)
        sample = pair_sample(data, rows[fit][: settings.fit_items], read, calibrator.contrast)
        return read.pair_odds(calibrator.configured(settings).learn(sample), rows[held]).pooled().sides

    merits = {}
    for method, sides in verdicts.items():
        if (calibrator := calibrators.get(method)) and calibrator.learns_from_pairs:
            sides = sides.copy()
            sides[rows] = cross_fit(item_index.groups[rows], partial(held_out, calibrator))
        merits[method] = accuracy(sides[pairs.labelled], pairs.better, pairs.labelled_blocks)
    return merits


def _label_metrics(data: CriterionData, splits: dict[str, SplitPairs]) -> dict[Cell, Estimate]:
    """How much of the main model's probability is on the labels, and how much of that on the tie label."""
    shares: dict[str, dict[str, Floats]] = {"label_mass": {}, "tie_share": {}}
    for variant, labels in data.labels.items():
        shares["label_mass"][variant] = np.exp(data.logprobs(variant)).sum(axis=1)
        if len(labels) > 2:
            shares["tie_share"][variant] = softmax(data.logprobs(variant), axis=1)[:, 2]
    metrics: dict[Cell, Estimate] = {}
    for split, pairs in splits.items():
        figures: Figures = {}
        for metric, by_variant in shares.items():
            overall = {ALL: np.mean(list(by_variant.values()), axis=0)} if by_variant else {}
            for variant, share in (by_variant | overall).items():
                figures[variant, metric] = pairs.blocks.mean(share[pairs.rows], SHARE)
        metrics |= cells(figures, RAW, split)
    return metrics
