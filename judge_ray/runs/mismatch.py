"""Whether a saved calibrator is valid for the judge and the prompt at hand."""

from collections.abc import Mapping, Sequence

from judge_ray.arrays import MAIN
from judge_ray.errors import InputError
from judge_ray.runs.calibrators import SavedCalibrator
from judge_ray.runs.provenance import Provenance


def refuse_mismatch(
    saved: SavedCalibrator, now: Provenance, labels: Mapping[str, Sequence[str]], allow_mismatch: bool
) -> None:
    """`labels` are by variant. An assistant is compared only where both sides have one."""
    then, criterion = saved.provenance, saved.criterion
    roles = sorted({MAIN} | (then.judge.keys() & now.judge.keys()))
    compared: list[tuple[str, object, object]] = [
        *((f"the {role} model", then.judge.get(role), now.judge.get(role)) for role in roles),
        ("the prompt's digest", then.prompts.get(criterion), now.prompts.get(criterion)),
        *((f"the labels for {variant}", saved.labels.get(variant), list(spelt)) for variant, spelt in labels.items()),
    ]
    differences = [f"{what} (then {old or 'none'}, now {new or 'none'})" for what, old, new in compared if old != new]
    if differences and not allow_mismatch:
        raise InputError(
            f"The calibrator for {criterion} was fitted for another judge or prompt. What differs: "
            f"{'; '.join(differences[:3])}. Audit this judge afresh, or set allow_mismatch=true to use it anyway."
        )
