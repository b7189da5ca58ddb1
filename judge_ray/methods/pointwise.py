"""Every pointwise method, and all of them fitted together for one criterion."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from judge_ray.arrays import ASSISTANT, Floats
from judge_ray.config.method import MethodConfig
from judge_ray.methods.aligned import Aligned
from judge_ray.methods.batch_prior import Prior
from judge_ray.methods.contrastive import Contrast, Contrastive, GreedyContrastive
from judge_ray.methods.method import learn_all
from judge_ray.methods.score_method import ByVariant, Greedy, ScoreMethod, ScoreSample
from judge_ray.methods.scores import to_unit
from judge_ray.prompts.variants import ALL

METHODS: list[type[ScoreMethod]] = [Greedy, GreedyContrastive, ScoreMethod, Contrastive, Prior, Aligned]
DEFAULT = Aligned.name


@dataclass(frozen=True)
class ScoreCalibrator:
    scales: ByVariant
    """By variant, each label's value."""
    methods: dict[str, ScoreMethod]

    @classmethod
    def fit(cls, main: ByVariant, scales: ByVariant, contrast: Contrast | None = None) -> Self:
        """Needs no human scores. Give a contrast if there is an assistant."""
        settings = MethodConfig(lam=contrast.lam, temperature=contrast.temperature) if contrast else MethodConfig()
        return cls.learn(ScoreSample(main, scales, contrast is not None), settings)

    @classmethod
    def learn(cls, sample: ScoreSample, settings: MethodConfig) -> Self:
        return cls(sample.scales, learn_all(METHODS, settings, sample)[0])

    def transform(self, method: str, variant: str, main: Floats, assistant: Floats | None = None) -> Floats:
        """Scores in the variant's units, or on 0–1 for `aligned`."""
        if (fitted := self.methods.get(method)) is None or (assistant is None and ASSISTANT in fitted.roles):
            choices = list(self.methods)
            raise ValueError(f"Can't score by {method!r}. Choose from {choices}; a contrast needs the assistant.")
        logprobs = [main] if assistant is None else [main, assistant]
        return fitted.score(variant, self.scales[variant], *logprobs[: len(fitted.roles)])

    def to_json(self) -> dict[str, Any]:
        content = {"scales": {variant: scale.tolist() for variant, scale in self.scales.items()}, "contrasts": {}}
        for method in self.methods.values():
            method.save(content)
        return content

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        scales = {variant: np.array(scale, dtype=np.float64) for variant, scale in content["scales"].items()}
        return cls(scales, {method.name: loaded for method in METHODS if (loaded := method().load(content))})


def unit_scores(method: str, scores: ByVariant, scales: ByVariant) -> dict[str, Floats]:
    """A method's values in each variant, on 0–1. Those of a variant with no scale stay as they are."""
    if any(one.on_unit for one in METHODS if one.name == method):
        return dict(scores)
    return {name: to_unit(values, scales[name]) if name in scales else values for name, values in scores.items()}


def with_overall(method: str, scores: ByVariant, scales: ByVariant) -> dict[str, Floats]:
    """With the variant `all`: the mean over variants on 0–1, rounded so that equal means stay tied."""
    first, *others = unit_scores(method, scores, scales).values()
    return {**scores, ALL: np.asarray(np.round(sum(others, start=first) / len(scores), 12))}
