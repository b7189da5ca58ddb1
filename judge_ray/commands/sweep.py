"""Several runs under one folder, which share a cache, a Ray and as few model loads as can be."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from judge_ray.commands.audit import fill_cache
from judge_ray.config import Config
from judge_ray.config.compose import Point, shown_override, touches
from judge_ray.digest import digest
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.questions import reads
from judge_ray.runs.folder import within
from judge_ray.runs.run import Run
from judge_ray.runs.writer import writing
from judge_ray.tasks import questions

TABLE = "sweep.parquet"


def place(command: str, points: Sequence[Point], configs: Sequence[Config]) -> tuple[str, list[Config]]:
    """The sweep's folder, and each run's config with a folder of its own in it."""
    outputs = {config.output for config in configs}
    named = all(touches(point.overrides, "output") for point in points)
    if len(outputs) == len(configs) and named:
        return "", list(configs)
    root = str(configs[0].output) if len(outputs) == 1 else f"runs/sweep-{digest([p.overrides for p in points])[:6]}"
    with writing(root, "sweep", [TABLE] if command in ("audit", "reduce") else []):
        pass  # A file in the way shows now, and not after the last run.
    placed = []
    for point, config in zip(points, configs, strict=True):
        cache = config.cache if command == "reduce" else config.cache or within(root, "cache")
        placed.append(replace(config, output=within(root, run_name(point)), cache=cache))
    return root, placed


def run_name(point: Point) -> str:
    exact = ",".join(point.swept)
    name = re.sub(r"[^\w.=,-]+", "_", ",".join(map(shown_override, point.swept)))
    return name if name == exact and len(name) < 100 else f"{name[:100].strip('_')}-{digest(exact)[:6]}"


def score_together(root: str, configs: Sequence[Config], report: Callable[[str], None]) -> None:
    """Runs that differ only in their questions get one pass of the models, and then find their work in the cache."""
    alike: list[list[Config]] = []
    for config in configs:
        group = next((group for group in alike if _shared(group[0]) == _shared(config)), None)
        alike.append([config]) if group is None else group.append(config)
    for number, group in enumerate(alike):
        asked = {question.key: question for config in group for question in questions(config.task)}
        if len(asked) > max(len(questions(config.task)) for config in group):
            # One name for all, so that content-free items are put to every template.
            named = [replace(question, prompt="sweep") for question in asked.values()]
            criteria = list(dict.fromkeys(name for config in group for name in config.task.criteria))
            joint = replace(
                group[0], output=within(root, f"shared-{number}"), task=replace(group[0].task, criteria=criteria)
            )
            report(f"For {len(group)} runs together: {fill_cache(joint, named)}")


def write_comparison(root: str, points: Sequence[Point], runs: Sequence[Run]) -> str:
    """Writes every run's metrics to `sweep.parquet`, and returns a table of the main ones."""
    from judge_ray.report.terminal import table

    tables, rows = [], []
    for point, run in zip(points, runs, strict=True):
        metrics = run.folder.read_table("metrics.parquet")
        name = point.name
        tables.append(metrics.add_column(0, "run", pa.repeat(name, len(metrics))))
        rows += [[name, *row] for row in _headline(metrics, run)]
    if root:
        with writing(root, "sweep", [TABLE]) as writer:
            writer.out.write_table(TABLE, pa.concat_tables(tables))
            writer.commit()
    return table([["run", "criterion", "method", "agreement with people", "consistency"], *rows])


def _shared(config: Config) -> tuple[object, ...]:
    task = config.task
    probes = [extra for extra in task.extras if extra in PROBES]
    asking = task.kind, task.reasoning_tokens, task.min_label_mass, probes, reads(questions(task))
    seed = config.sample_seed if config.data.sample or probes else None
    return config.data, config.judge, config.engine, config.cluster, config.cache, seed, asking


def _headline(metrics: pa.Table, run: Run) -> Iterator[list[str]]:
    held_out = {
        (row["criterion"], row["method"], row["metric"]): row
        for row in metrics.to_pylist()
        if row["split"] == "test" and row["variant"] == "all"
    }

    def first(criterion: str, method: str, names: Sequence[str]) -> str:
        for name in names:
            if (row := held_out.get((criterion, method, name))) and row["value"] is not None:
                interval = "" if row["ci_low"] is None else f" [{row['ci_low']:z.2f}, {row['ci_high']:z.2f}]"
                return f"{name} {row['value']:z.3f}{interval}"
        return "-"

    for criterion, details in run.record["details"]["criteria"].items():
        method = details["recommended_method"]
        agreement = first(criterion, method, ("spearman_mean", "spearman", "accuracy"))
        yield [criterion, method, agreement, first(criterion, method, ("range_drift", "fleiss_kappa"))]
