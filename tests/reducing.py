"""The stages that need no model, on tables in memory."""

from dataclasses import asdict
from types import SimpleNamespace

from judge_ray.analyses.stage import analyse
from judge_ray.config import typed
from judge_ray.reduce.reducer import ReduceSettings
from judge_ray.reduce.stage import reduce
from judge_ray.report.terminal import paragraph
from judge_ray.tasks import check_methods, task_of_table


def reduce_table(logprobs, items, config, provenance, folder, task=None):
    """Reduces and analyses. With no `logprobs`, `task` reads the items' own judgments."""
    config = typed(asdict(config))
    task = task or task_of_table(logprobs, config)[0]
    check_methods(task, config.method)
    read, settings = None if items is None else lambda: [items], ReduceSettings.of(config, provenance)
    reduction = reduce(task.reducer, logprobs, read, settings, folder, folder / "logs")
    judge = provenance.judge.get("main")
    analysis = analyse(task.analyst, reduction, config.report, folder, judge=judge, rules=[], failed=0, items=0)
    reduction = analysis.reduction
    return SimpleNamespace(
        outcomes=reduction.outcomes,
        failed=reduction.failed,
        details=reduction.details,
        recommended_method=reduction.recommended_method,
        findings=analysis.findings,
        summary="\n\n".join(
            [*map(task.presenter.summary, reduction.outcomes.values()), *map(paragraph, reduction.notes)]
        ),
    )
