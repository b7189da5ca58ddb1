"""A pointwise audit's findings in a short table and a few sentences."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from judge_ray.metrics.intervals import Estimate
from judge_ray.prompts.variants import ALL
from judge_ray.reduce.item_index import ItemIndex
from judge_ray.reduce.outcome import Cell
from judge_ray.report.terminal import figure, paragraph, table
from judge_ray.tasks.pointwise.tuning import Tuning

FEW_GROUPS = 10
ASSISTANT_VERDICTS = {1: "helps", 0: "doesn't measurably help", -1: "does harm"}


@dataclass(frozen=True)
class Findings:
    criterion: str
    item_index: ItemIndex
    ranges: list[str]
    """Empty for given scores whose range is not known."""
    methods: list[str]
    metrics: Mapping[Cell, Estimate]

    @property
    def split(self) -> str:
        """The test split, if anything was measured on it."""
        return next(iter(self.metrics)).split

    @property
    def labelled(self) -> bool:
        return any(cell.metric == "spearman" and cell.split == self.split for cell in self.metrics)

    def get(self, method: str, metric: str, variant: str = ALL) -> Estimate | None:
        return self.metrics.get(Cell(variant, method, self.split, metric))

    def text(self, *sentences: str) -> str:
        rows = self.item_index.splits[self.split]
        groups = len(np.unique(self.item_index.groups[rows]))
        title = f"{self.criterion}: split {self.split}, items {rows.sum():,}, groups {groups:,}; 95% intervals"
        columns = self._columns()
        body = [[method, *(figure(self.get(method, metric)) for metric in columns)] for method in self.methods]
        lines = [paragraph(title), table([["method", *columns], *body]), paragraph(self._means(), *sentences)]
        return "\n".join([*lines, *filter(None, [paragraph(*self._cautions(groups))])])

    def _columns(self) -> list[str]:
        if len(self.ranges) < 2:
            return ["spearman", "kendall", "pearson"] if self.labelled else ["mean_score"]
        return ["spearman_mean", "spearman_worst", "range_drift"] if self.labelled else ["range_drift", "range_icc"]

    def _means(self) -> str:
        if len(self.ranges) < 2:
            return "With one range, range bias can't be measured."
        method = "expected" if "expected" in self.methods else self.methods[0]
        means = [
            f"{mean.value:.2f} on {name}" for name in self.ranges if (mean := self.get(method, "mean_score", name))
        ]
        return f"Scaled to 0-1, the mean {method} score is {', '.join(means)}."

    def _cautions(self, groups: int) -> list[str]:
        cautions = []
        if not self.labelled:
            cautions.append(
                "These items have no human scores, so accuracy is unknown: a judge can be consistent and wrong."
            )
        if self.item_index.tune.all():
            cautions.append(
                "Nothing could be held out, so calibrators were fitted on the items that they are shown on."
            )
        if groups < FEW_GROUPS:
            cautions.append(f"With fewer than {FEW_GROUPS} groups, intervals are rough or undefined.")
        return cautions


def recommendation(tuning: Tuning, findings: Findings) -> str:
    method, gain = tuning.choice
    if gain is not None:
        why = f"Its mean Spearman on the tuning split is higher than that of aligned, by {figure(gain)}."
    elif tuning.merits:
        why = "It is the default, and no method beats it by more than noise on the tuning split."
    else:
        why = "It is the default, and too few tuning groups have human scores to compare methods."
    merit = findings.get(method, "spearman_mean")
    unproven = merit is not None and not merit.interval()[0] > 0
    warning = " Its agreement with people can't be told from chance on these items." if unproven else ""
    return f"Recommended: {method}, on {tuning.best_variant[method]}. {why}{warning}"


def assistant(findings: Findings) -> str:
    """Judged on the mean score, which is what an assistant has to improve on to be worth its cost."""
    if "contrastive_expected" not in findings.methods:
        return "There is no assistant, so the contrastive methods were not run."
    with_it, without = (findings.get(method, "spearman_mean") for method in ("contrastive_expected", "expected"))
    if with_it is None or without is None or np.isnan((gain := with_it - without).interval()[0]):
        return "Whether the assistant helps is unknown."
    verdict = ASSISTANT_VERDICTS[gain.side()]
    return f"The assistant {verdict}: it changes the mean Spearman of expected by {figure(gain)}."
