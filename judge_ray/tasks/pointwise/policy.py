"""Scoring new items at the lowest cost: one range for each criterion, and the assistant only if the method needs it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from judge_ray.arrays import Bools, Floats, Key, Readings
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.methods.pointwise import ScoreCalibrator, with_overall
from judge_ray.methods.unknown import floored
from judge_ray.prompts.variants import ALL
from judge_ray.runs.calibrators import SavedCalibrator, reading
from judge_ray.runs.provenance import Provenance


@dataclass(frozen=True)
class _Scorer:
    criterion: str
    calibrator: ScoreCalibrator
    method: str
    variant: str

    @classmethod
    def load(cls, saved: SavedCalibrator, config: MethodConfig) -> "_Scorer":
        with reading(saved.file_name):
            calibrator = ScoreCalibrator.from_json(saved.fitted)
            method = config.use or saved.recommended_method
            _check("use", method, list(calibrator.methods), saved.criterion)
            variant = config.range or saved.fitted["best_variant"][method]
            _check("range", variant, [*calibrator.scales, ALL], saved.criterion)
            scorer = cls(saved.criterion, calibrator, method, variant)
            # A trial, so that damage shows before a model is loaded.
            scorer.scores({key: np.zeros((1, len(saved.labels[key[1]]))) for key in scorer.keys}, 1)
        return scorer

    @property
    def variants(self) -> list[str]:
        return list(self.calibrator.scales) if self.variant == ALL else [self.variant]

    @property
    def keys(self) -> list[Key]:
        roles = self.calibrator.methods[self.method].roles
        return [(self.criterion, variant, role) for variant in self.variants for role in roles]

    def scores(self, readings: Readings, n: int) -> dict[str, Floats]:
        scores = {}
        for variant in self.variants:
            keys = [key for key in self.keys if key[1] == variant]
            if all(key in readings for key in keys):
                scores[variant] = self.calibrator.transform(self.method, variant, *(floored(readings[k]) for k in keys))
            else:
                scores[variant] = np.full(n, np.nan)
        return with_overall(self.method, scores, self.calibrator.scales) if self.variant == ALL else scores


class PointwisePolicy:
    def __init__(self, calibrators: Sequence[SavedCalibrator], config: MethodConfig) -> None:
        self.provenance: Provenance = calibrators[0].provenance
        self.labels = {variant: labels for saved in calibrators for variant, labels in saved.labels.items()}
        self._scorers = [_Scorer.load(saved, config) for saved in calibrators]

    def prepare(self, items: pa.Table) -> pa.Table:
        return items

    def wanted(self, readings: Readings, n: int, a_first: Bools | None = None) -> dict[Key, Bools]:
        return {key: np.ones(n, dtype=bool) for scorer in self._scorers for key in scorer.keys}

    def decide(self, readings: Readings) -> pa.Table:
        """`<criterion>_score`: in the range's units, or on 0–1 for `aligned` and for the mean over ranges."""
        judgments = self.judgments(readings)
        scores = {f"{one.criterion}_score": judgments[one.criterion, one.variant, one.method] for one in self._scorers}
        return pa.table({name: pa.array(values, from_pandas=True) for name, values in scores.items()})

    def judgments(self, readings: Readings) -> dict[tuple[str, str, str], Floats]:
        n = max(map(len, readings.values()), default=0)
        return {
            (scorer.criterion, variant, scorer.method): values
            for scorer in self._scorers
            for variant, values in scorer.scores(readings, n).items()
        }


def _check(setting: str, value: str, choices: list[str], criterion: str) -> None:
    if value not in choices:
        raise InputError(f"The audit of {criterion} doesn't allow method.{setting}={value}. Choose from {choices}.")
