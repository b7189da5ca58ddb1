"""The judge gives one response a score."""

import re
from typing import TYPE_CHECKING

from judge_ray.config import Config
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import PAIRWISE, POINTWISE, TaskConfig
from judge_ray.data.labels import Numbers
from judge_ray.data.layout import VERDICTS, ItemShape
from judge_ray.data.values import flat
from judge_ray.errors import InputError
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.questions import INSTRUCTED, Question, Variant, build_questions, distinct_labels
from judge_ray.prompts.template import variables
from judge_ray.prompts.variants import ALL, WORDS, Range

if TYPE_CHECKING:
    from judge_ray.analyses.analyst import Analyst
    from judge_ray.reduce.reducer import Reducer
    from judge_ray.report.page import Presenter


class Pointwise:
    kind = POINTWISE
    shape = ItemShape(
        kind,
        responses=("response",),
        systems=("system",),
        spelling=Numbers,
        ignored=("response_a", "response_b", "system_a", "system_b", *VERDICTS),
        other_tasks=(("response_a", PAIRWISE),),
    )
    settings: tuple[str, ...] = (
        "task.ranges",
        "task.anchors",
        "task.words",
        "method.range",
        "method.contrast_tolerance",
    )
    stored_fields: tuple[str, ...] = ()

    def questions(self, config: TaskConfig) -> list[Question]:
        for extra in set(config.extras) & {INSTRUCTED, *PROBES}:
            raise InputError(f"task.extras: {extra} is for task=pairwise only.")
        asked = build_questions(config, variants := _ranges(config))
        for question in {question.source: question for question in asked}.values() if len(variants) > 1 else ():
            used = variables(question.prompt, question.source)
            if not (used.required | used.optional) & set(question.scale):
                raise InputError(
                    f"Template {question.prompt} never names the range, so every range would get the same prompt. "
                    "Use {{ low }} and {{ high }} in it, or set task.ranges to the one range that it asks for."
                )
        return asked

    def check(self, config: TaskConfig, settings: MethodConfig) -> None:
        if settings.range is not None and settings.range not in (choices := [*_ranges(config), ALL]):
            raise InputError(f"method.range={settings.range} is not a range of this task. Choose from {choices}.")

    def label_spellings(self, config: TaskConfig) -> dict[str, float]:
        return {word: value for word, value in config.words.items() if not word.isdigit()}

    def has_variant(self, name: str) -> bool:
        return "=" not in name

    def stored_criteria(self, config: Config) -> list[str]:
        return list(dict.fromkeys(re.sub(r"[_.]-?\d+--?\d+$", "", name) for name in flat(config.data.scores)))

    @property
    def reducer(self) -> "Reducer":
        from judge_ray.tasks.pointwise.reduce import ScoreReducer

        return ScoreReducer()

    @property
    def analyst(self) -> "Analyst":
        from judge_ray.tasks.pointwise.analyst import ScoreAnalyst

        return ScoreAnalyst()

    @property
    def presenter(self) -> "Presenter":
        from judge_ray.tasks.pointwise.sections import ScorePresenter

        return ScorePresenter()


def _ranges(config: TaskConfig) -> dict[str, Variant]:
    if config.words:
        spellings = {WORDS: distinct_labels(sorted(config.words, key=config.words.__getitem__), "task.words")}
    else:
        spellings = {scores.name: scores.labels for scores in map(Range.parse, config.ranges)}
    variants = {}
    for name, labels in spellings.items():
        if config.anchors and len(config.anchors) != len(labels):
            raise InputError(f"task.anchors describes {len(config.anchors)} scores, and {name} has {len(labels)}.")
        low, high, anchors = labels[0], labels[-1], list(zip(labels, config.anchors, strict=False))
        scale = {"low": low, "high": high, "labels": labels, "anchors": anchors, "words": bool(config.words)}
        demand = f"this response deserves the highest score. Give it {high}."
        variants[name] = Variant(labels, scale, ("response", demand))
    return variants
