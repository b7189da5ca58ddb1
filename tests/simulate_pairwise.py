"""Simulated pairwise judges, whose biases are known, and the means to audit them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from scipy.special import log_expit
from scipy.stats import norm

from judge_ray.config import Config
from judge_ray.config.method import MethodConfig
from judge_ray.config.pairwise import PairwiseSettings
from judge_ray.metrics.intervals import Blocks
from judge_ray.metrics.pair_consistency import fleiss_kappa
from judge_ray.prompts.variants import ARRANGEMENTS, TOWARD_A
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from tests.reducing import reduce_table

A_SHOWN_FIRST = np.array([1.0, -1.0, 1.0, -1.0])
"""By arrangement, whether the label A is shown first."""

DISTORTIONS = {
    "none": lambda x: x,
    "kink": lambda x: np.where(x > 0, 3 * x, x / 2),
    "convex": lambda x: 3 * np.expm1(x / 3),
    "saturating": lambda x: 4 * np.tanh(x / 4),
    "rounded": lambda x: np.round(4 * x) / 4 + 0.125,
}


@dataclass(frozen=True)
class Judge:
    """Sees a pair's true margin with an error of its own and one for each prompt, then adds its biases."""

    token: float = 0.0
    position: float = 0.0
    distortion: str = "none"
    a_better: float = 0.5
    noise: float = 0.8
    b_first_noise: float | None = None

    def fair(self):
        """The same judge with no bias. With the same seed it makes the same errors."""
        return Judge(a_better=self.a_better, noise=self.noise, b_first_noise=self.b_first_noise)

    def sample(self, pairs, seed):
        """The log-odds of the label A in the four arrangements, and the human label: 1 where `a` is better."""
        rng = np.random.default_rng(seed)
        margin = 2 * (rng.normal(size=pairs) + norm.ppf(self.a_better))
        seen = margin + rng.normal(size=pairs)
        noise = np.tile([self.noise, self.b_first_noise or self.noise], 2)
        odds = seen[:, None] * TOWARD_A + noise * rng.normal(size=(pairs, 4))
        return DISTORTIONS[self.distortion](odds + self.token + self.position * A_SHOWN_FIRST), (margin > 0) * 1.0


BIASED = {
    "token": Judge(token=2.5),
    "position": Judge(position=2.5),
    "both": Judge(token=1.5, position=2.0),
    "kink": Judge(token=1.0, position=0.5, distortion="kink"),
    "convex": Judge(token=1.0, position=1.0, distortion="convex"),
    "saturating": Judge(token=2.0, position=1.5, distortion="saturating"),
    "rounded": Judge(token=1.5, position=2.0, distortion="rounded"),
    "both, a better": Judge(token=1.5, position=2.0, a_better=0.8),
}
FAIR = Judge(a_better=0.8)


def mirrored(odds, swap):
    """The same judgments in a file that exchanges the names `a` and `b` where `swap` is true."""
    return np.where(np.reshape(swap, (-1, 1)), odds[:, [2, 3, 0, 1]], odds)


def ids(pairs):
    return [f"pair-{number:07}" for number in range(pairs)]


def rows(odds, *, role="main", prompt="audited", labels=("A", "B"), tie=None, names=None, criterion="overall"):
    """The table of log-probabilities that gives these log-odds. NaN gets no row. `tie` is a third label's share."""
    pair, column = np.nonzero(~np.isnan(odds))
    logprobs = np.column_stack([log_expit(odds[pair, column]), log_expit(-odds[pair, column])])
    if tie is not None:
        share = np.broadcast_to(tie, odds.shape)[pair, column, None]
        logprobs, labels = np.hstack([logprobs + np.log1p(-share), np.log(share)]), (*labels, "C")
    offsets = np.arange(len(pair) + 1) * len(labels)
    return pa.table(
        {
            "id": pa.array(names or ids(len(odds))).take(pair),
            "criterion": pa.repeat(criterion, len(pair)),
            "variant": pa.array([arrangement.name for arrangement in ARRANGEMENTS]).take(column),
            "role": pa.repeat(role, len(pair)),
            "prompt": pa.repeat(prompt, len(pair)),
            "labels": pa.ListArray.from_arrays(offsets, pa.array(labels).take(np.tile(range(len(labels)), len(pair)))),
            "logprobs": pa.ListArray.from_arrays(offsets, logprobs.ravel() + np.log(0.9)),
        }
    )


def only(odds, columns):
    return np.where(np.isin(range(4), columns), odds, np.nan)


def audit(folder, table, human=None, *, names=None, seed=0, provenance=None, method=None, allow=False, **pairwise):
    """Runs the reduce stage on a table, or a list of them, and returns the outcome of its first criterion."""
    table = pa.concat_tables(table) if isinstance(table, list) else table
    items = None
    if human is not None:
        items = pa.table({"id": names or ids(len(human)), "human.overall": pa.array(human, from_pandas=True)})
    settings = MethodConfig(**(method or {}), pairwise=PairwiseSettings(**pairwise))
    config = Config(method=settings, seed=seed, allow_mismatch=allow)
    provenance = provenance or Provenance(template="audited")
    reduction = reduce_table(ds.dataset(table), items, config, provenance, Folder.at(str(folder)))
    return next(iter(reduction.outcomes.values()))


def metric(outcome, method, name, variant="all", split="test"):
    return outcome.metrics[variant, method, split, name]


def kappa(odds):
    """Fleiss' κ of four arrangements' verdicts, in both orientations."""
    return fleiss_kappa(np.sign(odds * TOWARD_A), Blocks.of(np.zeros(len(odds), int)), True).value


def accuracy(odds, human):
    """The mean accuracy of one pass."""
    return np.mean((1 + np.sign(odds * TOWARD_A) * (2 * human[:, None] - 1)) / 2)
