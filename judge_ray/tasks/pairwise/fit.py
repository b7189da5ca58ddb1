"""Fits the pairwise calibrators on the tuning pairs, or takes them from an earlier audit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from judge_ray.arrays import Ints
from judge_ray.config import Config
from judge_ray.config.pairwise import PairwiseSettings
from judge_ray.config.task import PAIRWISE
from judge_ray.errors import InputError
from judge_ray.methods.contrastive import Contrast
from judge_ray.methods.label_prior import ContentFree, PriDe
from judge_ray.methods.noa import NOA
from judge_ray.methods.odds import PairCalibrator, Unavailable
from judge_ray.methods.pair_odds import Answers
from judge_ray.methods.per_format import PerFormat
from judge_ray.reduce.criterion_data import PROBES, CriterionData
from judge_ray.runs.calibrators import load_calibrators, reading
from judge_ray.runs.folder import Folder
from judge_ray.runs.mismatch import refuse_mismatch
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks.pairwise.policy import Recipe

RAW = "raw"
PER_FORMAT = "per_format"


@dataclass(frozen=True)
class Fitted:
    calibrator: PairCalibrator
    contrast: float = 0.0
    """The assistant's weight in the answers that the calibrator reads."""
    refit: Callable[[Ints], PairCalibrator] | None = None
    """The same fit on other rows, for a calibrator that learns from this audit's pairs."""


@dataclass
class Methods:
    fitted: dict[str, Fitted] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    """By method, why."""

    @property
    def default(self) -> str:
        return PER_FORMAT if PER_FORMAT in self.fitted else RAW

    def attempt(self, name: str, fit: Callable[[], Fitted]) -> None:
        try:
            self.fitted[name] = fit()
        except Unavailable as reason:
            self.unavailable[name] = str(reason)


def check_pairwise(settings: PairwiseSettings) -> None:
    """Cheap, so that an audit can call it before it loads a model."""
    PerFormat(settings.form)
    _noa(settings)
    if not 0 <= settings.tolerance < 1:
        raise InputError(f"method.pairwise.tolerance is {settings.tolerance}. It must be a share, such as 0.025.")


def fit_methods(data: CriterionData, config: Config, answers: Callable[[float], Answers]) -> Methods:
    """`answers` gives the criterion's answers under a weight of the assistant."""
    settings = config.method.pairwise
    weight = Contrast.given(config.method.lam, config.method.temperature).weight
    if settings.contrast and not data.has_assistant:
        raise InputError("method.pairwise.contrast needs an assistant. Set judge.assistant, or turn the contrast off.")
    methods = Methods({RAW: Fitted(PairCalibrator())})
    if data.has_assistant:
        methods.fitted["contrastive"] = Fitted(PairCalibrator(), weight)
    contrast = weight if settings.contrast else 0.0
    odds, tuning = answers(contrast).odds, data.item_index.fitting_rows(config.method.fit_items)
    learners: dict[str, Callable[[Ints], PairCalibrator]] = {
        "pride": lambda rows: PriDe().fit(odds[rows]),
        "noa": lambda rows: _noa(settings).fit(odds[rows], data.item_index.groups[rows]),
        PER_FORMAT: lambda rows: PerFormat(settings.form).fit(odds[rows]),
    }
    for name, learn in learners.items():
        methods.attempt(name, partial(_learn, learn, tuning, contrast))
    for name in PROBES:
        if name in data.probes:
            methods.attempt(name, partial(_from_probes, data, name, contrast))
    return methods


def reuse_methods(data: CriterionData, location: str, provenance: Provenance, allow_mismatch: bool) -> Methods:
    earlier = {(saved.kind, saved.criterion): saved for saved in load_calibrators(Folder.at(location) / "calibrators")}
    if (saved := earlier.get((PAIRWISE, data.criterion))) is None:
        raise InputError(
            f"{location} has calibrators for {[' '.join(key) for key in earlier]}, and none for {PAIRWISE} "
            f"{data.criterion}. Set method.pairwise.reuse to an audit of this criterion."
        )
    refuse_mismatch(saved, provenance, data.labels, allow_mismatch)
    with reading(saved.file_name):
        recipes = {name: Recipe.from_json(recipe) for name, recipe in saved.fitted["methods"].items()}
    methods = Methods()
    for name, recipe in recipes.items():
        if recipe.contrast and not data.has_assistant:
            methods.unavailable[name] = "it was fitted on the contrast with an assistant, and this run has none"
        else:
            methods.fitted[name] = Fitted(recipe.calibrator, recipe.contrast)
    return methods


def _noa(settings: PairwiseSettings) -> NOA:
    return NOA(settings.noa_lam, settings.noa_steps, settings.noa_terms)


def _learn(learn: Callable[[Ints], PairCalibrator], rows: Ints, contrast: float) -> Fitted:
    return Fitted(learn(rows), contrast, learn)


def _from_probes(data: CriterionData, prompt: str, contrast: float) -> Fitted:
    probes = data.probes[prompt]
    longest = max(map(len, probes.values()), default=0)
    if contrast and len(set(map(len, probes.values()))) > 1:
        raise Unavailable("some of its probes failed, so the main model's and the assistant's answers can't be paired")
    padded = {
        key: np.pad(rows, ((0, longest - len(rows)), (0, 0)), constant_values=np.nan) for key, rows in probes.items()
    }
    return Fitted(ContentFree().fit(Answers.read(padded, data.criterion, longest, contrast).odds), contrast)
