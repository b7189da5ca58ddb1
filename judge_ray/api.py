"""The commands as Python functions, and an audited judge as a stage for your own Ray Data pipeline."""

import os
import sys
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pyarrow as pa

from judge_ray.commands.execute import run_command
from judge_ray.commands.resolve import resolve
from judge_ray.config.compose import as_overrides
from judge_ray.errors import InputError
from judge_ray.runs.run import Run
from judge_ray.scoring import cluster
from judge_ray.scoring.input import open_dataset

if TYPE_CHECKING:
    import pandas as pd
    import ray.data

Items: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | pa.Table | ray.data.Dataset | None"


def audit(items: Items = None, *overrides: str, **settings: Any) -> Run:
    """Audits a judge on a path, a pandas or Arrow table or a Ray data set.

    `overrides` are written as on the command line. A keyword names a preset, as in `judge="smollm2"`, or gives
    values, as in `task={"criteria": ["fluency"]}`. A Ray that is already running is used, and left running.
    """
    return command("audit", items, *overrides, **settings)


def apply(audited: Run | str | os.PathLike[str], items: Items, *overrides: str, **settings: Any) -> Run:
    """Judges new items as an audit recommends. They are in the returned run's `results`."""
    return command("apply", items, *overrides, audit=_location(audited), **settings)


def command(
    name: Literal["audit", "plan", "score", "reduce", "apply"], items: Items = None, *overrides: str, **settings: Any
) -> Run:
    """Any command. Where the command line would exit with an error this raises it, with its results in `error.run`."""
    lines = [*overrides, *as_overrides(settings)]
    if isinstance(items, str | os.PathLike):
        lines, items = [*lines, *as_overrides({"data": {"path": items}})], None
    elif items is not None and not any(
        line.startswith(("output=", "audit=") if name == "reduce" else "output=") for line in lines
    ):
        # A table has no name by which to find its folder again, but its work is found by content all the same.
        fresh = f"runs/table-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
        lines = [*["cache=runs/cache"] * (name != "reduce"), *lines, f"output={fresh}"]
    config = resolve(name, lines, in_memory=items is not None)
    with cluster.session():
        run = run_command(name, config, _source(items))
    for problem in run.problems:
        problem.run = run
        raise problem
    return run


class AuditedJudge:
    """For `Dataset.map_batches`: adds an audited judge's results to each batch. Nothing is cached."""

    def __init__(self, audited: Run | str | os.PathLike[str], *overrides: str, **settings: Any) -> None:
        from judge_ray.commands.apply import prepare
        from judge_ray.scoring.results import InProcess

        config = resolve("apply", [*overrides, *as_overrides({**settings, "audit": _location(audited)})])
        ray = sys.modules.get("ray")
        if ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id():
            gpus = ray.get_runtime_context().get_assigned_resources().get("GPU", 0)
            config = replace(config, cluster=replace(config.cluster, gpus_per_actor=gpus))
        self._judge = InProcess(*prepare(config), config.actors or 1)

    def __call__(self, batch: "pa.Table | pd.DataFrame | Mapping[str, Any]") -> pa.Table:
        return self._judge(pa.table(batch))


def _source(items: Any) -> Any:
    if items is None or isinstance(items, pa.Table) or hasattr(items, "iloc"):
        return items
    if hasattr(items, "to_arrow_refs"):
        return open_dataset(items)
    if hasattr(items, "__arrow_c_stream__"):
        return pa.table(items)
    raise InputError(
        f"The items are a {type(items).__name__}. Give a path, a pandas DataFrame, an Arrow table or a Ray data set."
    )


def _location(audited: Run | str | os.PathLike[str]) -> str:
    return audited.location if isinstance(audited, Run) else os.fspath(audited)
