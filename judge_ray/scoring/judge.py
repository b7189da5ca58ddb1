"""The main model and its assistant in one process: fans items out into prompts and reads each model's answers."""

import importlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from judge_ray.arrays import ASSISTANT, MAIN
from judge_ray.errors import InputError
from judge_ray.judges.token_reader import Reader, Reading, TokenReader
from judge_ray.prompts.questions import TEXT_FIELDS, Prompt, Question
from judge_ray.prompts.tokenizer import ChatTokenizer
from judge_ray.scoring.job import Job
from judge_ray.scoring.lookup import CacheLookup, Mask
from judge_ray.scoring.store import ROWS, impossible

IMPOSSIBLE = Reading(error="the labels' probabilities add up to more than 1", passing=True)

CONNECTORS = {"judge_ray.engines.openai": "judge_ray.judges.endpoint"}
"""By served engine, the module whose `connect` makes its reader, if that is not the engine's own."""


class ItemText(NamedTuple):
    fields: Mapping[str, str]
    columns: Mapping[str, str]


def texts(items: pa.Table) -> list[ItemText]:
    def rows(names: dict[str, str]) -> list[dict[str, str]]:
        columns = {name: items[column].fill_null("").to_pylist() for name, column in names.items()}
        return [{name: values[row] for name, values in columns.items()} for row in range(len(items))]

    fields = {name: name for name in items.column_names if name in TEXT_FIELDS}
    columns = {name.removeprefix("column."): name for name in items.column_names if name.startswith("column.")}
    return list(map(ItemText, rows(fields), rows(columns)))


def render(question: Question, item: ItemText) -> Prompt | Reading:
    try:
        return question.ask(*item)
    except Exception as error:  # The user's template can raise anything, and for some items only.
        return Reading(error=f"the template failed: {error}")


def load_tokenizer(job: Job, role: str, name: str | None = None) -> ChatTokenizer:
    model = job.models[role]
    revision = None if name else model.revision
    return ChatTokenizer.load(name or model.name, revision, job.chat_kwargs, job.questions[0].reasoning_tokens > 0)


class Judge:
    """Each model loads when it is first needed, and never two at once."""

    def __init__(self, job: Job, copies: int = 1) -> None:
        self._job, self._copies = job, copies
        self._readers: dict[str, Reader] = {}
        self._loading = threading.Lock()
        self._roles = np.array([slot.role for slot in job.slots])

    @property
    def tokens_computed(self) -> dict[str, int]:
        return {role: reader.tokens_computed for role, reader in list(self._readers.items())}

    def load(self, missing: Mask) -> None:
        with self._loading:
            for role in self._job.models:
                if role not in self._readers and missing[:, self._roles == role].any():
                    self._readers[role] = self._reader(role)

    def _reader(self, role: str) -> Reader:
        job, engine = self._job, importlib.import_module(CONNECTORS.get(self._job.engine, self._job.engine))
        if job.served:
            reader: Reader = engine.connect(
                replace(job.models[role], copies=self._copies), partial(load_tokenizer, job, role)
            )
            if (job.chat_kwargs or job.models[role].context) and not isinstance(reader, TokenReader):
                raise InputError(
                    "judge.chat_kwargs and engine.context would have no effect: this endpoint takes messages, and "
                    "not tokens. Its own options go in engine.args.extra_body."
                )
            return reader
        return TokenReader(load_tokenizer(job, role), engine.load(job.models[role], list(job.models.values())))

    def complete(self, lookup: CacheLookup) -> tuple[CacheLookup, dict[str, list[pa.Table]]]:
        """Answers until nothing is missing, which may take rounds. Also returns the new rows, by role."""
        new: dict[str, list[pa.Table]] = {role: [] for role in self._job.models}
        items = texts(lookup.items)
        rendered: dict[tuple[int, int], Prompt | Reading] = {}
        while lookup.missing.any():
            self.load(lookup.missing)
            role = MAIN if lookup.missing[:, self._roles == MAIN].any() else ASSISTANT
            asked = lookup.missing & (self._roles == role)
            prompts = self._prompts(lookup, asked, items, rendered)
            limit = self._job.questions[0].reasoning_tokens if role == MAIN else 0
            answers = iter(self._read(role, [each for each in prompts if isinstance(each, Prompt)], limit))
            rows = self.rows(lookup, asked, [next(answers) if isinstance(each, Prompt) else each for each in prompts])
            new[role].append(rows)
            lookup = CacheLookup(self._job, lookup.items, pa.concat_tables([lookup.rows, rows]))
        return lookup, new

    def rows(self, lookup: CacheLookup, asked: Mask, readings: Sequence[Reading]) -> pa.Table:
        """The cache's rows for the readings of `asked`, item by item."""
        item, slot = np.nonzero(asked)
        logprobs, bound, reasoning, error, passing = zip(*readings, strict=True)
        rows = pa.table(
            [
                lookup.items["order"].take(item),
                lookup.items["content"].take(item),
                np.array([each.key for each in self._job.slots], np.uint64)[slot],
                logprobs,
                bound,
                reasoning,
                error,
                pa.repeat(self._job.run, len(readings)),
                [
                    self._job.settings if cause and not gone else None
                    for cause, gone in zip(error, passing, strict=True)
                ],
            ],
            schema=ROWS,
        )
        if (wrong := impossible(rows)).any():
            return self.rows(lookup, asked, [IMPOSSIBLE if wrong[at] else each for at, each in enumerate(readings)])
        return rows

    def _prompts(
        self, lookup: CacheLookup, asked: Mask, items: list[ItemText], rendered: dict[tuple[int, int], Prompt | Reading]
    ) -> list[Prompt | Reading]:
        questions = self._job.questions
        prompts = []
        for item, slot in np.argwhere(asked).tolist():
            index = slot % len(questions)  # The main model's slot for the same question.
            if (item, index) not in rendered:
                rendered[item, index] = render(questions[index], items[item])
            prompt = rendered[item, index]
            if questions[index].reasoning_tokens and slot != index and isinstance(prompt, Prompt):
                prompt = prompt._replace(reasoning=lookup.reasoning(item, index))
            prompts.append(prompt)
        return prompts

    def _read(self, role: str, prompts: list[Prompt], limit: int) -> list[Reading]:
        try:
            return self._readers[role].read(prompts, limit) if prompts else []
        except MemoryError:
            if len(prompts) == 1:
                return [Reading(error="the model ran out of memory on this prompt alone")]
        half = len(prompts) // 2
        return self._read(role, prompts[:half], limit) + self._read(role, prompts[half:], limit)
