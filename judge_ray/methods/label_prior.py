"""Methods that divide by one prior over the two labels, which subtracts a constant from the log-odds."""

from typing import Self

import numpy as np
from scipy.special import log_expit, logsumexp

from judge_ray.arrays import Floats
from judge_ray.methods.method import Unavailable
from judge_ray.methods.odds import Curve, PairCalibrator, PairSample, checked, complete, judged
from judge_ray.prompts.variants import ORDERS


def prior_odds(odds: Floats) -> float:
    """The log-odds of the mean probability."""
    return float(logsumexp(log_expit(odds)) - logsumexp(log_expit(-odds)))


class PriDe(PairCalibrator):
    """The prior is the mean, over pairs, of what is left when both orders' log-probabilities are averaged."""

    name, learns_from_pairs = "pride", True

    def learn(self, sample: PairSample) -> Self:
        self.contrast = sample.contrast
        return self.fit(sample.odds)

    def fit(self, odds: Floats) -> Self:
        orders = complete(checked(odds)[:, ORDERS["A"]])
        if not len(orders):
            raise Unavailable("it needs pairs judged as both 'A=a,B=b' and 'A=b,B=a'")
        self.curves = dict.fromkeys(ORDERS, Curve.offset(prior_odds(orders.mean(axis=1))))
        return self


class ContentFree(PairCalibrator):
    """The prior is the judge's mean answer to probes with no content: `contextual` and `domain_context`.

    Each format has its own, since it is a prompt of its own. One that no probe was put in takes the other's.
    """

    name = "contextual"

    def learn(self, sample: PairSample) -> Self | None:
        self.contrast = sample.contrast
        return self.fit(sample.probes[self.name]()) if self.name in sample.probes else None

    def fit(self, probes: Floats) -> Self:
        probes = checked(probes)
        if not judged(probes):
            raise Unavailable("it needs the judge's answers to content-free input")
        for format_, columns in ORDERS.items():
            answers = probes[:, columns] if judged(probes[:, columns]) else probes
            self.curves[format_] = Curve.offset(prior_odds(answers[~np.isnan(answers)]))
        return self


class DomainContext(ContentFree):
    """Its probes are random words of the data, and not placeholders."""

    name = "domain_context"
