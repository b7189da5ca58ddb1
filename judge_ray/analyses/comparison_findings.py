"""Whether one audited judge agrees with people better than another."""

from collections.abc import Iterator, Sequence

from judge_ray.analyses.biases import FALSE_ALARMS
from judge_ray.analyses.comparison import Comparison
from judge_ray.analyses.finding import NOTE, UNKNOWN, Finding, Unit, enough
from judge_ray.analyses.quality import MIN_LABELLED


def comparison_findings(comparisons: Sequence[Comparison]) -> dict[str, list[Finding]]:
    """By criterion, each run against the first. All share one chance of a false alarm (Bonferroni)."""
    level = 1 - FALSE_ALARMS / sum(len(comparison.entrants) - 1 for comparison in comparisons)
    return {comparison.criterion: list(_against_first(comparison, level)) for comparison in comparisons}


def _against_first(comparison: Comparison, level: float) -> Iterator[Finding]:
    first, metric = comparison.entrants[0].name, "accuracy" if comparison.entrants[0].judged.pairwise else "spearman"
    for entrant, differences in list(zip(comparison.entrants, comparison.differences, strict=True))[1:]:
        if not (gain := differences.get(metric)):
            yield Finding(metric, UNKNOWN, "Which is more accurate is unknown", "These items have no human labels.")
            return
        text = f"The paired difference in {metric} is {Unit(digits=3).amount(gain)}, on {gain.n:,} labelled items."
        if gain.n < MIN_LABELLED or not enough(gain):
            yield Finding(metric, UNKNOWN, f"The data are too few to tell {entrant.name} from {first}", text)
        elif side := gain.side(level):
            how = "better" if side > 0 else "less well"
            yield Finding(metric, NOTE, f"{entrant.name} agrees with people {how} than {first}", text)
        else:
            yield Finding(metric, UNKNOWN, f"{entrant.name} can't be told from {first}", text)
