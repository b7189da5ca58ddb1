"""A simulated pointwise judge and assistant, whose biases are known."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from scipy.special import log_softmax

from judge_ray.config import Config
from judge_ray.config.method import MethodConfig
from judge_ray.prompts.variants import Range
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from tests.reducing import reduce_table

RANGES = ("0-4", "1-5", "2-6", "3-7")
LABEL_MASS = 0.9


@dataclass(frozen=True)
class Pair:
    """The main model sees an item's quality with an error, and favours the number 4 in any range."""

    bias: float = 4.0
    assistant: str | None = "shared"
    """`shared` has the same bias and sees no quality; `useless` is noise; `informed` sees the main model's error."""
    ranges: tuple[str, ...] = RANGES
    criteria: tuple[str, ...] = ("coherence",)

    def sample(self, groups=50, size=8, seed=0, first=0):
        """The table of log-probabilities and the table of items. Groups are numbered from `first`."""
        rng = np.random.default_rng(seed)
        n = groups * size
        row = np.arange(n) + first * size
        items = {"id": text(row), "group": text(row // size), "system": text(row % size)}
        tables = []
        for criterion in self.criteria:
            quality, error, taste = (rng.normal(size=n) + 0.6 * rng.normal(size=groups).repeat(size) for _ in range(3))
            quality += np.linspace(-0.6, 0.6, size)[row % size]
            error += 0.5 * np.cos(2.0 * (row % size))
            items[f"human.{criterion}"] = np.clip(np.round(3 * (3 + 0.7 * quality + 0.4 * taste)) / 3, 1, 5)
            for variant in self.ranges:
                for role, logits in self._logits(Range.parse(variant), quality, error, rng).items():
                    logprobs = log_softmax(logits, axis=1) + np.log(LABEL_MASS)
                    tables.append(rows(items["id"], criterion, variant, role, logprobs))
        return pa.concat_tables(tables), pa.table(items)

    def _logits(self, scale, quality, error, rng):
        labels = np.arange(scale.low, scale.high + 1)
        place = np.linspace(-2, 2, len(labels))
        lean = self.bias * np.exp(-((labels - 4.0) ** 2) / 2)
        seen = 0.7 * (quality + 0.7 * error + 0.2 * rng.normal(size=len(quality)))
        noise = rng.normal(size=(len(quality), len(labels)))
        main = {"main": lean - (place - seen[:, None]) ** 2}
        assistants = {"shared": lean + 0.1 * noise, "useless": noise, "informed": lean + place * error[:, None]}
        return main | ({"assistant": assistants[self.assistant]} if self.assistant else {})


def text(numbers):
    return pa.array(numbers).cast(pa.string())


def rows(ids, criterion, variant, role, logprobs, labels=None):
    """One block of the long table."""
    n, width = logprobs.shape
    labels = pa.array(labels or Range.parse(variant).labels).take(np.tile(np.arange(width), n))
    offsets = np.arange(n + 1, dtype=np.int32) * width
    names = {"criterion": criterion, "variant": variant, "role": role}
    lists = {"labels": labels, "logprobs": pa.array(logprobs.ravel())}
    return pa.table(
        {"id": ids}
        | {name: pa.repeat(value, n) for name, value in names.items()}
        | {name: pa.ListArray.from_arrays(offsets, values) for name, values in lists.items()}
    )


def reduce(table, items, path, config=None, provenance=None, **method):
    config = config or Config(method=MethodConfig(**method))
    return reduce_table(ds.dataset(table), items, config, provenance or Provenance(), Folder.at(str(path)))


def metric(reduction, method, name, variant="all", split="test", criterion="coherence"):
    return reduction.outcomes[criterion].metrics[variant, method, split, name]
