"""Settings by their dotted keys: which exist, which are the user's to choose, and which differ between two configs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from difflib import get_close_matches
from functools import cache
from typing import Any

from judge_ray.config import Config
from judge_ray.errors import InputError


def leaves(config: Config) -> dict[str, Any]:
    return dict(flattened(asdict(config)))


def flattened(content: Mapping[str, Any], at: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, Mapping) and value:
            yield from flattened(value, f"{at}{key}.")
        else:
            yield f"{at}{key}", value


def mapped(function: Callable[[str, Any], Any], content: Any, key: str = "") -> Any:
    """`content` with `function` applied to each plain value and its dotted key. A list's elements share their key."""
    if isinstance(content, Mapping):
        return {name: mapped(function, value, f"{key}.{name}".lstrip(".")) for name, value in content.items()}
    return [mapped(function, each, key) for each in content] if isinstance(content, list) else function(key, content)


def among(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def changed(old: Config, new: Config) -> list[str]:
    before, after = leaves(old), leaves(new)
    return [key for key in after | before if before.get(key, {}) != after.get(key, {})]


def is_open(key: str) -> bool:
    """Whether the key is, or lies within, a mapping whose keys the user chooses."""
    return among(key, (name for name, value in schema().items() if value == {}))


def check_key(key: str) -> None:
    within = any(among(name, [key]) or (value == [] and among(key, [name])) for name, value in schema().items())
    if within or is_open(key):
        return
    same_ending = [name for name in schema() if name.rpartition(".")[2] == key.rpartition(".")[2]]
    close = get_close_matches(key, schema(), n=1, cutoff=0.75) or same_ending
    section = key.rpartition(".")[0]
    siblings = {name.removeprefix(f"{section}.").partition(".")[0] for name in schema() if among(name, [section])}
    hint = f"Did you mean {close[0]}?" if close else "See `judge-ray COMMAND --cfg`."
    raise InputError(
        f"There is no setting {key}. {hint}" + (f" {section} has {', '.join(sorted(siblings))}." if siblings else "")
    )


@cache
def schema() -> dict[str, Any]:
    """Every setting, with its default."""
    return leaves(Config())
