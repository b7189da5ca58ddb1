"""A task and two methods that the package knows nothing of."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from judge_ray.data.labels import Numbers
from judge_ray.data.layout import ItemShape
from judge_ray.methods.odds import Curve, PairCalibrator
from judge_ray.methods.score_method import ScoreMethod
from judge_ray.methods.scores import expected
from judge_ray.metrics.correlation import pooled
from judge_ray.metrics.intervals import Blocks
from judge_ray.prompts.questions import Variant, build_questions
from judge_ray.reduce.outcome import Cell, Outcome
from judge_ray.report.parts import Section
from judge_ray.tasks.pointwise.analyst import ScoreAnalyst

VARIANT, LABELS = "no/yes", ("no", "yes")


class Halved(ScoreMethod):
    """Halves each score's distance from the tuning items' mean."""

    name = "halved"

    def learn(self, sample):
        self.means = {name: expected(sample.main[name], scale).mean() for name, scale in sample.scales.items()}
        return self

    def score(self, variant, scale, *logprobs):
        return (expected(logprobs[0], scale) + self.means[variant]) / 2

    def save(self, content):
        content[self.name] = self.means

    def load(self, content):
        self.means = content.get(self.name)
        return self.means and self


class Median(PairCalibrator):
    """Subtracts the median log-odds."""

    name, learns_from_pairs = "median", True

    def learn(self, sample):
        self.curves = dict.fromkeys(self.curves, Curve.offset(np.nanmedian(sample.odds)))
        return self


def chance_of_yes(readings, criterion):
    return softmax(readings[criterion, VARIANT, "main"], axis=1)[:, 1]


class ThumbsPolicy:
    def __init__(self, calibrators, settings):
        (saved,) = calibrators
        self.provenance, self.labels, self.criterion = saved.provenance, saved.labels, saved.criterion

    def prepare(self, items):
        return items

    def wanted(self, readings, n, a_first=None):
        return {(self.criterion, VARIANT, "main"): np.ones(n, bool)}

    def decide(self, readings):
        return pa.table({"thumb": np.where(chance_of_yes(readings, self.criterion) > 0.5, "up", "down")})

    def judgments(self, readings):
        return {(self.criterion, "all", "yes"): chance_of_yes(readings, self.criterion)}


class ThumbsReducer:
    kind, methods, default_method, policy = "thumbs", (), "yes", ThumbsPolicy
    variant_name, in_order = str, sorted

    def labels(self, variant, example, task):
        return LABELS

    def reduce(self, data, settings):
        yes, metrics = chance_of_yes(data.readings, data.criterion), {}
        for split, rows in data.item_index.splits.items():
            found = pooled(yes[rows], data.human[rows], Blocks.of(data.item_index.groups[rows]))
            metrics[Cell("all", "yes", split, "spearman")] = found["spearman"]
        return Outcome(data.criterion, data.item_index, {("all", "yes"): yes}, metrics, [], "yes", {}, "yes")


class Thumbs:
    """Asks whether a response will do."""

    kind, settings, stored_fields = "thumbs", (), ()
    shape = ItemShape(kind, ("response",), ("system",), Numbers)
    reducer, analyst = ThumbsReducer(), ScoreAnalyst()
    presenter = SimpleNamespace(
        kind=kind,
        analyst=analyst,
        summary=lambda outcome: f"Thumbs up for {np.mean(outcome.values['all', 'yes'] > 0.5):.0%}.",
        sections=lambda outcome, settings: [Section("Thumbs")],
    )

    def questions(self, config):
        return build_questions(config, {VARIANT: Variant(LABELS, {}, ("response", "say yes."))})

    def check(self, config, settings):
        pass

    def label_spellings(self, config):
        return {}

    def has_variant(self, name):
        return name == VARIANT

    def stored_criteria(self, config):
        return []
