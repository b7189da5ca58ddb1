"""Batch calibration: takes each label's average log-probability for the judge's lean, and subtracts it."""

from collections.abc import Mapping
from typing import Any, Self

from judge_ray.arrays import Floats
from judge_ray.methods.score_method import ScoreMethod, ScoreSample
from judge_ray.methods.scores import expected
from judge_ray.methods.user_arrays import ByRange, as_logprobs, check_fitted, scale_of, whole_items


class Prior(ScoreMethod):
    """`fit` and `transform` take, by range, label log-probabilities [items, labels]."""

    name = "prior"

    def __init__(self) -> None:
        self.priors: dict[str, list[float]] = {}

    def fit(self, logprobs: ByRange) -> Self:
        main = whole_items(as_logprobs(logprobs))
        return self.learn(ScoreSample(main, {name: scale_of(name) for name in main}))

    def transform(self, logprobs: ByRange) -> dict[str, Floats]:
        check_fitted(logprobs, self.priors)
        return {name: self.score(name, scale_of(name), rows) for name, rows in as_logprobs(logprobs).items()}

    def learn(self, sample: ScoreSample) -> Self:
        self.priors = {variant: sample.main[variant].mean(axis=0).tolist() for variant in sample.scales}
        return self

    def score(self, variant: str, scale: Floats, *logprobs: Floats) -> Floats:
        return expected(logprobs[0] - self.priors[variant], scale)

    def save(self, content: dict[str, Any]) -> None:
        content["priors"] = {variant: {"logprobs": prior} for variant, prior in self.priors.items()}

    def load(self, content: Mapping[str, Any]) -> Self:
        self.priors = {variant: prior["logprobs"] for variant, prior in content["priors"].items()}
        return self
