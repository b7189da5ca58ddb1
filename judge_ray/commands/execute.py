"""Running a command: one run, or each run of a sweep."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from judge_ray.commands import sweep
from judge_ray.commands.resolve import resolve
from judge_ray.config import Config
from judge_ray.config.compose import Point, as_overrides, expand, touches
from judge_ray.runs.run import Run
from judge_ray.scoring import cluster
from judge_ray.scoring.revision import check_access


def run_command(command: str, config: Config, table: Any = None) -> Run:
    """`table` is a table in memory that stands in for `data.path`. A command loads only the stages that it runs."""
    module = import_module(f"judge_ray.commands.{'audit' if command == 'score' else command}")
    run: Run = getattr(module, command)(config, table)
    return run


def resolve_all(
    command: str, overrides: Sequence[str], multirun: bool, config_dir: str | None
) -> tuple[list[Point], list[Config]]:
    """Every config is checked before the first run starts."""
    points = expand(overrides, multirun, config_dir)
    return points, [resolve(command, point.overrides, config_dir) for point in points]


def execute(
    command: str, points: Sequence[Point], configs: Sequence[Config], report: Callable[[str], None]
) -> list[Run]:
    root, runs = "", []
    with cluster.session():
        if len(points) > 1:
            if command in ("audit", "score"):
                check_access(configs)
            if command == "reduce":
                _label_the_audit(points, configs, report)
            root, configs = sweep.place(command, points, configs)
            if root and command in ("audit", "score"):
                sweep.score_together(root, configs, report)
        for point, config in zip(points, configs, strict=True):
            if len(points) > 1:
                report(f"== {point.name}")
            runs.append(run_command(command, config))
            report(f"{runs[-1]}\n")
    reduced = [(point, run) for point, run in zip(points, runs, strict=True) if "details" in run.record]
    if len(reduced) > 1 and command in ("audit", "reduce"):
        report(sweep.write_comparison(root, *zip(*reduced, strict=True)))
    return runs


def _label_the_audit(points: Sequence[Point], configs: Sequence[Config], report: Callable[[str], None]) -> None:
    """Labels for a whole sweep within a run's folder belong to that run, or a later sweep would lack them."""
    lines = [line for line in points[0].overrides if touches([line], "data")]
    data, audit = configs[0].data, configs[0].audit
    shared = all(
        (replace(config.data, seed=data.seed), config.audit, config.output) == (data, audit, audit)
        for config in configs
    )
    if shared and (data.human_path or data.withdraw_labels):
        report(f"{run_command('reduce', resolve('reduce', [*lines, *as_overrides({'output': audit})]))}\n")
