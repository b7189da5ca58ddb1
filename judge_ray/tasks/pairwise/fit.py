"""Fits the pairwise calibrators on the tuning pairs, or takes them from an earlier audit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from judge_ray.arrays import Floats, Ints
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import PAIRWISE
from judge_ray.errors import InputError
from judge_ray.methods.contrastive import Contrast
from judge_ray.methods.method import Unavailable, learn_all
from judge_ray.methods.odds import PairCalibrator, PairSample
from judge_ray.methods.pair_odds import Answers
from judge_ray.methods.pairwise import METHODS
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.runs.calibrators import load_calibrators, reading
from judge_ray.runs.folder import Folder
from judge_ray.runs.mismatch import refuse_mismatch
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks.pairwise.policy import RoutedCalibrator

Calibrators = tuple[dict[str, PairCalibrator], dict[str, str]]
"""By name, those that can be used, and why others are unavailable."""


def pair_sample(data: CriterionData, rows: Ints, answers: Answers, contrast: float) -> PairSample:
    """`answers` are under the assistant's weight `contrast`."""
    probes = {prompt: partial(_probe_odds, data, prompt, contrast) for prompt in data.probes}
    return PairSample(answers.odds[rows], data.item_index.groups[rows], contrast, data.has_assistant, probes)


def fit_methods(data: CriterionData, settings: MethodConfig, answers: Callable[[float], Answers]) -> Calibrators:
    """`answers` gives the criterion's answers under a weight of the assistant."""
    if settings.pairwise.contrast and not data.has_assistant:
        raise InputError("method.pairwise.contrast needs an assistant. Set judge.assistant, or turn the contrast off.")
    contrast = Contrast.given(settings.lam, settings.temperature).weight if settings.pairwise.contrast else 0.0
    rows = data.item_index.fitting_rows(settings.fit_items)
    return learn_all(METHODS, settings, pair_sample(data, rows, answers(contrast), contrast))


def reuse_methods(data: CriterionData, location: str, provenance: Provenance, allow_mismatch: bool) -> Calibrators:
    earlier = {(saved.kind, saved.criterion): saved for saved in load_calibrators(Folder.at(location) / "calibrators")}
    if (saved := earlier.get((PAIRWISE, data.criterion))) is None:
        raise InputError(
            f"{location} has calibrators for {[' '.join(key) for key in earlier]}, and none for {PAIRWISE} "
            f"{data.criterion}. Set method.pairwise.reuse to an audit of this criterion."
        )
    refuse_mismatch(saved, provenance, data.labels, allow_mismatch)
    with reading(saved.file_name):
        found = {name: RoutedCalibrator.from_json(one).calibrator for name, one in saved.fitted["methods"].items()}
    usable = {name: one for name, one in found.items() if data.has_assistant or not one.contrast}
    reason = "it was fitted on the contrast with an assistant, and this run has none"
    return usable, {name: reason for name in found if name not in usable}


def _probe_odds(data: CriterionData, prompt: str, contrast: float) -> Floats:
    probes = data.probes[prompt]
    longest = max(map(len, probes.values()), default=0)
    if contrast and len(set(map(len, probes.values()))) > 1:
        raise Unavailable("some of its probes failed, so the main model's and the assistant's answers can't be paired")
    padded = {
        key: np.pad(rows, ((0, longest - len(rows)), (0, 0)), constant_values=np.nan) for key, rows in probes.items()
    }
    return Answers.read(padded, data.criterion, longest, contrast).odds
