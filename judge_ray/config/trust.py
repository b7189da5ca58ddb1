"""A run folder may come from anyone, so its settings can't choose code to run, a secret to read, or where one goes."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from judge_ray.arrays import ASSISTANT, MAIN
from judge_ray.config import Config
from judge_ray.config.identity import SPEED_ARGUMENTS
from judge_ray.config.keys import among, flattened, leaves
from judge_ray.config.secrets import ENGINE_ARGUMENTS, LOCATIONS, WITHHELD, shown
from judge_ray.errors import InputError

BUILT_IN = ("judge_ray.engines.embedded", "judge_ray.engines.vllm", "judge_ray.engines.openai")
TRUSTED_ENGINES = "JUDGE_RAY_ENGINES"
INERT_ARGUMENTS = SPEED_ARGUMENTS | {
    *("dtype", "quantization", "kv_cache_dtype", "attn_implementation", "attention_backend", "hf_overrides", "seed"),
    *("config_format", "distributed_executor_backend", "tokenizer_mode", "max_logprobs", "disable_log_stats"),
}
"""A local engine's arguments that load no code, as long as their text is one word and so names no module or file."""


def named_addresses(command: Config) -> set[str]:
    """Those that this command or its environment names."""
    named = [value for key, value in leaves(command).items() if re.fullmatch(r"engine\.\w*args\.base_url", key)]
    return {str(url).rstrip("/") for url in (*named, os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1")}


def with_named_addresses(config: Config, command: Config) -> Config:
    """An address that was saved in part is the one that is named now, if the rest agrees."""
    whole = {shown("engine.args.base_url", url): url for url in named_addresses(command)}

    def restored(arguments: dict[str, Any]) -> dict[str, Any]:
        saved = str(arguments.get("base_url")).rstrip("/")
        return arguments | {"base_url": whole[saved]} if WITHHELD in saved and saved in whole else arguments

    sections = {name: restored(getattr(config.engine, name)) for name in ("args", "main_args", "assistant_args")}
    return replace(config, engine=replace(config.engine, **sections))  # type: ignore[arg-type]


def check_engine(config: Config, command: Config, folder: object) -> None:
    """`config` has what `folder` stored, and `command` only what was said this time."""
    module, said = config.engine.module, leaves(command)
    if module not in (*BUILT_IN, command.engine.module, *os.environ.get(TRUSTED_ENGINES, "").split(",")):
        raise _untrusted(folder, "an engine that is not built in", "engine.module", module)
    for key, value in _arguments_in_force(config):
        argument = key.split(".")[2]
        if any(said.get(".".join([section, *key.split(".")[2:]]), ...) == value for section in ENGINE_ARGUMENTS):
            continue
        if WITHHELD in str(value):
            raise InputError(f"{folder} doesn't keep all of {key}, which could hold a key. Add {key}=… as audited.")
        if argument == "base_url":
            if not _is_loopback(str(value)) and str(value).rstrip("/") not in named_addresses(command):
                raise _untrusted(folder, "an address that would get your key and your items", key, value)
        elif argument == "key_variable":
            if value != "OPENAI_API_KEY" or config.judge.assistant:
                raise _untrusted(folder, "the variable whose value is sent as a key", key, value)
        elif module in BUILT_IN[:2] and not (
            argument in INERT_ARGUMENTS and re.fullmatch(r"[\w{}\[\], +-]*(\.\d+)?", str(value))
        ):
            raise _untrusted(folder, "an argument that could load code", key, value)
    for template in {config.task.template} - {*config.task.templates, command.task.template}:
        if Path(template).expanduser().is_file():
            raise _untrusted(folder, "a file of this machine as its template", "task.template", template)


def check_locations(config: Config, command: Config, folder: object) -> None:
    """An object store's keys sign every request, to whichever server a URI's options name."""

    def servers(settings: Config) -> dict[str, tuple[str, str]]:
        places = ((key, str(value)) for key, value in leaves(settings).items() if among(key, LOCATIONS))
        return {
            server: (key, uri)
            for key, uri in places
            for server in re.findall(r"endpoint_override=([^&]*)", unquote(uri))
        }

    for server, setting in servers(config).items():
        if server not in servers(command):
            raise _untrusted(folder, "a server for your object store's keys", *setting)


def _arguments_in_force(config: Config) -> Iterator[tuple[str, Any]]:
    for role in (MAIN, ASSISTANT):
        if getattr(config.judge, role):
            own = getattr(config.engine, f"{role}_args")
            yield from flattened(
                {key: value for key, value in config.engine.args.items() if key not in own}, "engine.args."
            )
            yield from flattened(own, f"engine.{role}_args.")


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _untrusted(folder: object, what: str, key: str, value: Any) -> InputError:
    setting = f"{key}={shown(key, value)}"
    return InputError(f"{folder} names {what}, which a stored folder may not choose. If you trust it, add {setting}")
