"""Whether a saved calibrator is valid for the judge and the prompt at hand."""

from collections.abc import Mapping, Sequence

from judge_ray.errors import InputError
from judge_ray.runs.calibrators import SavedCalibrator
from judge_ray.runs.provenance import Provenance


def refuse_mismatch(
    saved: SavedCalibrator, now: Provenance, labels: Mapping[str, Sequence[str]], allow_mismatch: bool
) -> None:
    """`labels` are by variant."""
    found = saved.provenance.differences(now, saved.criterion) + [
        f"the labels for {variant} (then {saved.labels.get(variant) or 'none'}, now {list(spelt)})"
        for variant, spelt in labels.items()
        if saved.labels.get(variant) != list(spelt)
    ]
    if found and not allow_mismatch:
        raise mismatch(saved.criterion, found)


def mismatch(criterion: str, differences: Sequence[str]) -> InputError:
    return InputError(
        f"The calibrator for {criterion} was fitted for another judge or prompt. What differs: "
        f"{'; '.join(differences[:4])}. Audit this judge afresh, or set allow_mismatch=true to use it anyway."
    )
