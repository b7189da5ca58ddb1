"""Which of the user's columns serves as which field."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Protocol

from judge_ray.config.data import DataConfig
from judge_ray.data.batch import plain
from judge_ray.data.chat import is_chat
from judge_ray.data.survey import Survey
from judge_ray.data.values import flat
from judge_ray.errors import InputError

TEXTS = ("instruction", "context", "response", "response_a", "response_b", "reference")
SYSTEMS = ("system", "system_a", "system_b")
VERDICTS = ("verdict_ab", "verdict_ba")
FIELDS = ("id", *TEXTS, "human", "group", "split", *SYSTEMS, *VERDICTS, "turn")
OTHER_NAMES = {
    "response": ("messages", "conversation", "conversations"),
    "response_a": ("chosen", "conversation_a"),
    "response_b": ("rejected", "conversation_b"),
    "system_a": ("model_a",),
    "system_b": ("model_b",),
}
PAIR_LABELS = ("label", "winner")
WINNERS: dict[tuple[str, ...], float] = {("chosen", "rejected"): 1.0, ("rejected", "chosen"): 0.0}


@dataclass(frozen=True)
class LaterLabels:
    """What reading the items must know of labels that are kept apart from them."""

    labelled: frozenset[str] = frozenset()
    """The ids that a sample counts as labelled."""
    expected: tuple[tuple[str, str], ...] = ()
    """Ids that some row of the input must have, each with the place that names it."""
    columns: frozenset[str] = frozenset()
    """Named columns of labels that the input itself may lack."""


NO_LABELS = LaterLabels()


class Spelling(Protocol):
    """Turns a cell, as a word in lower case, into a number. None is an empty cell."""

    def label(self, word: str, decimal_comma: bool) -> float | None: ...

    def score(self, word: str, decimal_comma: bool) -> float | None: ...

    def verdict(self, word: str, decimal_comma: bool) -> float | None:
        """A judge's own label, which is also None where its reply can't be parsed."""


@dataclass(frozen=True)
class ItemShape:
    """The fields of a task's items, and how their labels are written."""

    task: str
    responses: tuple[str, ...]
    systems: tuple[str, ...]
    """For each response, the field that names its author."""
    spelling: Callable[[DataConfig], Spelling]
    ignored: tuple[str, ...] = ()
    """Fields that only other tasks have."""
    other_tasks: tuple[tuple[str, str], ...] = ()
    """A field that marks data as meant for another task, and that task."""
    label_columns: tuple[str, ...] = ()
    """Usual names for the column of human labels."""


@dataclass(frozen=True)
class Need:
    """What the next stage wants of each item. Ids and groups don't depend on which text it asks for."""

    shape: ItemShape
    criteria: tuple[str, ...] = ()
    """Those whose human labels are wanted."""
    required: tuple[str, ...] = ()
    """Text fields that the template can't do without."""
    optional: tuple[str, ...] = ()
    """Text fields that are taken if the file has them."""
    columns: tuple[str, ...] = ()
    """The user's own columns that are wanted as text."""
    source: bool = False
    """Whether to keep all of the user's columns."""
    later: LaterLabels = NO_LABELS

    @property
    def responses(self) -> tuple[str, ...]:
        return self.shape.responses


@dataclass(frozen=True)
class ColumnLayout:
    fields: dict[str, str]
    """By field that the input has, its column."""
    texts: tuple[str, ...]
    """The text fields that the input has. A conversation brings its own instruction."""
    human: dict[str, str]
    """By criterion, its column of labels."""
    winner: float | None
    """The label of every pair, where the columns' names state it."""
    scores: dict[str, str]


def mapped_fields(data: DataConfig) -> dict[str, str | None]:
    """None for a field that the user has turned off."""
    for field in flat(data.columns).keys() - FIELDS:
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(field, FIELDS, n=1))
        raise InputError(
            f"data.columns.{field} is not a field.{guess} The fields are {', '.join(FIELDS)}. "
            "A criterion's human labels are mapped by data.human.CRITERION=COLUMN."
        )
    return {field: None if column in (None, "", "null") else str(column) for field, column in data.columns.items()}


def stated_paths(data: DataConfig, need: Need) -> list[str]:
    """The columns that the user has named."""
    stated = [*mapped_fields(data).values(), *data.human.values(), *flat(data.scores).values(), *flat(data.filter)]
    return [str(path) for path in (*stated, *need.columns) if path]


def known_paths(data: DataConfig, need: Need) -> set[str]:
    """Every column that would be used if the input had it."""
    human = mapped_fields(data).get("human") or "human"
    usual = [*FIELDS, *PAIR_LABELS, "prompt", *(name for names in OTHER_NAMES.values() for name in names)]
    return {*usual, *stated_paths(data, need), *need.criteria, *(f"{human}.{name}" for name in need.criteria)}


def find_layout(data: DataConfig, need: Need, survey: Survey) -> ColumnLayout:
    _check_named_columns(data, need, survey)
    fields = _find_fields(data, need, survey)
    responses = [fields[field] for field in need.responses if field in fields]
    chat = any(is_chat(survey.examples.get(column)) for column in responses)
    winner = WINNERS.get(tuple(map(plain, responses)))
    if (chat or winner is not None) and "instruction" not in fields | data.columns and survey.has("prompt"):
        fields["instruction"] = "prompt"
    texts = tuple(field for field in TEXTS if field in fields or (chat and field == "instruction"))
    for field in need.required:
        if field not in texts:
            advice = f"Say which one holds it: data.columns.{field}=COLUMN."
            for mark, kind in need.shape.other_tasks if field in need.responses else ():
                if column := survey.first(mark, *OTHER_NAMES.get(mark, ())):
                    advice += f" To judge {column!r} instead, write task={kind}."
            survey.require(field, f"which the {need.shape.task} prompt needs", advice)
            raise InputError(f"The {need.shape.task} prompt needs the field {field}, which is not in use. {advice}")
    human = find_human(data, need, survey, usual=winner is None)
    unlabelled = mapped_fields(data).get("human", "") is None
    return ColumnLayout(fields, texts, human, None if human or unlabelled else winner, _score_columns(data))


def _check_named_columns(data: DataConfig, need: Need, survey: Survey) -> None:
    mapped = {field: column for field, column in mapped_fields(data).items() if column}
    for field, kind in need.shape.other_tasks:
        if field in mapped and need.responses[0] not in mapped:
            raise InputError(f"data.columns.{field} belongs to the other task. Write task={kind}, or remove it.")
    groups = {"columns": mapped, "human": data.human, "scores": flat(data.scores)}
    for group, columns in (groups | {"filter": {column: column for column in flat(data.filter)}}).items():
        for key, column in columns.items():
            if not ("human" in (group, key) and (not need.criteria or str(column) in need.later.columns)):
                survey.require(str(column), f"which data.{group}.{key} names")
    for column in need.columns:
        survey.require(column, "which the template or a breakdown uses")


def _find_fields(data: DataConfig, need: Need, survey: Survey) -> dict[str, str]:
    mapped = mapped_fields(data)
    taken = {plain(column) for field, column in mapped.items() if column and field in TEXTS}
    fields = {}
    for field in FIELDS:
        if field == "human" or field in need.shape.ignored:
            continue
        if column := mapped.get(field):
            fields[field] = column
        elif field not in mapped and field != "turn":
            names = [name for name in (field, *OTHER_NAMES.get(field, ())) if name not in taken]
            if column := survey.first(*names):
                fields[field] = column
    return fields


def find_human(data: DataConfig, need: Need, survey: Survey, usual: bool = True) -> dict[str, str]:
    """By criterion, the column of human labels in the surveyed file. With `usual`, the task's usual names count."""
    mapped = mapped_fields(data).get("human", "")
    if mapped is None:
        return {}
    general = survey.first(mapped or "human", "human" if mapped in need.later.columns else None)
    nested = isinstance(survey.examples.get(general or ""), dict)
    judged = set(flat(data.scores).values())
    found = {}
    for criterion in need.criteria:
        names = [data.human.get(criterion), f"{general}.{criterion}" if nested else None]
        alone = len(need.criteria) == 1
        names += [general if alone and not nested else None, None if criterion in judged else criterion]
        names += need.shape.label_columns if alone and usual else ()
        if column := survey.first(*names):
            found[criterion] = column
    missing = [criterion for criterion in need.criteria if criterion not in found]
    unused = [f"data.human.{name}" for name in data.human if name not in need.criteria]
    if missing and (unused or (general and not found)):
        raise InputError(
            f"{survey.file}: {unused[0] if unused else repr(general)} can't be matched to the criteria "
            f"{', '.join(missing)}. Map each with data.human.{missing[0]}=COLUMN, "
            "or go without labels with data.columns.human=null."
        )
    return found


def _score_columns(data: DataConfig) -> dict[str, str]:
    """A range can't follow a dot in a Hydra key, so `coherence_1-5` stands for `coherence.1-5`."""
    return {re.sub(r"_(-?\d+--?\d+)$", r".\1", name): str(column) for name, column in flat(data.scores).items()}
