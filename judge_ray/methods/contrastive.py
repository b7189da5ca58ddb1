"""Contrastive decoding (Fujinuma, arXiv 2510.18196): log p_main − λ · log softmax(assistant's logits / t)."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from judge_ray.arrays import ASSISTANT, MAIN, Bools, Floats
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.methods.odds import PairCalibrator, PairSample
from judge_ray.methods.score_method import Labelled, ScoreMethod, ScoreSample
from judge_ray.methods.scores import expected, greedy, to_unit
from judge_ray.methods.user_arrays import ByRange, as_pair, check_fitted, scale_of, usable_rows
from judge_ray.metrics.intervals import ratio

LAMBDAS = (0.01, 0.1, 0.5, 1.0)
TEMPERATURES = (0.5, 1.0, 2.0, 3.0, 4.0, 5.0)
DEFAULT_LAMBDA = 0.5
DEFAULT_TEMPERATURE = 1.0


@dataclass(frozen=True)
class Contrast:
    lam: float = DEFAULT_LAMBDA
    temperature: float = DEFAULT_TEMPERATURE

    @classmethod
    def given(cls, lam: float | None, temperature: float | None) -> "Contrast":
        """With the default for whichever is None."""
        return cls(DEFAULT_LAMBDA if lam is None else lam, DEFAULT_TEMPERATURE if temperature is None else temperature)

    @property
    def weight(self) -> float:
        """λ/t. The rest of the formula is the same for every label, and cancels."""
        return self.lam / self.temperature

    def transform(self, main: Floats, assistant: Floats) -> Floats:
        """Logits over the labels."""
        return main - self.weight * assistant


@dataclass(frozen=True)
class Search:
    """Tunes a contrast for each range on the paper's grid. A setting that is given stays fixed.

    The paper takes each range's highest Spearman. But Spearman can't see a shift of all scores, so it is nearly flat
    over weights that leave very different range bias, and noise picks among them. Here, of the weights within
    `tolerance` standard errors of a range's best, those are taken that leave the least drift between the ranges.
    """

    lam: float | None = None
    temperature: float | None = None
    tolerance: float = 2.0

    @property
    def grid(self) -> list[Contrast]:
        """One point for each distinct weight, from the weakest."""
        points = [
            Contrast(lam, temperature)
            for lam in (LAMBDAS if self.lam is None else (self.lam,))
            for temperature in (TEMPERATURES if self.temperature is None else (self.temperature,))
        ]
        by_weight = {round(point.weight, 12): point for point in points}
        return [by_weight[weight] for weight in sorted(by_weight)]

    def pick(self, scores: Mapping[str, Floats], human: Floats) -> dict[str, Contrast]:
        """From each range's scores on 0–1, as [grid points, items]. With no Spearman defined, the default."""
        grid, default = self.grid, Contrast.given(self.lam, self.temperature)
        weights = np.array([point.weight for point in grid])
        distances = np.abs(weights[:, None] - weights)
        choices, means, merits = [], [], []
        for values in scores.values():
            spearman, allowed = self._near_best(values, human)
            # One candidate for each weight that the ranges might share: every range comes as near to it as it may.
            nearest = np.where(allowed, distances, np.inf).argmin(axis=1)
            choices.append(nearest if allowed.any() else None)
            means.append(values.mean(axis=1)[nearest])
            merits.append(np.nan_to_num(spearman[nearest]))
        best = np.lexsort((-np.sum(merits, axis=0), np.ptp(means, axis=0)))[0]
        return {name: default if one is None else grid[one[best]] for name, one in zip(scores, choices, strict=True)}

    def _near_best(self, scores: Floats, human: Floats) -> tuple[Floats, Bools]:
        # With ranks standardised, Spearman is the mean of these terms, so two points can be compared item by item.
        terms = 1 - (_standard_ranks(scores) - _standard_ranks(human)) ** 2 / 2
        spearman = terms.mean(axis=1)
        shortfall = terms[np.nan_to_num(spearman, nan=-np.inf).argmax()] - terms
        return spearman, shortfall.mean(axis=1) <= self.tolerance * shortfall.std(axis=1) / np.sqrt(len(human))


class Contrastive(ScoreMethod):
    """The mean score under the contrast. `fit` and `transform` take both models' label log-probabilities, by range.

    With human scores, NaN where there is none, `fit` tunes whichever of `lam` and `temperature` is not given.
    """

    name, roles = "contrastive_expected", (MAIN, ASSISTANT)
    read = staticmethod(expected)

    def __init__(self, lam: float | None = None, temperature: float | None = None, tolerance: float = 2.0) -> None:
        if not 0 <= (lam or 0) < np.inf or not (temperature is None or 0 < temperature < np.inf):
            raise InputError(f"lam must be 0 or more, and temperature above 0; got {lam} and {temperature}.")
        self.search = Search(lam, temperature, tolerance)
        self.contrasts: dict[str, Contrast] = {}

    @classmethod
    def configured(cls, settings: MethodConfig) -> Self:
        return cls(settings.lam, settings.temperature, settings.contrast_tolerance)

    def fit(self, main: ByRange, assistant: ByRange, human: ArrayLike | None = None) -> Self:
        (mains, assistants), labelled = as_pair(main, assistant), None
        if human is not None:
            scores = np.asarray(human, np.float64)
            usable = usable_rows(scores, *mains.values(), *assistants.values())
            mains, assistants = ({name: rows[usable] for name, rows in one.items()} for one in (mains, assistants))
            labelled = Labelled(mains, assistants, scores[usable])
        self.learn(ScoreSample(mains, {name: scale_of(name) for name in mains}, True, labelled))
        return self

    def transform(self, main: ByRange, assistant: ByRange) -> dict[str, Floats]:
        check_fitted(main, self.contrasts)
        mains, assistants = as_pair(main, assistant)
        return {name: self.score(name, scale_of(name), rows, assistants[name]) for name, rows in mains.items()}

    def learn(self, sample: ScoreSample) -> Self | None:
        if not sample.has_assistant:
            return None
        self.contrasts = dict.fromkeys(sample.scales, Contrast.given(self.search.lam, self.search.temperature))
        if sample.labelled and len(grid := self.search.grid) > 1:
            (main, assistant, human), trials = sample.labelled, {}
            for variant, scale in sample.scales.items():
                scores = [self.read(point.transform(main[variant], assistant[variant]), scale) for point in grid]
                trials[variant] = to_unit(np.stack(scores), scale)
            self.contrasts = self.search.pick(trials, human)
        return self

    def score(self, variant: str, scale: Floats, *logprobs: Floats) -> Floats:
        return self.read(self.contrasts[variant].transform(*logprobs), scale)

    def save(self, content: dict[str, Any]) -> None:
        content["contrasts"][self.name] = {variant: asdict(one) for variant, one in self.contrasts.items()}

    def load(self, content: Mapping[str, Any]) -> Self | None:
        self.contrasts = {variant: Contrast(**one) for variant, one in content["contrasts"].get(self.name, {}).items()}
        return self if self.contrasts else None


class GreedyContrastive(Contrastive):
    """The most probable score under the contrast, as in the paper."""

    name = "contrastive"
    read = staticmethod(greedy)


class PairContrast(PairCalibrator):
    """For pairs, the contrast subtracts the assistant's log-odds."""

    name = "contrastive"

    @classmethod
    def configured(cls, settings: MethodConfig) -> Self:
        calibrator = cls()
        calibrator.contrast = Contrast.given(settings.lam, settings.temperature).weight
        return calibrator

    def learn(self, sample: PairSample) -> Self | None:
        return self if sample.has_assistant else None


def _standard_ranks(values: Floats) -> Floats:
    ranks = stats.rankdata(values, axis=-1) - (values.shape[-1] + 1) / 2
    return ratio(ranks, ranks.std(axis=-1, keepdims=True))
