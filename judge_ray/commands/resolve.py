"""From a command's overrides to the config that it runs with: where it writes, what it takes from an earlier run."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from judge_ray.config import Config
from judge_ray.config.compose import compose, stored, touches
from judge_ray.config.keys import check_values
from judge_ray.config.task import PAIRWISE
from judge_ray.data.layout import VERDICTS
from judge_ray.digest import digest
from judge_ray.errors import InputError
from judge_ray.prompts.questions import SWITCHES, TEXT_FIELDS
from judge_ray.prompts.template import inline_templates
from judge_ray.runs.folder import Folder, locate
from judge_ray.runs.run import RECORD, TABLE, UNFINISHED, Run

PLACEMENT = ("output", "cache", "audit", "logprobs", "actors", "cluster", "retry_failed", "allow_mismatch")


def resolve(command: str, overrides: Sequence[str], config_dir: str | None = None) -> Config:
    config = compose(overrides, config_dir)
    check_values(config)
    if command == "reduce" and _has_only_data(config):  # Then the data itself must hold the verdicts.
        columns = {**{field: field for field in VERDICTS}, **config.data.columns}
        config = replace(config, data=replace(config.data, columns=columns))
    output = config.output or default_output(command, config)
    if command == "apply":
        if not config.audit:
            raise InputError("`apply` needs the run folder of an audit: audit=DIR.")
        config = compose(overrides, config_dir, _for_apply(Run.open(config.audit), overrides))
    elif command == "reduce" and not config.reduces_a_table:
        if not (config.audit or config.output or config.data.path):
            raise InputError("`reduce` needs a run folder, output=DIR, or another tool's table, logprobs=PATH.")
        run = Run.open(config.audit or output)
        output = config.output or config.audit or output
        if run.record.get("status", UNFINISHED) != UNFINISHED:
            config = compose(overrides, config_dir, _for_reduce(run, overrides))
            config = replace(config, audit=_elsewhere(config.audit or run.record.get("scored_in"), output))
    if config.task.kind != PAIRWISE and not config.data.labels:
        words = {word: value for word, value in config.task.words.items() if not word.isdigit()}
        config = replace(config, data=replace(config.data, labels=words))
    if command == "reduce" and config.reduces_a_table:
        return replace(config, output=output)
    return replace(config, output=output, task=inline_templates(config.task, SWITCHES))


def default_output(command: str, config: Config) -> str:
    """The same for the same data and judge, so that a repeated command resumes."""
    source = config.logprobs or config.data.path or "table"
    location = source if "://" in source else locate(source)[1]
    if command == "apply":
        parts, identity = ["applied"], [location, config.audit]
    elif command == "reduce" and config.reduces_a_table:
        parts, identity = ["reduced"], [location, config.data.path]
    else:
        parts = [config.task.kind, Path(config.judge.main or "").name]
        identity = [location, config.judge.main]
    name = "-".join([Path(source).name.partition(".")[0], *parts, digest(identity)[:6]])
    return "runs/" + re.sub(r"[^\w.]+", "-", name).strip("-")


def _has_only_data(config: Config) -> bool:
    named = config.reduces_a_table or config.audit or config.judge.main
    if named or config.task.kind != PAIRWISE or not config.data.path:
        return False
    return not (config.output and Folder.at(config.output).has(RECORD)) or (
        Run.open(config.output).record.get("purpose") == TABLE
    )


def _elsewhere(audit: str | None, output: str) -> str | None:
    return audit if audit and locate(audit)[1].rstrip("/") != locate(output)[1].rstrip("/") else None


def _for_reduce(run: Run, overrides: Sequence[str]) -> dict[str, Any]:
    base = stored(run.folder)
    if run.record["purpose"] == "audit" and not (touches(overrides, "data") or touches(overrides, "report.by")):
        base["data"]["path"] = None  # The run's own copy of the items serves, even if the file has moved.
    return {key: value for key, value in base.items() if key not in ("output", "audit", "allow_mismatch")}


def _for_apply(audit: Run, overrides: Sequence[str]) -> dict[str, Any]:
    """The audit's judge at the audited revisions, its task and method, and how its file spelt the text."""
    base = {key: value for key, value in stored(audit.folder).items() if key not in PLACEMENT}
    data = base["data"]
    columns = {field: column for field, column in data["columns"].items() if field in ("id", "turn", *TEXT_FIELDS)}
    base["data"] = {"columns": columns, "encoding": data["encoding"]}
    for role, model in audit.record.get("models", {}).items():
        if not touches(overrides, f"judge.{role}"):
            base["judge"] |= {role: model["name"], f"{role}_revision": model["revision"]}
    return base
