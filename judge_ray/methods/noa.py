"""NOA, the non-parametric order-preserving algorithm of Li et al., CalibraEval (arXiv 2410.15393).

With s0 to s3 the P("A") of the four arrangements, it learns one monotone g by descending on

    [g(s0) + g(s2) − 1]² + [g(s0) − g(s1)]² − λ [g(s0) − g(s2)]²

Where s3 was run, each pair also counts with its answers' names exchanged, which adds [g(s2) − g(s3)]². The fit then
doesn't depend on which answer the file calls `a`.

The loss can be minimised into a useless map, so λ and the number of steps are chosen on held-out pairs.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, softmax

from judge_ray.arrays import Floats, Ints
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.methods.method import Unavailable
from judge_ray.methods.odds import Curve, PairCalibrator, PairSample, checked, judged
from judge_ray.methods.selection import folds
from judge_ray.prompts.variants import ORDERS, TOWARD_A

TERMS = ("token", "position", "spread")
"""The three terms of the loss, in the order above."""
LAMBDAS = (0.05, 0.25, 0.5, 1.0)
STOPS = (1, 2, 4, 8, 16, 32, 64)
RATE = 4.0
KNOTS = 128
FOLDS = 3
MAX_SELECTION_PAIRS = 3_000
MIN_SELECTION_PAIRS = 12


class Loss:
    """The mean loss over pairs as a function of d, where g(z_k) = Σ_{i≤k} exp(d_i) / Σ_i exp(d_i)."""

    def __init__(self, odds: Floats, terms: Sequence[str] = TERMS) -> None:
        columns = judged(odds)
        self.z, rank, self.counts = np.unique(odds[:, columns].T, return_inverse=True, return_counts=True)
        # Index 0 is the end point z_0 = 0.
        self.ranks = dict(zip(columns, rank.reshape(len(columns), -1) + 1, strict=True))
        self.relabelled = [(i, i + 1) for i in (0, 2) if i + 1 in columns and "position" in terms]
        self.token, self.spread = float("token" in terms), float("spread" in terms)

    def start(self) -> Floats:
        return np.concatenate([[0.0], expit(self.z), [1.0]])

    def __call__(self, d: Floats, lam: float) -> tuple[float, Floats]:
        """The loss and its gradient, in O(K)."""
        share = softmax(d)
        g = np.cumsum(share)
        at = {column: g[rank] for column, rank in self.ranks.items()}
        total, gap = at[0] + at[2] - 1, at[0] - at[2]
        loss = self.token * total @ total - lam * self.spread * gap @ gap
        pull = {0: self.token * total - lam * self.spread * gap, 2: self.token * total + lam * self.spread * gap}
        for first, second in self.relabelled:
            shift = at[first] - at[second]
            loss += shift @ shift / len(self.relabelled)
            pull[second] = -shift / len(self.relabelled)
            pull[first] -= pull[second]
        by_g = sum((np.bincount(self.ranks[i], force, len(d)) for i, force in pull.items()), np.zeros(len(d)))
        # ∂g_k/∂d_i = share_i ([i ≤ k] − g_k), so the sum over k is a suffix sum.
        gradient = 2 * share * (np.cumsum(by_g[::-1])[::-1] - by_g @ g)
        return float(loss) / len(gap), np.asarray(gradient / len(gap), dtype=np.float64)

    def descend(self, lam: float) -> Iterator[Floats]:
        """d after each step. A step that would raise the loss is dropped, and halves the rate."""
        d, rate = self.start(), RATE
        loss, gradient = self(d, lam)
        while True:
            # Each of the K entries of the gradient is of order 1/K. Scaled, a step means the same on any sample.
            moved = d - rate * len(d) * gradient / max(1.0, RATE * len(d) * np.abs(gradient).max())
            moved -= moved.mean()
            if (after := self(moved, lam))[0] <= loss:
                d, (loss, gradient) = moved, after
            else:
                rate /= 2
            yield d

    def curve(self, d: Floats) -> Curve:
        """The continuous g*: weighted isotonic regression of g on z, at a bounded number of knots."""
        g = np.cumsum(softmax(d))[1:-1]
        knot = np.arange(len(g)) * min(KNOTS, len(g)) // len(g)
        weight = np.bincount(knot, self.counts)
        x, y = (np.bincount(knot, self.counts * values) / weight for values in (self.z, g))
        return Curve.through(x, logit(np.clip(isotonic_regression(y, weights=weight).x, 1e-12, 1 - 1e-12)))


class Setting(NamedTuple):
    lam: float
    steps: int
    """0 keeps the identity."""


class NOA(PairCalibrator):
    """`lam` and `steps` are chosen by cross-validation unless given. After `fit`, `setting` holds them."""

    name, learns_from_pairs = "noa", True

    def __init__(self, lam: float | None = None, steps: int | None = None, terms: Sequence[str] = TERMS) -> None:
        super().__init__()
        if not terms or not set(terms) <= set(TERMS):
            raise InputError(f"{list(terms)} are not terms of NOA's loss. Choose one or more of {', '.join(TERMS)}.")
        if not 0 <= (lam or 0) < np.inf or (steps or 0) < 0:
            raise InputError(f"NOA's λ and steps must be 0 or more, or null to have them chosen; got {lam}, {steps}.")
        self.lambdas = (lam,) if lam is not None else LAMBDAS if "spread" in terms else (0.0,)
        self.steps, self.terms = steps, tuple(terms)
        self.setting = Setting(0.0, 0)

    @classmethod
    def configured(cls, settings: MethodConfig) -> Self:
        return cls(settings.pairwise.noa_lam, settings.pairwise.noa_steps, settings.pairwise.noa_terms)

    def learn(self, sample: PairSample) -> Self:
        self.contrast = sample.contrast
        return self.fit(sample.odds, sample.groups)

    def fit(self, odds: Floats, groups: Ints | None = None) -> Self:
        """Pairs that share one of `groups` are held out together."""
        odds = checked(odds)
        whole = ~np.isnan(odds[:, sorted({*ORDERS["A"], *judged(odds)})]).any(axis=1)
        if not whole.any():
            raise Unavailable("it needs pairs judged as both 'A=a,B=b' and 'A=b,B=a'")
        odds, groups = odds[whole], (np.arange(len(odds)) if groups is None else groups)[whole]
        if self.steps is not None and len(self.lambdas) == 1:
            self.setting = Setting(self.lambdas[0], self.steps)
        else:
            stride = -(-len(odds) // MAX_SELECTION_PAIRS)
            self.setting = self._choose(odds[::stride], groups[::stride])
        (curve,) = _curves(Loss(odds, self.terms), self.setting.lam, [self.setting.steps])
        self.curves = dict.fromkeys(ORDERS, curve)
        return self

    def _choose(self, odds: Floats, groups: Ints) -> Setting:
        """The most consistent on held-out pairs, of the settings whose κ beats the identity's by a standard error."""
        best = Setting(0.0, 0)
        parts = folds(groups, FOLDS)
        if len(odds) < MIN_SELECTION_PAIRS or not parts:
            return best
        stops = STOPS if self.steps is None else (self.steps,)
        losses, held_out = [Loss(odds[fit], self.terms) for fit, _ in parts], [odds[held] for _, held in parts]
        identity, to_beat = consistency(np.vstack(held_out)), 0.0
        for lam in self.lambdas:
            paths = [_curves(loss, lam, stops) for loss in losses]
            for steps, *curves in zip(stops, *paths, strict=True):
                calibrated = np.vstack([curve(held) for curve, held in zip(curves, held_out, strict=True)])
                gains = consistency(calibrated) - identity
                if gains[:, 0].mean() > gains[:, 0].std() / np.sqrt(len(gains)) and gains.mean() > to_beat:
                    best, to_beat = Setting(lam, steps), float(gains.mean())
        return best


def _curves(loss: Loss, lam: float, stops: Sequence[int]) -> list[Curve]:
    """The curve after each of these numbers of steps, which ascend."""
    path = enumerate(islice(loss.descend(lam), stops[-1]), start=1)
    return [loss.curve(d) for steps, d in path if steps in stops] or [Curve()]


def consistency(odds: Floats) -> Floats:
    """[pairs, 2], whose means are Fleiss' κ on verdicts (ties aside) and its like on probabilities.

    Each is the mean product of two arrangements' leanings toward `a` over the mean square of one. A constant map leans
    toward `a` in half of the arrangements and toward `b` in the rest, so it scores below 0, or 0 if it never leans.
    """
    toward_a = (odds * TOWARD_A)[:, judged(odds)]
    scores = []
    for leaning in (np.sign(toward_a), np.tanh(toward_a / 2)):
        squares = (leaning**2).sum(axis=1)
        scores.append((leaning.sum(axis=1) ** 2 - squares) / max(squares.mean() * (leaning.shape[1] - 1), 1e-300))
    return np.column_stack(scores)
