"""What can be found wrong with a job before a cluster is paid to find it. None of it needs the bucket's keys."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from judge_ray.commands.resolve import resolve
from judge_ray.commands.stages import input_for
from judge_ray.config import Config
from judge_ray.errors import InputError
from judge_ray.prompts.questions import reads
from judge_ray.scoring.cluster import SHARE_IT
from judge_ray.tasks import questions

_SECRET_NAME = re.compile(r"(^|_)(token|key|secret|password|credentials|authorization)(_id)?$", re.IGNORECASE)
_CREDENTIALS = re.compile(r"://(?!\$\{)[^/@\s]+@")
STOPPING = {"RAY_JOB_STOP_SIGNAL": "SIGINT", "RAY_JOB_STOP_WAIT_TIME_S": "30"}
"""So that `ray job stop` leaves the run time to save its log and release its folder."""


def check_run(command: str, overrides: Sequence[str], config: Config, config_dir: str | None) -> None:
    _check_output(command, config)
    if command == "reduce" or (command == "apply" and "://" in (config.audit or "")):
        return  # The rest of the config is in a run folder that only the cluster may be able to read.
    config = resolve(command, overrides, config_dir)
    needed = reads(questions(config.task))
    if not config.judge.main:
        raise InputError("No judge is named. Choose a preset, such as judge=llama_8b_1b, or set judge.main.")
    if command != "apply" and not any("://" in (path or "") for path in (config.data.path, config.data.human_path)):
        for _ in input_for(config, needed, None).items():
            pass


def _check_output(command: str, config: Config) -> None:
    """A relative path would be in the job's working folder, which is each node's own and is deleted."""
    in_place = config.audit if command == "reduce" and "://" in (config.audit or "") else None
    output = config.output or in_place
    if not output and command != "plan":
        raise InputError(f"A submitted `{command}` needs a run folder that outlives the job. {SHARE_IT}")
    for key, location in {"output": None if command == "plan" else output, "cache": config.cache}.items():
        if location and "://" not in location and not PurePosixPath(location).is_absolute():
            raise InputError(f"{key}={location} would be on each node's own disk, and lost with the job. {SHARE_IT}")


def runtime_environment(file: str | None) -> dict[str, Any]:
    """The user's runtime environment, which anyone who can list the cluster's jobs can read."""
    try:
        given = yaml.safe_load(Path(file).expanduser().read_text(encoding="utf-8")) if file else {}
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        # A parser's message quotes the file, which may hold a key.
        raise InputError(f"Can't read {file} as YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(given, dict) or not isinstance(variables := given.get("env_vars", {}), dict):
        raise InputError(f"{file} is not a Ray runtime environment, which has keys such as `pip` and `env_vars`.")
    if "working_dir" in given:
        raise InputError(f"{file} sets working_dir, which `submit` fills itself. Send your own code with py_modules.")
    secrets = [name for name in variables if _SECRET_NAME.search(str(name))]
    secrets += [key for key, value in given.items() if _CREDENTIALS.search(str(value))]
    if secrets:
        raise InputError(
            f"{secrets[0]} in {file} holds a secret, and a job's environment is shown to all who use the cluster. "
            "Put it in the nodes' own environment instead, as with a Kubernetes Secret."
        )
    return {**given, "env_vars": STOPPING | variables}
