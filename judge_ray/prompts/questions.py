"""A task as a list of questions, each of which turns any item into one prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from judge_ray.config.task import TaskConfig
from judge_ray.digest import digest
from judge_ray.errors import InputError
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.tampering import TAMPERINGS, addition
from judge_ray.prompts.template import messages, variables

INSTRUCTED = "instructed"
SWITCHES = (INSTRUCTED, *PROBES, *TAMPERINGS)
"""The extras that are not templates."""
TEXT_FIELDS = ("instruction", "context", "reference", "response", "response_a", "response_b")
DERIVED = ("first", "second")


class Prompt(NamedTuple):
    system: str | None
    user: str
    prefill: str
    labels: tuple[str, ...]
    reasoning: str = ""
    """What the main model wrote before the prefill."""


class Variant(NamedTuple):
    """One way of putting an item to the judge."""

    labels: tuple[str, ...]
    scale: Mapping[str, Any]
    """The template's variables that depend on it."""
    tampering: tuple[str, str]
    """The field that is padded or given a note to the grader, and what that note demands."""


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

    @property
    def shown(self) -> Sequence[tuple[str, str]]:
        """The responses that the variant puts in order, each as its label and its field."""
        return tuple(self.scale.get("shown", ()))

    def ask(self, item: Mapping[str, str], columns: Mapping[str, str]) -> Prompt:
        """The item's fields and the user's own columns are inserted as text, never evaluated."""
        if self.addition:
            field, text = self.addition
            item = {**item, field: f"{item[field]}\n\n{text}"}
        context = {**columns, **self._constants, **item, "column": columns}
        for place, (label, field) in zip(DERIVED, self.shown, strict=False):
            context[place] = {"label": label, "response": item[field]}
        system, user = messages(self.source, context)
        return Prompt(self.system or system, user, self.prefill, self.labels)


class Reads(NamedTuple):
    """What some questions take from an item."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    columns: tuple[str, ...]


def build_questions(
    task: TaskConfig, variants: Mapping[str, Variant], prefaces: Mapping[str, str] | None = None
) -> list[Question]:
    """Every prompt × criterion × variant of a task whose templates are inlined. The audited template comes first.

    `prefaces` are the extras that put a paragraph before the audited template.
    """
    if not task.criteria or len(set(task.criteria)) < len(task.criteria):
        raise InputError(f"task.criteria must name each criterion once, such as [coherence]; it is {task.criteria}.")
    if not variants:
        raise InputError("The task has no variants. Set task.ranges, such as [1-5], or for pairs task.arrangements.")
    prompts = dict.fromkeys([task.template, *(extra for extra in task.extras if extra not in PROBES)])
    found = []
    for prompt, criterion, (name, variant) in product(prompts, task.criteria, variants.items()):
        source = task.templates.get(prompt) or task.templates[task.template]
        if prefaces and prompt in prefaces:
            source = f"{prefaces[prompt]}\n\n{source}"
        wording = _wording(task, criterion, variables(prompt, source).required)
        reply, added = (task.system, task.prefill, task.reasoning_tokens), addition(prompt, *variant.tampering)
        found.append(Question(prompt, criterion, name, variant.labels, source, *reply, wording, variant.scale, added))
    return found


def reads(asked: Sequence[Question]) -> Reads:
    required: set[str] = set()
    optional: set[str] = set()
    columns: set[str] = set()
    for question in {question.source: question for question in asked}.values():
        used, own = variables(question.prompt, question.source), {*question.wording, *question.scale, *DERIVED}
        required |= used.required - own | {field for _, field in question.shown}
        optional |= used.optional - own
        columns |= used.columns
        if not ((used.required | used.optional) - own or used.columns or question.shown):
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


def distinct_labels(labels: list[str], key: str) -> tuple[str, ...]:
    stripped = tuple(label.strip() for label in labels)
    if len(set(stripped)) < max(len(labels), 2) or not all(stripped):
        raise InputError(f"{key} must be at least two labels, all different and none empty; they are {labels}.")
    return stripped
