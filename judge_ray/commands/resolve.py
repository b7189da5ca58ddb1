"""From a command's overrides to the config that it runs with: where it writes, what it takes from an earlier run."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from judge_ray.commands import stored
from judge_ray.config import Config, trust, typed
from judge_ray.config.commands import COMMANDS, HUMAN, refuse_idle, refuse_unhonoured
from judge_ray.config.compose import compose, touches
from judge_ray.config.identity import LATER_LABELS, work_digest
from judge_ray.config.keys import among, changed, mapped
from judge_ray.config.secrets import shown
from judge_ray.data.files import find_files
from judge_ray.digest import digest
from judge_ray.engines.endpoint import check_arguments
from judge_ray.errors import InputError
from judge_ray.prompts.questions import SWITCHES, TEXT_FIELDS
from judge_ray.prompts.template import inline_templates
from judge_ray.runs.folder import Folder, locate, within
from judge_ray.runs.record import ITEM_INDEX
from judge_ray.runs.run_folder import RunFolder
from judge_ray.tasks import TASKS, check_methods, task_for, task_of_table


def resolve(command: str, overrides: Sequence[str], config_dir: str | None = None, in_memory: bool = False) -> Config:
    """Refuses whatever the command can't honour, before anything is saved. `in_memory` items stand in for a path."""
    config = compose(overrides, config_dir)
    if in_memory and touches(overrides, "data.path"):
        raise InputError("The items are given twice: as a table, and as data.path.")
    if command == "apply":
        config = _for_apply(config, overrides, config_dir)
    elif command == "reduce":
        config = _for_reduce(config, overrides, config_dir, in_memory)
    else:
        _check(command, config, Config(), overrides)
        config = _with_templates(config)
    if not config.data.labels:
        words = task_for(config.task.kind).label_spellings(config.task)
        config = replace(config, data=replace(config.data, labels=words))
    return config if config.output else _in_default_folder(command, config)


def _check(command: str, config: Config, baseline: Config, overrides: Sequence[str]) -> None:
    task = task_for(config.task.kind)
    idle = [(key, f"it is for task={one.kind}") for one in TASKS for key in one.settings if key not in task.settings]
    refuse_unhonoured(command, config, baseline)
    refuse_idle(config, baseline, overrides, idle)
    if command != "reduce a table":  # A table names its own task.
        check_methods(task, config.method)
        task.check(config.task, config.method)
    if config.gate:
        from judge_ray.analyses.gate import read_rules

        read_rules(config.gate)
    if config.engine.module == "judge_ray.engines.openai" and not command.startswith("reduce"):
        for arguments in (config.engine.main_args, config.engine.assistant_args):
            check_arguments(config.engine.args | arguments)


def _with_templates(config: Config) -> Config:
    return replace(config, task=inline_templates(config.task, SWITCHES))


def _for_apply(own: Config, overrides: Sequence[str], config_dir: str | None) -> Config:
    """The audit's judge as it was run, its task and method, and the way that its file was read."""
    if not own.audit:
        raise InputError("`apply` needs the run folder of an audit: audit=DIR.")
    audit = RunFolder.open(Folder.at(own.audit))
    if not audit.record.details:
        raise InputError(f"{audit.folder} holds no calibrator. Name the run folder of a finished audit of a model.")
    base = _inherited("apply", audit)
    base["task"]["extras"] = []
    columns = base["data"]["columns"]
    base["data"]["columns"] = {name: columns[name] for name in ("id", "turn", *TEXT_FIELDS) if name in columns}
    for role, model in audit.record.models.items():
        is_folder = Path(model.name).is_absolute() and not base["engine"]["served"]
        if not touches(overrides, f"judge.{role}") and (not is_folder or Path(model.name).is_dir()):
            base["judge"] |= {role: model.name, f"{role}_revision": None if is_folder else model.revision}
        if role == "main" and base["engine"]["dtype"] == "auto":
            base["engine"]["dtype"] = model.dtype
    config = compose(overrides, config_dir, base)
    _check("apply", config, typed(base), overrides)
    config = trust.with_named_addresses(config, own)
    trust.check_engine(config, own, audit.folder)
    return _with_templates(config)


def _for_reduce(own: Config, overrides: Sequence[str], config_dir: str | None, in_memory: bool) -> Config:
    if (fields := task_for(own.task.kind).stored_fields) and _has_only_data(own, in_memory):
        own = replace(own, data=replace(own.data, columns={field: field for field in fields} | own.data.columns))
    if own.reduces_a_table:
        if own.audit:
            raise InputError("`reduce` takes a run folder, audit=DIR, or another tool's results, and not both.")
        _check("reduce a table", own, Config(), overrides)
        return _as_the_table_is(own, overrides)
    if not (own.audit or own.output or own.data.path):
        raise InputError("`reduce` needs a run folder, output=DIR, or another tool's table, logprobs=PATH.")
    location = own.audit or own.output or _in_default_folder("reduce", _with_templates(own)).output or ""
    run = RunFolder.open(Folder.at(location))
    stored.require_scored(run)
    command = "reduce a table" if run.record.purpose == "table" else "reduce"
    base = _inherited(command, run)
    config, baseline = compose(overrides, config_dir, base), typed(base)
    if command == "reduce":
        config = config if config.task.kind != baseline.task.kind else _with_templates(config)
    _check(command, config, baseline, overrides)
    if config.seed != baseline.seed and command == "reduce":  # The sample that was judged stays the same.
        config = replace(config, data=replace(config.data, seed=baseline.sample_seed))
    if in_memory or not _reads_data(run, config, baseline, overrides):
        config = replace(config, data=replace(config.data, path=None))
    trust.check_locations(config, own, run.folder)
    config = replace(config, audit=location, output=own.output or location)
    return _as_the_table_is(config, overrides) if config.logprobs else config


def _inherited(command: str, run: RunFolder) -> dict[str, Any]:
    """The defaults, with what the command takes from the run. A relative path starts where the run was started."""
    inherits, earlier, defaults = COMMANDS[command].inherits, asdict(run.config()), asdict(Config())

    def taken(content: dict[str, Any], default: dict[str, Any], at: str = "") -> dict[str, Any]:
        return {
            name: taken(value, default[name], f"{name}.")
            if name == "data"
            else value
            if among(at + name, inherits) and at + name not in LATER_LABELS
            else default[name]
            for name, value in content.items()
        }

    def found(key: str, value: Any) -> Any:
        start = run.record.working_folder
        if value and start and key in ("data.path", "logprobs", "method.pairwise.reuse") and "://" not in value:
            path = Path(start, os.path.expanduser(value))  # noqa: PTH111
            return str(path) if start != str(Path.cwd()) and _exists(str(path)) else value
        return value

    return dict(mapped(found, taken(earlier, defaults)))


def _reads_data(run: RunFolder, config: Config, baseline: Config, overrides: Sequence[str]) -> bool:
    """The run's own copy of the items serves unless the command wants something else of the file."""
    describing = (*HUMAN, "data.labels", "data.columns.id") if config.data.human_path else LATER_LABELS
    settings = [
        key for key in changed(baseline, config) if among(key, ["data"]) and not among(key, (*describing, "data.seed"))
    ]
    if settings or touches(overrides, "data.path") or set(config.report.by) - set(baseline.report.by):
        if settings and not config.data.path:
            raise InputError(f"{settings[0]} says how to read the items, so give them too: data.path=FILE.")
        return True
    # The folder of another tool's results has no copy of the text.
    return run.record.purpose == "table" and (_exists(config.data.path) or not run.record.files_in(ITEM_INDEX))


def _exists(location: str | None) -> bool:
    with suppress(InputError):
        return bool(location and ("://" in location or Path(location).exists() or find_files(location)))
    return False


def _has_only_data(config: Config, in_memory: bool) -> bool:
    named = config.reduces_a_table or config.audit or config.judge.main
    if named or not (config.data.path or in_memory):
        return False
    run = RunFolder.find(Folder.at(config.output)) if config.output else None
    return not run or run.record.purpose not in ("audit", "reduction", "apply")


def _as_the_table_is(config: Config, overrides: Sequence[str]) -> Config:
    """Stored results say themselves which task and criteria they are for."""
    task, criteria = task_of_table(stored.open_table(config.logprobs) if config.logprobs else None, config)
    if touches(overrides, "task.criteria") and set(criteria) != set(config.task.criteria):
        raise InputError(f"`reduce` can't honour task.criteria: the stored results are for {', '.join(criteria)}.")
    if task.kind != config.task.kind and any(
        line.lstrip("+").startswith(("task=", "task.kind=")) for line in overrides
    ):
        raise InputError(f"`reduce` can't honour task={config.task.kind}: the stored results are {task.kind}.")
    check_methods(task, config.method)
    return replace(config, task=replace(config.task, kind=task.kind, criteria=list(criteria)))


def _in_default_folder(command: str, config: Config) -> Config:
    """The same work finds its folder again. Other work on the same data and judge gets one beside it, and its cache."""
    purpose = "apply" if command == "apply" else "table" if config.reduces_a_table and command == "reduce" else "audit"
    first, work = _default_name(purpose, config), work_digest(config, purpose)
    own = f"{first}-{work[:6]}"
    held = RunFolder.find(Folder.at(first))
    taken = held and held.record.has_results and (held.record.work or work_digest(held.config(), purpose)) != work
    if not RunFolder.find(Folder.at(own)) and (not taken or (command == "reduce" and purpose == "audit")):
        return replace(config, output=first)
    return replace(config, output=own, cache=config.cache or (None if command == "reduce" else within(first, "cache")))


def _default_name(purpose: str, config: Config) -> str:
    source = config.logprobs or config.data.path or "table"
    location = source if "://" in source else locate(source)[1]
    parts, identity = {
        "apply": (["applied"], config.audit),
        "table": (["reduced"], config.data.path),
        "audit": ([config.task.kind, Path(config.judge.main or "").name], config.judge.main),
    }[purpose]
    stem = Path(shown("data.path", source)).name.partition(".")[0]
    return "runs/" + re.sub(r"[^\w.]+", "-", "-".join([stem, *parts, digest([location, identity])[:6]])).strip("-")
