"""Audit and debias LLM judges at scale. Names load on first use, so importing this loads neither Ray nor torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from judge_ray.errors import InputError, RunError

if TYPE_CHECKING:
    from judge_ray.api import AuditedJudge, apply, audit, command
    from judge_ray.methods.aligned import Aligned
    from judge_ray.methods.batch_prior import Prior
    from judge_ray.methods.contrastive import Contrastive
    from judge_ray.methods.label_prior import ContentFree, PriDe
    from judge_ray.methods.noa import NOA
    from judge_ray.methods.per_format import PerFormat
    from judge_ray.runs.run import Run

__all__ = [
    "NOA",
    "Aligned",
    "AuditedJudge",
    "ContentFree",
    "Contrastive",
    "InputError",
    "PerFormat",
    "PriDe",
    "Prior",
    "Run",
    "RunError",
    "apply",
    "audit",
    "command",
]

_MODULES = {
    **dict.fromkeys(("AuditedJudge", "apply", "audit", "command"), "api"),
    "Aligned": "methods.aligned",
    "Contrastive": "methods.contrastive",
    "Prior": "methods.batch_prior",
    **dict.fromkeys(("ContentFree", "PriDe"), "methods.label_prior"),
    "NOA": "methods.noa",
    "PerFormat": "methods.per_format",
    "Run": "runs.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'judge_ray' has no attribute {name!r}")
    return getattr(import_module(f"judge_ray.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
