"""Every pairwise method."""

from judge_ray.methods.contrastive import PairContrast
from judge_ray.methods.label_prior import ContentFree, DomainContext, PriDe
from judge_ray.methods.noa import NOA
from judge_ray.methods.odds import PairCalibrator
from judge_ray.methods.per_format import PerFormat

METHODS: list[type[PairCalibrator]] = [PairCalibrator, PairContrast, PriDe, NOA, PerFormat, ContentFree, DomainContext]
RAW, DEFAULT = PairCalibrator.name, PerFormat.name
DISCARD = "discard_inconsistent"
"""Calls a tie wherever the arrangements disagree. It fits nothing, and `apply` can't use it."""
