"""When one pass is enough for a pair.

Every figure counts a pair twice, once with each order as the first pass, so none depends on which answer is `a`.
"""

from dataclasses import dataclass

import numpy as np

from judge_ray.arrays import Bools, Floats
from judge_ray.methods.odds import judged
from judge_ray.methods.pair_odds import PairOdds
from judge_ray.prompts.variants import ORDERS


@dataclass(frozen=True)
class Route:
    """The passes that `apply` makes."""

    columns: list[int]
    """A format's two orders, or whichever arrangements the audit had if it had no such two."""
    threshold: float | None
    """A first pass whose log-odds are further from 0 than this settles the pair. With None, every pass is made."""

    @classmethod
    def choose(cls, tuning: PairOdds, tolerance: float) -> "Route":
        present = judged(tuning.odds)
        formats = [columns for columns in ORDERS.values() if set(columns) <= set(present)]
        if not formats:
            return cls(present, None)
        columns = max(formats, key=lambda columns: reliability(tuning.odds[:, columns]))
        return cls(columns, _threshold(tuning[:, columns], tolerance))

    def settles(self, passes: PairOdds) -> Bools:
        """Whether each of these, as a first pass, is enough."""
        clear = np.abs(passes.odds) > (np.inf if self.threshold is None else self.threshold)
        return np.asarray(clear & (passes.sides != 0))

    def outcomes(self, pair_odds: PairOdds) -> tuple[Floats, Floats, Bools]:
        """The passes, the verdict and whether it is too close, as [pairs, which pass comes first]."""
        passes = pair_odds[:, self.columns]
        settled = self.settles(passes)
        verdicts = np.where(settled, passes.sides, passes.pooled().sides[:, None])
        return np.where(settled, 1.0, len(self.columns)), verdicts, ~settled & too_close(passes)[:, None]


def too_close(passes: PairOdds) -> Bools:
    """Whether the passes that were made fail to name one winner."""
    close: Bools = np.fmax.reduce(passes.sides, axis=1) * np.fmin.reduce(passes.sides, axis=1) <= 0
    return close


def reliability(orders: Floats) -> float:
    """The concordance of two orders' probabilities, from −1 to 1."""
    leaning = np.tanh(orders / 2)
    return float(2 * leaning[:, 0] @ leaning[:, 1] / max((leaning**2).sum(), 1e-300))


def _threshold(orders: PairOdds, tolerance: float) -> float | None:
    """The lowest at which one pass is expected to differ from both orders on at most `tolerance` of new pairs.

    This is conformal risk control: one more pair is counted, as bad as a pair can be. Too few pairs give no threshold.
    """
    differs = (orders.sides != 0) & (orders.sides != orders.pooled().sides[:, None])
    # The mean of two log-odds has the sign of one of them, so barring ties only one order can differ from it.
    worst = max(1, int(differs.sum(axis=1).max()))
    allowed = int(np.floor(2 * tolerance * (len(differs) + 1) - worst))
    if allowed < 0:
        return None
    margins = np.sort(np.abs(orders.odds[differs]))[::-1]
    return float(margins[allowed]) if allowed < len(margins) else 0.0
