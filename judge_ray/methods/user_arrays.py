"""Checks on what a user hands to a pointwise calibrator: by range, such as `1-5`, an array of the same items."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from judge_ray.arrays import Bools, Floats
from judge_ray.errors import InputError
from judge_ray.methods.scores import expected, to_unit
from judge_ray.methods.unknown import floored
from judge_ray.prompts.variants import Range

ByRange = Mapping[str, ArrayLike]


def scale_of(name: str) -> Floats:
    return np.array(Range.parse(name).labels, np.float64)


def as_arrays(given: ByRange) -> dict[str, Floats]:
    if not hasattr(given, "items") or not len(given):
        raise InputError('Give a mapping from each range to its array, such as {"0-4": first, "1-5": second}.')
    return {name: np.asarray(values, np.float64) for name, values in given.items()}


def as_logprobs(given: ByRange) -> dict[str, Floats]:
    arrays = as_arrays(given)
    for name, values in arrays.items():
        if values.shape[1:] != scale_of(name).shape or (values > 1e-3).any():
            raise InputError(
                f"Got an array of shape {values.shape} for {name}. "
                f"Give log-probabilities, 0 or less, as [items, {len(scale_of(name))}], from the lowest score."
            )
    return {name: floored(values) for name, values in arrays.items()}


def as_pair(main: ByRange, assistant: ByRange) -> tuple[dict[str, Floats], dict[str, Floats]]:
    pair = as_logprobs(main), as_logprobs(assistant)
    shapes = [{name: rows.shape for name, rows in one.items()} for one in pair]
    if shapes[0] != shapes[1]:
        raise InputError(f"The main model has {shapes[0]}, and the assistant {shapes[1]}. They must be alike.")
    return pair


def as_unit(name: str, values: Floats) -> Floats:
    scale = scale_of(name)
    units = to_unit(values if values.ndim == 1 else expected(as_logprobs({name: values})[name], scale), scale)
    if (np.abs(units - 0.5) > 0.5 + 1e-9).any():
        raise InputError(f"The scores for {name} run from {np.nanmin(values):g} to {np.nanmax(values):g}.")
    return units


def usable_rows(*arrays: Floats) -> Bools:
    if len({len(values) for values in arrays}) != 1:
        raise InputError(f"Give the same items in each array. Their lengths are {[len(values) for values in arrays]}.")
    usable = np.asarray(~np.isnan(np.column_stack(arrays)).any(axis=1))
    if not usable.any():
        raise InputError("No item has a value in every array, so there is nothing to fit on.")
    return usable


def whole_items(arrays: dict[str, Floats]) -> dict[str, Floats]:
    """Without the items that lack a value in some range."""
    usable = usable_rows(*arrays.values())
    return {name: values[usable] for name, values in arrays.items()}


def check_fitted(given: ByRange, fitted: Mapping[str, object]) -> None:
    if missing := [name for name in as_arrays(given) if name not in fitted]:
        raise InputError(f"The calibrator is not fitted for {missing[0]}. Call `fit` with that range first.")
