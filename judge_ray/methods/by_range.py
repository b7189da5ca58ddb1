"""The pointwise calibrators for direct use. Each takes a mapping from a range, such as `1-5`, to an array of the
same items, and `transform` gives such a mapping of scores.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from judge_ray.arrays import Bools, Floats
from judge_ray.errors import InputError
from judge_ray.methods.aligned import Alignment
from judge_ray.methods.batch_prior import BatchPrior
from judge_ray.methods.contrastive import Contrast, Search
from judge_ray.methods.pointwise import ScoreCalibrator
from judge_ray.methods.scores import expected, to_unit
from judge_ray.methods.unknown import floored
from judge_ray.prompts.variants import Range

ByRange = Mapping[str, ArrayLike]


class Aligned:
    """Takes scores [items] in each range's units, or label log-probabilities [items, labels]. Gives scores on 0–1."""

    def __init__(self) -> None:
        self.alignment = Alignment({}, {})

    def fit(self, scores: ByRange) -> Self:
        self.alignment = Alignment.fit(_whole({name: _unit(name, values) for name, values in _arrays(scores).items()}))
        return self

    def transform(self, scores: ByRange) -> dict[str, Floats]:
        _check_fitted(scores, self.alignment.knots)
        return {name: self.alignment.transform(name, _unit(name, values)) for name, values in _arrays(scores).items()}


class Prior:
    """Takes label log-probabilities [items, labels]. Gives the mean score once each label's average is subtracted."""

    def __init__(self) -> None:
        self.priors: dict[str, BatchPrior] = {}

    def fit(self, logprobs: ByRange) -> Self:
        self.priors = {name: BatchPrior.fit(values) for name, values in _whole(_logprobs(logprobs)).items()}
        return self

    def transform(self, logprobs: ByRange) -> dict[str, Floats]:
        _check_fitted(logprobs, self.priors)
        rows = _logprobs(logprobs)
        return {name: expected(self.priors[name].transform(values), _scale(name)) for name, values in rows.items()}


class Contrastive:
    """Takes both models' label log-probabilities [items, labels]. Gives the mean score under their contrast.

    With human scores, NaN where there is none, `fit` tunes whichever of `lam` and `temperature` is not given.
    """

    def __init__(self, lam: float | None = None, temperature: float | None = None) -> None:
        if not 0 <= (lam or 0) < np.inf or not (temperature is None or 0 < temperature < np.inf):
            raise InputError(f"lam must be 0 or more, and temperature above 0; got {lam} and {temperature}.")
        self.search = Search(lam, temperature)
        self.contrasts: dict[str, Contrast] = {}

    def fit(self, main: ByRange, assistant: ByRange, human: ArrayLike | None = None) -> Self:
        mains, assistants = _pair(main, assistant)
        self.contrasts = dict.fromkeys(mains, Contrast.given(self.search.lam, self.search.temperature))
        if human is not None:
            labels = np.asarray(human, np.float64)
            usable = _usable(labels, *mains.values(), *assistants.values())
            mains, assistants = ({name: rows[usable] for name, rows in one.items()} for one in (mains, assistants))
            calibrator = ScoreCalibrator.fit(mains, {name: _scale(name) for name in mains})
            tuned = calibrator.tuned(mains, assistants, labels[usable], self.search)
            self.contrasts = tuned.contrasts["contrastive_expected"]
        return self

    def transform(self, main: ByRange, assistant: ByRange) -> dict[str, Floats]:
        _check_fitted(main, self.contrasts)
        mains, assistants = _pair(main, assistant)
        return {
            name: expected(self.contrasts[name].transform(rows, assistants[name]), _scale(name))
            for name, rows in mains.items()
        }


def _scale(name: str) -> Floats:
    return np.array(Range.parse(name).labels, np.float64)


def _arrays(given: ByRange) -> dict[str, Floats]:
    if not hasattr(given, "items") or not len(given):
        raise InputError('Give a mapping from each range to its array, such as {"0-4": first, "1-5": second}.')
    return {name: np.asarray(values, np.float64) for name, values in given.items()}


def _logprobs(given: ByRange) -> dict[str, Floats]:
    arrays = _arrays(given)
    for name, values in arrays.items():
        if values.shape[1:] != _scale(name).shape or (values > 1e-3).any():
            raise InputError(
                f"Got an array of shape {values.shape} for {name}. "
                f"Give log-probabilities, 0 or less, as [items, {len(_scale(name))}], from the lowest score."
            )
    return {name: floored(values) for name, values in arrays.items()}


def _pair(main: ByRange, assistant: ByRange) -> tuple[dict[str, Floats], dict[str, Floats]]:
    pair = _logprobs(main), _logprobs(assistant)
    shapes = [{name: rows.shape for name, rows in one.items()} for one in pair]
    if shapes[0] != shapes[1]:
        raise InputError(f"The main model has {shapes[0]}, and the assistant {shapes[1]}. They must be alike.")
    return pair


def _unit(name: str, values: Floats) -> Floats:
    scale = _scale(name)
    units = to_unit(values if values.ndim == 1 else expected(_logprobs({name: values})[name], scale), scale)
    if (np.abs(units - 0.5) > 0.5 + 1e-9).any():
        raise InputError(f"The scores for {name} run from {np.nanmin(values):g} to {np.nanmax(values):g}.")
    return units


def _usable(*arrays: Floats) -> Bools:
    if len({len(values) for values in arrays}) != 1:
        raise InputError(f"Give the same items in each array. Their lengths are {[len(values) for values in arrays]}.")
    usable = np.asarray(~np.isnan(np.column_stack(arrays)).any(axis=1))
    if not usable.any():
        raise InputError("No item has a value in every array, so there is nothing to fit on.")
    return usable


def _whole(arrays: dict[str, Floats]) -> dict[str, Floats]:
    """Without the items that lack a value in some range."""
    usable = _usable(*arrays.values())
    return {name: values[usable] for name, values in arrays.items()}


def _check_fitted(given: ByRange, fitted: Mapping[str, object]) -> None:
    if missing := [name for name in _arrays(given) if name not in fitted]:
        raise InputError(f"The calibrator is not fitted for {missing[0]}. Call `fit` with that range first.")
