"""What may be saved or printed of the settings that can hold a key. Text is withheld unless it is listed here."""

import os
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from judge_ray.config import Config
from judge_ray.config.keys import among, leaves, mapped
from judge_ray.errors import InputError

WITHHELD = "WITHHELD"
ENGINE_ARGUMENTS = ("engine.args", "engine.main_args", "engine.assistant_args")
LOCATIONS = (
    *("data.path", "data.human_path", "logprobs", "audit", "output", "cache", "method.pairwise.reuse"),
    *("cluster.address", "judge.main", "judge.assistant"),
)
PLAIN_ARGUMENTS = {
    *("api", "tokenizer", "extra_body.model", "extra_body.reasoning_effort", "extra_body.reasoning.effort"),
    *("extra_body.service_tier", "extra_body.stop", "extra_body.verbosity", "extra_body.provider.order"),
    *("extra_body.provider.only", "dtype", "quantization", "kv_cache_dtype", "attn_implementation", "load_format"),
    *("attention_backend", "config_format", "distributed_executor_backend", "hf_overrides.head_dtype", "model_impl"),
    *("tokenizer_mode", "device_map"),
}
"""Engine arguments whose text is shown. Numbers, switches and paths that exist are shown for any argument."""
PLAIN_PATHS = r"|v\d+(alpha|beta)?\d?|api|openai|inference|compat|compatible-mode|compatibility|engines|serve"
PLAIN_OPTIONS = ("region", "scheme", "endpoint_override", "allow_bucket_creation", "retry_limit_seconds", "project_id")
USE_THE_ENVIRONMENT = "Give keys through the environment: HF_TOKEN, OPENAI_API_KEY, AWS_*."

_KEY_VARIABLE = re.compile(r"([A-Z][A-Z\d]*_)*(API)?(KEY|TOKEN|SECRET|PASSWORD)(_[A-Z\d]{1,12})*")
_HOLDS_A_KEY = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|SECRET|PASSWORD)$")
_SECRET_ARGUMENT = re.compile(r"[._-](token|api[_-]?key|secret|password|authorization)$", re.IGNORECASE)


def shown(key: str, value: Any) -> Any:
    """One plain value, as it may be saved or printed."""
    if not isinstance(value, str):
        return value
    if among(key, ENGINE_ARGUMENTS):
        argument = ".".join(key.split(".")[2:])
        if argument == "base_url":
            return _shown_address(value)
        if argument == "key_variable":
            return value if _KEY_VARIABLE.fullmatch(value) or value in os.environ else WITHHELD
        if argument not in PLAIN_ARGUMENTS and not os.path.exists(value):  # noqa: PTH110  (takes any text)
            return WITHHELD
    return _shown_uri(value) if "://" in value and among(key, (*LOCATIONS, *ENGINE_ARGUMENTS)) else value


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(mapped(shown, asdict(config)), sort_keys=False, allow_unicode=True, width=120)


def withheld(content: Any, key: str = "") -> set[str]:
    """The pieces of text that `shown` leaves out."""
    found: set[str] = set()

    def collect(key: str, value: Any) -> None:
        if (safe := shown(key, value)) != value and isinstance(value, str):
            pieces = {*re.split(r"[/?&=@#:\s]", value), *([value] if safe == WITHHELD else [])}
            found.update(each for piece in pieces if piece not in safe for each in (piece, unquote(piece)))

    mapped(collect, content, key)
    return {piece for piece in found if len(piece) >= 6}


def conceal(text: str, secrets: Iterable[str]) -> str:
    """Libraries and servers quote their arguments in errors and logs."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, WITHHELD)
    return text


def environment_keys(*more: object) -> dict[str, str]:
    """By variable. A short value, such as the `EMPTY` that local servers take, protects nothing."""
    found = {name: value.strip() for name, value in os.environ.items() if _HOLDS_A_KEY.search(name) or name in more}
    return {name: value for name, value in found.items() if len(value) >= 12 and not Path(value).is_absolute()}


def refuse_keys(config: Config) -> None:
    """A key where none can work is a mistake, and better named than withheld."""
    keys = environment_keys(*(value for key, value in leaves(config).items() if key.endswith(".key_variable")))

    def check(key: str, value: Any) -> None:
        for variable, secret in keys.items():
            if secret in f"{key} {value}" and secret not in withheld(value, key):
                raise InputError(f"{conceal(key, [secret])} holds the value of {variable}. {USE_THE_ENVIRONMENT}")
        if not isinstance(value, str):
            return
        argument = among(key, ENGINE_ARGUMENTS) and ".".join(key.split(".")[2:])
        if argument == "key_variable" and shown(key, value) != value:
            raise InputError(
                f"{key} must be the name of an environment variable, and not the key itself: one that is set here, "
                "or one such as MY_API_KEY or MY_TOKEN."
            )
        if argument == "base_url" and re.search(r"[@?#]", value):
            raise InputError(f"{key} has a user name or a query, where a key would show. {USE_THE_ENVIRONMENT}")
        password = (argument or among(key, LOCATIONS)) and re.match(r"\w+://[^/@]*:[^@]*@", value)
        if password or (argument and _SECRET_ARGUMENT.search(key)):
            raise InputError(f"{key} holds a secret. {USE_THE_ENVIRONMENT}")

    mapped(check, asdict(config))


def _shown_address(url: str) -> str:
    if not (match := re.fullmatch(r"(https?://[\w.:\[\]-]+)(/[^@?#]*)?", url)):
        return WITHHELD
    return match[1] + "/".join(
        step if re.fullmatch(PLAIN_PATHS, step) else WITHHELD for step in (match[2] or "").split("/")
    )


def _shown_uri(uri: str) -> str:
    place, mark, query = uri.partition("?")
    if not re.match(r"abfss?://[\w-]+@|gs://anonymous@", place):  # Azure names a container there.
        place = re.sub(r"://[^/]*@|://[^/]*:[^@]*@", f"://{WITHHELD}@", place)
    options = [
        each if each.partition("=")[0] in PLAIN_OPTIONS and "@" not in each else WITHHELD for each in query.split("&")
    ]
    return place + (mark and mark + "&".join(options))
