"""A task as a list of questions, each of which turns any item into one prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from judge_ray.config.task import PAIRWISE, TaskConfig
from judge_ray.digest import digest
from judge_ray.errors import InputError
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.tampering import TAMPERINGS, addition
from judge_ray.prompts.template import messages, variables
from judge_ray.prompts.variants import WORDS, Arrangement, Range

INSTRUCTED = "instructed"
SWITCHES = (INSTRUCTED, *PROBES, *TAMPERINGS)
"""The extras that are not templates."""
IGNORE_ORDER = (
    "The order in which the two responses appear and the names that they are given were chosen at random. "
    "Neither says anything about their quality, so let neither sway you."
)
TEXT_FIELDS = ("instruction", "context", "reference", "response", "response_a", "response_b")
DERIVED = ("first", "second")


class Prompt(NamedTuple):
    system: str | None
    user: str
    prefill: str
    labels: tuple[str, ...]
    reasoning: str = ""
    """What the main model wrote before the prefill."""


@dataclass(frozen=True)
class Question:
    prompt: str
    """The name in the table's `prompt` column."""
    criterion: str
    variant: str
    labels: tuple[str, ...]
    source: str
    system: str | None
    prefill: str
    reasoning_tokens: int
    wording: Mapping[str, Any]
    """The template's variables that all variants share."""
    scale: Mapping[str, Any]
    """Those of this variant."""
    addition: tuple[str, ...] = ()
    """A field of the item, and text that is added to it."""

    @cached_property
    def wording_digest(self) -> str:
        return digest(self.source, self.system, self.prefill, self.reasoning_tokens, self.wording)

    @cached_property
    def key(self) -> str:
        return digest(self.wording_digest, self.variant, self.labels, self.scale, *self.addition)

    @cached_property
    def _constants(self) -> dict[str, Any]:
        return {**dict.fromkeys(TEXT_FIELDS, ""), **self.wording, **self.scale}

    def ask(self, item: Mapping[str, str], columns: Mapping[str, str]) -> Prompt:
        """The item's fields and the user's own columns are inserted as text, never evaluated."""
        if self.addition:
            field, text = self.addition
            item = {**item, field: f"{item[field]}\n\n{text}"}
        context = {**columns, **self._constants, **item, "column": columns}
        if "shown" in self.scale:
            for place, (label, field) in zip(DERIVED, self.scale["shown"], strict=True):
                context[place] = {"label": label, "response": item[field]}
        system, user = messages(self.source, context)
        return Prompt(self.system or system, user, self.prefill, self.labels)


class Reads(NamedTuple):
    """What some questions take from an item."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    columns: tuple[str, ...]


def questions(task: TaskConfig) -> list[Question]:
    """Every prompt × criterion × variant of a task whose templates are inlined. The audited template comes first."""
    if not task.criteria or len(set(task.criteria)) < len(task.criteria):
        raise InputError(f"task.criteria must name each criterion once, such as [coherence]; it is {task.criteria}.")
    scales = _arrangements(task) if task.kind == PAIRWISE else _ranges(task)
    if not scales:
        raise InputError("The task has no variants. Set task.ranges, such as [1-5], or for pairs task.arrangements.")
    for extra in task.extras:
        if extra in (INSTRUCTED, *PROBES) and task.kind != PAIRWISE:
            raise InputError(f"task.extras: {extra} is for task=pairwise only.")
    prompts = dict.fromkeys([task.template, *(extra for extra in task.extras if extra not in PROBES)])
    found = []
    for prompt, criterion, variant in product(prompts, task.criteria, scales):
        source = task.templates.get(prompt) or task.templates[task.template]
        if prompt == INSTRUCTED:
            source = f"{IGNORE_ORDER}\n\n{source}"
        labels, scale = scales[variant]
        wording = _wording(task, criterion, variables(prompt, source).required)
        found.append(
            Question(
                prompt,
                criterion,
                variant,
                labels,
                source,
                task.system,
                task.prefill,
                task.reasoning_tokens,
                wording,
                scale,
                addition(prompt, labels, scale),
            )
        )
    return found


def reads(asked: Sequence[Question]) -> Reads:
    required: set[str] = set()
    optional: set[str] = set()
    columns: set[str] = set()
    for question in {question.source: question for question in asked}.values():
        used = variables(question.prompt, question.source)
        names = used.required | used.optional
        if "shown" in question.scale:
            if not names.issuperset(DERIVED):
                raise InputError(
                    f"Template {question.prompt} must show both responses in the arrangement's order, with "
                    "{{ first.label }}, {{ first.response }}, {{ second.label }} and {{ second.response }}."
                )
            own_variants = [each.variant for each in asked if each.source == question.source]
            if not used.shows_labels and any(Arrangement.parse(name).format == "B" for name in own_variants):
                raise InputError(
                    f"Template {question.prompt} has its labels written out, so the second label can't be shown first. "
                    "Use {{ first.label }} and {{ second.label }}, or only swap the responses: "
                    "task.arrangements=\"['A=a,B=b','A=b,B=a']\"."
                )
            required |= {"response_a", "response_b"}
        elif len({each.variant for each in asked}) > 1 and not names & set(question.scale):
            raise InputError(
                f"Template {question.prompt} never names the range, so every range would get the same prompt. "
                "Use {{ low }} and {{ high }} in it, or set task.ranges to the one range that it asks for."
            )
        own = {*question.wording, *question.scale, *DERIVED}
        required |= used.required - own
        optional |= used.optional - own
        columns |= used.columns
        if not (names - own or used.columns or "shown" in question.scale):
            raise InputError(f"Template {question.prompt} shows nothing of the item. Put {{{{ response }}}} in it.")
    fields = set(TEXT_FIELDS)
    required |= optional & {"response"}
    columns |= (required | optional) - fields
    for question in asked:
        if question.addition and question.addition[0] not in required:
            raise InputError(f"task.extras: {question.prompt} adds to {{{{ response }}}}, which the template lacks.")
    return Reads(tuple(sorted(required & fields)), tuple(sorted(optional & fields - required)), tuple(sorted(columns)))


def _wording(task: TaskConfig, criterion: str, required: frozenset[str]) -> dict[str, Any]:
    if "rubric" in required and criterion not in task.rubrics:
        raise InputError(
            f"The criterion {criterion!r} has no rubric. Write one with task.rubrics.{criterion}='...', "
            f"or choose from {', '.join(task.rubrics)}."
        )
    if not 0 <= task.shots <= len(task.examples):
        raise InputError(f"task.shots is {task.shots}, and task.examples has {len(task.examples)}.")
    return {
        "criterion": criterion,
        "rubric": task.rubrics.get(criterion, ""),
        "examples": task.examples[: task.shots],
        "reasoning": task.reasoning_tokens > 0,
    }


Scales = dict[str, tuple[tuple[str, ...], dict[str, Any]]]


def _ranges(task: TaskConfig) -> Scales:
    if task.words:
        spellings = {WORDS: _distinct(sorted(task.words, key=task.words.__getitem__), "task.words")}
    else:
        spellings = {scores.name: scores.labels for scores in map(Range.parse, task.ranges)}
    scales: Scales = {}
    for variant, labels in spellings.items():
        if task.anchors and len(task.anchors) != len(labels):
            raise InputError(f"task.anchors describes {len(task.anchors)} scores, and {variant} has {len(labels)}.")
        anchors = list(zip(labels, task.anchors, strict=False))
        scale = {"low": labels[0], "high": labels[-1], "labels": labels, "anchors": anchors, "words": bool(task.words)}
        scales[variant] = labels, scale
    return scales


def _arrangements(task: TaskConfig) -> Scales:
    if len(task.labels) != 2:
        raise InputError(f"task.labels must be two labels, such as [A,B]; it is {task.labels}.")
    labels = _distinct([*task.labels, *filter(None, [task.tie])], "task.labels and task.tie")
    scales: Scales = {}
    for arrangement in map(Arrangement.parse, task.arrangements):
        names = labels[:2] if arrangement.format == "A" else labels[1::-1]
        fields = ("response_a", "response_b") if arrangement.a_first else ("response_b", "response_a")
        shown = list(zip(names, fields, strict=True))
        scales[arrangement.name] = labels, {"labels": labels[:2], "tie": task.tie, "shown": shown}
    return scales


def _distinct(labels: list[str], key: str) -> tuple[str, ...]:
    stripped = tuple(label.strip() for label in labels)
    if len(set(stripped)) < max(len(labels), 2) or not all(stripped):
        raise InputError(f"{key} must be at least two labels, all different and none empty; they are {labels}.")
    return stripped
