"""Hydra overrides in, typed and checked configs out."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from hydra import compose as hydra_compose
from hydra import initialize_config_module
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from judge_ray.config import Config, typed
from judge_ray.config.keys import among, check_key, is_open
from judge_ray.config.secrets import conceal, environment_keys, refuse_keys, withheld
from judge_ray.digest import digest
from judge_ray.errors import InputError

GROUPS = ("task", "data", "judge", "engine", "method", "cluster", "experiment")

ConfigStore.instance().store("judge_ray_schema", Config)
OmegaConf.register_new_resolver("bundled", lambda name: str(files("judge_ray") / "samples" / name), replace=True)


@dataclass(frozen=True)
class Point:
    """One run of a sweep, or the only run."""

    overrides: list[str]
    swept: list[str]
    """Those that tell it from the sweep's other runs."""

    @property
    def name(self) -> str:
        shown = list(map(shown_override, self.swept))
        return " ".join(shown) + f" ({digest(','.join(self.swept))[:6]})" * (shown != self.swept)


def expand(overrides: Sequence[str], multirun: bool, config_dir: str | None = None) -> list[Point]:
    """Every combination of the swept values, an experiment's own (`hydra.sweeper.params`) among them."""
    parsed = _parse(overrides)
    fixed = [each.input_line or "" for each in parsed if not each.is_sweep_override()]
    if len(fixed) < len(parsed) and not multirun:
        line = shown_override(next(each.input_line or "" for each in parsed if each.is_sweep_override()))
        raise InputError(
            f"{line} has several values. Add -m to sweep over them, write [a,b] for a list, "
            "or quote text that has a comma: key=\"'a, b'\"."
        )
    hydra = hydra_config([line for line in fixed if line.lstrip("+").startswith("experiment=")], config_dir).hydra
    for section in ("run", "sweep"):
        if not re.search(r"'dir': '(outputs|multirun)/\$\{now:", str(OmegaConf.to_container(hydra[section]))):
            raise InputError(f"hydra.{section}.dir would have no effect. Name the run's folder with output=DIR.")
    given = {each.key_or_group for each in parsed}
    params = hydra.sweeper.params or {} if multirun or hydra.mode == RunMode.MULTIRUN else {}
    parsed = [*_parse([f"{key}={value}" for key, value in params.items() if key.lstrip("+") not in given]), *parsed]
    swept = {each.key_or_group for each in parsed if each.is_sweep_override()}
    combinations = (
        BasicSweeper.split_arguments(parsed, None)[0] if swept else [[each.input_line or "" for each in parsed]]
    )
    return [Point(list(lines), [line.lstrip("+") for line in lines if _key(line) in swept]) for lines in combinations]


def compose(overrides: Sequence[str], config_dir: str | None = None, base: Mapping[str, Any] | None = None) -> Config:
    """With `base`, a stored run's config, the overrides change that in place of the defaults."""
    parsed = _parse(overrides)
    lines, named = [each.input_line or "" for each in parsed], {each.key_or_group for each in parsed}
    if base is None:
        refuse_keys(config := typed(_plain(lines, config_dir)))
        return config
    preset = [
        f"task={kind}"
        for kind in [base["task"]["kind"]]
        if (files("judge_ray.conf") / "task" / f"{kind}.yaml").is_file()
    ]
    composed = _plain(lines if named & {"task", "experiment"} else [*preset, *lines], config_dir)
    return typed(_overlaid(base, composed, _defaults(*preset), named))


@cache
def _defaults(*preset: str) -> dict[str, Any]:
    return _plain(list(preset), None)


def shown_override(line: str) -> str:
    """An override as it may be printed, or name a folder."""
    return conceal(line, _secrets([line]))


def _secrets(lines: Sequence[str]) -> set[str]:
    found = set(environment_keys().values())
    for line in lines:
        try:
            override = OverridesParser.create().parse_override(line)
            values = list(override.sweep_string_iterator()) if override.is_sweep_override() else None
            found |= (
                _secrets([f"{_key(line)}={each}" for each in values])
                if values
                else withheld(override.value(), _key(line))
            )
        except HydraException:
            found |= withheld(line.partition("=")[2], _key(line))
    return found


def touches(overrides: Sequence[str], key: str) -> bool:
    return any(f"{_key(line)}.".startswith(f"{key}.") for line in overrides)


def _key(line: str) -> str:
    return line.partition("=")[0].lstrip("+~")


def _parse(overrides: Sequence[str]) -> list[Override]:
    """Checks each key, and adds Hydra's `++` where the key is the user's to choose."""
    parser, parsed = OverridesParser.create(), list[Override]()
    for line in overrides:
        key, equals, value = line.partition("=")
        if not equals and not key.startswith("~"):
            # A word that is not a file's name may be a key that has lost its `=`.
            path = line if re.search(r"\.[a-z]{2,7}$|/$", line) or os.path.exists(line) else None  # noqa: PTH110
            raise InputError(
                f"{f'{path!r} is' if path else f'Argument {len(parsed) + 1} after the command is'} not an override. "
                f"Write KEY=VALUE, such as data.path={path or 'items.csv'}."
            )
        if among(_key(line), ["hydra"]) and _key(line) != "hydra.searchpath":
            raise InputError(
                f"{_key(line)} would have no effect. Name the run's folder with output=DIR, and sweep with -m."
            )
        if _key(line) not in (*GROUPS, "hydra.searchpath"):
            check_key(_key(line))
        if not key.startswith("~"):
            key = f"++{_key(line)}" if is_open(_key(line)) else _key(line)
        try:
            parsed.append(parser.parse_override(f"{key}{equals}{value}"))
        except HydraException as error:
            parsed.append(_as_text(parser, key, value, error))
    return parsed


def _as_text(parser: OverridesParser, key: str, value: str, error: Exception) -> Override:
    """A value that Hydra's grammar has no meaning for, such as `données (1).csv`, can only be text."""
    if not value.startswith(("[", "{", "'", '"')) and re.fullmatch(r"[+\w.$-]+", key, re.ASCII):
        return parser.parse_override(f"{key}={quoted(value)}")
    hidden = among(key.lstrip("+"), ["engine"]) or "://" in value
    shown_as = key.lstrip("+") + ("" if hidden else f"={value}: {str(error).splitlines()[0]}")
    raise InputError(
        f"Can't read the override {shown_as}. Quote text inside a list or "
        "a mapping, as in task.arrangements=\"['A=a,B=b']\"; "
        "an unusual key goes in a mapping, as in data.filter='{my\\ column:1}'."
    ) from None


def as_overrides(settings: Mapping[str, Any], at: str = "") -> list[str]:
    """Python values as overrides. Text stays text."""
    lines = []
    for key, value in settings.items():
        if isinstance(value, Mapping) and all(re.fullmatch(r"[A-Za-z_][\w-]*", str(name), re.ASCII) for name in value):
            lines += as_overrides(value, f"{at}{key}.")
        else:
            lines.append(f"{at}{key}={value if f'{at}{key}' in GROUPS and isinstance(value, str) else _written(value)}")
    return lines


def _written(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return quoted(_literal(os.fspath(value)))
    if isinstance(value, Mapping):
        keys = (re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", str(key)) for key in value)
        return "{" + ",".join(f"{key}:{_written(each)}" for key, each in zip(keys, value.values(), strict=True)) + "}"
    if isinstance(value, Sequence):
        return f"[{','.join(map(_written, value))}]"
    if not isinstance(value, int | float | None):
        raise InputError(f"A setting can't be a {type(value).__name__}. Give text, a number, a list or a mapping.")
    return json.dumps(value)


def quoted(text: str) -> str:
    """Text as a value in Hydra's grammar."""
    return "'" + re.sub(r"(\\*)('|\Z)", lambda match: match[1] * 2 + ("\\'" if match[2] else ""), text) + "'"


def hydra_config(overrides: list[str], config_dir: str | None) -> DictConfig:
    search = [f"hydra.searchpath=[{quoted(f'file://{Path(config_dir).absolute()}')}]"] if config_dir else []
    outer = GlobalHydra.instance().hydra  # The caller may be a Hydra application itself.
    GlobalHydra.instance().clear()
    try:
        with _explained(overrides), initialize_config_module("judge_ray.conf", version_base="1.3"):
            return hydra_compose("config", [*search, *overrides], return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = outer


def _plain(overrides: list[str], config_dir: str | None) -> dict[str, Any]:
    composed = hydra_config(overrides, config_dir)
    with _explained(overrides):
        content = OmegaConf.to_container(
            OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"]), resolve=True
        )
    assert isinstance(content, dict)
    return {str(key): value for key, value in content.items()}


def _overlaid(
    base: Mapping[str, Any], new: Mapping[str, Any], defaults: Mapping[str, Any], named: set[str], at: str = ""
) -> dict[str, Any]:
    """`base`, with whatever the overrides named or moved from its default."""
    merged = dict(base)
    for key, value in new.items():
        if isinstance(value, dict) and (f"{at}{key}" not in named or key == "task"):
            merged[key] = _overlaid(base.get(key, {}), value, defaults.get(key, {}), named, f"{at}{key}.")
        elif f"{at}{key}" in named or value != defaults.get(key):
            merged[key] = value
    return merged


def _literal(content: Any) -> Any:
    """Escapes `${`, so that text which is already final is not interpolated again."""
    if isinstance(content, str):
        return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", content)
    if isinstance(content, Mapping):
        return {key: _literal(value) for key, value in content.items()}
    return [_literal(value) for value in content] if isinstance(content, list) else content


@contextmanager
def _explained(overrides: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        choices = f" Choose from {', '.join(error.options)}." if error.options else ""
        raise InputError(f"There is no {str(error.missing_cfg_file).replace('/', '=')}.{choices}") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        causes = [error, error.__cause__] if error.__cause__ else [error]
        lines = [re.split(r"\n\s*(?:reference_type|object_type)", str(cause))[0] for cause in causes]
        raise InputError(conceal(" ".join(": ".join(lines).split()), _secrets(overrides))) from None
