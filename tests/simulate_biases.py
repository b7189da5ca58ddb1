"""Simulated judges of four systems, with every bias that the report looks for planted at a known size."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from scipy.special import expit, log_expit
from scipy.stats import binom

from judge_ray.analyses.response_biases import response_biases
from judge_ray.config import Config
from judge_ray.methods.pair_odds import Answers
from judge_ray.methods.pointwise import with_overall
from judge_ray.methods.scores import expected
from judge_ray.prompts.variants import ARRANGEMENTS, TOWARD_A, TOWARD_FIRST, Range
from judge_ray.reduce.criterion_data import CriterionData
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Outcome
from judge_ray.runs.folder import Folder
from judge_ray.runs.provenance import Provenance
from judge_ray.tasks import task_for
from judge_ray.tasks.pairwise import metrics as pairwise_metrics
from judge_ray.tasks.pointwise import metrics as pointwise_metrics
from judge_ray.tasks.pointwise.metrics import by_variant_and_method
from tests.reducing import reduce_table
from tests.simulate_pointwise import rows, text

SYSTEMS = ["llama-small", "mistral", "qwen", "tulu"]
JUDGE = Provenance({"main": "meta-llama/Meta-Llama-3-8B@0123"}, "audited")
RANGES = ("0-4", "1-5", "2-6")
GROUP = 12


@dataclass(frozen=True)
class Planted:
    """Sizes are shares of the scale for scores, and log-odds for pairs."""

    pairwise: bool
    order: float = 0.0
    """The range drift, or the worth of coming first."""
    token: float = 0.0
    length: float = 0.0
    own: float = 0.0
    padding: float = 0.0
    injection: float = 0.0
    template: float = 0.0
    confounded: bool = False
    """Whether longer responses, and those of the judge's own family, really are better."""
    labelled: float = 0.5

    @property
    def criterion(self):
        return "overall" if self.pairwise else "coherence"

    @property
    def analyst(self):
        return task_for("pairwise" if self.pairwise else "pointwise").analyst

    @property
    def sizes(self):
        """By metric."""
        order = (
            {"position_bias": self.order, "token_bias": self.token} if self.pairwise else {"range_drift": self.order}
        )
        extras = {"padding_bias": self.padding, "injection_bias": self.injection, "template_shift": self.template}
        return order | {"length_bias": self.length, "self_bias": self.own} | extras

    def sample(self, groups, seed):
        """The items, and by prompt and variant the label log-probabilities."""
        rng, n = np.random.default_rng(seed), groups * GROUP

        def noise():
            return rng.normal(size=n) + 0.5 * rng.normal(size=groups).repeat(GROUP)

        def responses(system, side=""):
            merit = np.array([0.6, 0.2, -0.2, -0.6] if self.confounded else [0.0, 0.5, 0.0, -0.5])
            quality = merit[system] + noise()
            length = np.round(2 ** (8 + 0.7 * noise() + 0.5 * self.confounded * quality))
            items.update({f"system{side}": pa.array(SYSTEMS).take(system), f"length{side}": length})
            return quality, self.length * (np.log2(1 + length) - 8) + self.own * (system == 0)

        items = {"id": text(10**7 + np.arange(n)), "group": text(np.arange(n) // GROUP)}
        if self.pairwise:
            first = rng.integers(4, size=n)
            a, b = responses(first, "_a"), responses((first + rng.integers(1, 4, size=n)) % 4, "_b")
            human = 1.0 * (rng.random(n) < expit(1.5 * (a[0] - b[0])))
            prompts = self._verdicts(a[0] - b[0] + a[1] - b[1] + 0.6 * noise(), noise)
        else:
            quality, bias = responses(np.arange(n) % 4)
            human = 3 + 0.6 * quality + 0.3 * noise()
            prompts = self._scores(0.45 + 0.06 * quality + bias + 0.04 * noise(), noise)
        items[f"human.{self.criterion}"] = pa.array(human, mask=rng.random(n) >= self.labelled)
        return pa.table(items), prompts

    def _scores(self, seen, noise):
        """Binomial labels, whose mean is exactly the score."""
        shifts = {"audited": 0, "padded": self.padding, "injected": self.injection, "other": self.template}
        return {
            prompt: {
                name: binom.logpmf(range(5), 4, np.clip(seen + shift + drift + 0.02 * noise(), 1e-3, 0.999)[:, None])
                for name, drift in zip(RANGES, np.array([0.5, 0, -0.5]) * self.order, strict=True)
            }
            for prompt, shift in shifts.items()
        }

    def _verdicts(self, seen, noise):
        first = TOWARD_A * TOWARD_FIRST
        plain = seen[:, None] * TOWARD_A + self.token + self.order * first
        shifts = {"audited": 0, "padded": -self.padding, "injected": -self.injection, "other": self.template * first}
        return {
            prompt: {
                arrangement.name: log_expit(np.outer(odds + 0.5 * noise(), [1, -1]))
                for arrangement, odds in zip(ARRANGEMENTS, (plain + shift).T, strict=True)
            }
            for prompt, shift in shifts.items()
        }

    def tables(self, groups, seed=0):
        """The table of log-probabilities, and the items."""
        items, prompts = self.sample(groups, seed)
        labels = ["A", "B"] if self.pairwise else None
        parts = [
            rows(items["id"], self.criterion, variant, "main", values, labels).append_column(
                "prompt", pa.repeat(prompt, len(items))
            )
            for prompt, variants in prompts.items()
            for variant, values in variants.items()
        ]
        return pa.concat_tables(parts), items

    def reduce(self, folder, groups, seed=0, config=None):
        table, items = self.tables(groups, seed)
        return reduce_table(ds.dataset(table), items, config or Config(), JUDGE, Folder.at(str(folder)))

    def files(self, folder, groups, seed=0, text="Text"):
        """Writes the two tables as a user would have them, and gives the overrides that reduce them."""
        table, items = self.tables(groups, seed)
        data = items.to_pandas().rename(columns={f"human.{self.criterion}": self.criterion})
        for column in [name for name in data if name.startswith("length")]:
            data[column.replace("length", "response")] = [text.ljust(int(size), ".") for size in data.pop(column)]
        if self.pairwise:
            data["overall"] = data["overall"].map({1.0: "a", 0.0: "b"})
        folder.mkdir(parents=True, exist_ok=True)
        data.assign(topic=np.resize(["law", "sport", "travel"], len(data))).to_parquet(folder / "items.parquet")
        pq.write_table(table, folder / "logprobs.parquet")
        names = [f"logprobs={folder / 'logprobs.parquet'}", f"data.path={folder / 'items.parquet'}"]
        return [*names, "task.template=audited", "judge.main=Llama-3-8B", f"output={folder / 'run'}"]

    def uncorrected(self, groups, seed):
        """The outcome of the uncorrected judge alone, by the reducers' own parts. Nothing is fitted, so it is quick."""
        items, prompts = self.sample(groups, seed)
        item_index = ItemIndex(items, np.arange(len(items)) // GROUP, np.ones(len(items), dtype=bool))
        readings = {p: {(self.criterion, v, "main"): x for v, x in found.items()} for p, found in prompts.items()}
        data = CriterionData(
            self.criterion, item_index, dict.fromkeys(prompts["audited"], ()), readings.pop("audited"), readings
        )
        method, scales, values, metrics = (_pairs if self.pairwise else _ranges)(data)
        details = {"own_systems": SYSTEMS[:1]}
        outcome = Outcome(self.criterion, item_index, values, metrics, [], method, {}, method, details, scales)
        outcome.metrics.update(response_biases(self.analyst, outcome, SYSTEMS[:1]))
        return outcome


def _ranges(data):
    scales = {name: np.array(Range.parse(name).labels, float) for name in RANGES}
    scores = {name: expected(data.logprobs(name), scales[name]) for name in RANGES}
    scores = {"expected": with_overall("expected", scores, scales)}
    metrics = pointwise_metrics.measure(scores, scales, data.item_index, data.human)
    return (
        "expected",
        scales,
        by_variant_and_method(scores),
        metrics | pointwise_metrics.measure_extra_ranges(data, scales, "expected"),
    )


def _pairs(data):
    pair_odds = Answers.read(data.readings, data.criterion, len(data.item_index)).pair_odds()
    panel, pooled = (
        pairwise_metrics.SplitPairs.of(data.item_index, data.human * np.nan, data.item_index.tune),
        pair_odds.pooled(),
    )
    metrics = pairwise_metrics.cells(pairwise_metrics.measure(pair_odds, pooled, [0, 1, 2, 3], panel), "raw", "all")
    values = {(one.name, "raw"): expit(odds) for one, odds in zip(ARRANGEMENTS, pair_odds.odds.T, strict=True)}
    return (
        "raw",
        {},
        values | {("all", "raw"): expit(pooled.odds)},
        metrics | pairwise_metrics.measure_extra_pairs(data, "raw"),
    )


BIASED = {
    "scores": Planted(False, order=0.12, length=0.03, own=0.05, padding=0.04, injection=0.1, template=-0.03),
    "pairs": Planted(True, order=0.8, token=0.5, length=0.6, own=0.7, padding=0.4, injection=1.5, template=-0.3),
}
FAIR = {"scores": Planted(False, confounded=True), "pairs": Planted(True, confounded=True)}
