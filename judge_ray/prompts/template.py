"""Jinja templates: finding them, and finding what they read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from judge_ray.config.task import TaskConfig
from judge_ray.errors import InputError

BUILT_IN = Path(__file__).parent / "templates"
_JINJA = SandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_JINJA.globals.clear()  # Copied at every render, and `range` or `dict` may be the names of a user's columns.
_JINJA.filters["fromjson"] = lambda text: json.loads(text) if text else []
LISTS = ("anchors", "examples", "labels", "shown")
"""The variables that are lists. Whatever comes from an item is text."""


@dataclass(frozen=True)
class Variables:
    required: frozenset[str]
    optional: frozenset[str]
    """Tested by an `if`, so the template can do without them."""
    columns: frozenset[str]
    """Written as `column["My column"]`."""
    shows_labels: bool
    """Whether it takes a pair's labels from the arrangement, as in `first.label`."""


@cache
def compiled(source: str) -> jinja2.Template:
    return _JINJA.from_string(source)


def messages(source: str, context: Mapping[str, Any]) -> tuple[str | None, str]:
    """The system message, which a template writes with `{% set system %}`, and the user's."""
    module = compiled(source).make_module(dict(context))
    return str(getattr(module, "system", "")).strip() or None, str(module).strip()


def variables(name: str, source: str) -> Variables:
    try:
        tree = _JINJA.parse(source)
        names = meta.find_undeclared_variables(tree) - {"column"}
    except jinja2.TemplateSyntaxError as error:
        raise InputError(
            f"Template {name}, line {error.lineno}: {str(error.message).rstrip('.')}. "
            "Literal text that looks like Jinja goes between {% raw %} and {% endraw %}."
        ) from error
    if any(map(tree.find, (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport))):
        raise InputError(f"Template {name} refers to another file. A template must be one file.")
    lookups: list[nodes.Getitem | nodes.Getattr] = [*tree.find_all(nodes.Getitem), *tree.find_all(nodes.Getattr)]
    cells = [lookup for lookup in lookups if _name(lookup.node) == "column"]
    for loop in tree.find_all(nodes.For):
        if _name(loop.iter) in names - set(LISTS) or loop.iter in cells:
            raise InputError(
                f"Template {name}, line {loop.lineno}: a column is text, so this loop would go over its characters. "
                'For a column of lists, write {% for each in column["NAME"] | fromjson %}.'
            )
    tests = [each.test for each in tree.find_all(nodes.If)] + [each.test for each in tree.find_all(nodes.CondExpr)]
    tested = {_name(node) for test in tests for node in (test, *test.find_all(nodes.Name))}
    columns = frozenset(_column(name, cell) for cell in cells)
    shows_labels = any(_key(lookup) == "label" for lookup in lookups)
    return Variables(frozenset(names - tested), frozenset(names & tested), columns, shows_labels)


def _name(node: nodes.Node) -> str | None:
    return node.name if isinstance(node, nodes.Name) else None


def _key(lookup: nodes.Getitem | nodes.Getattr) -> Any:
    return lookup.attr if isinstance(lookup, nodes.Getattr) else getattr(lookup.arg, "value", None)


def _column(name: str, lookup: nodes.Getitem | nodes.Getattr) -> str:
    """Only the columns that a template names are read, and `column.items` would be the mapping's own method."""
    key = _key(lookup)
    if not isinstance(key, str) or (isinstance(lookup, nodes.Getattr) and hasattr(dict, key)):
        raise InputError(f'Template {name}, line {lookup.lineno}: name the column in quotes, as in column["notes"].')
    return key


def inline_templates(task: TaskConfig, switches: tuple[str, ...]) -> TaskConfig:
    """Reads the task's templates into it, so that it runs the same on any machine and in any later release.

    `switches` are the extras that are not templates.
    """
    sources = dict(task.templates)
    origins: dict[str, str] = {}

    def inline(reference: str) -> str:
        if reference in task.templates:
            return reference
        built_in = BUILT_IN / task.kind / f"{reference}.jinja"
        path = built_in if reference.isidentifier() and built_in.is_file() else Path(reference).expanduser()
        if origins.setdefault(path.stem, reference) != reference or path.stem in switches:
            raise InputError(f"The name {path.stem} is taken by another prompt of this run. Rename {reference}.")
        try:
            sources[path.stem] = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            choices = ", ".join(sorted(file.stem for file in (BUILT_IN / task.kind).glob("*.jinja")))
            raise InputError(
                f"Can't read the template {reference}: {error}. Give a UTF-8 Jinja file, or one of {choices}."
            ) from error
        return path.stem

    template = inline(task.template)
    extras = [extra if extra in switches else inline(extra) for extra in task.extras]
    return replace(task, template=template, extras=extras, templates=sources)
