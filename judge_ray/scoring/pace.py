"""Dividing a task into steps of a few seconds each, whatever the hardware. A step is the most that a crash can lose."""

import time
from collections.abc import Container, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow.compute as pc

from judge_ray.scoring.items import DOCUMENT, documents, is_text
from judge_ray.scoring.lookup import CacheLookup

STEP_SECONDS = 10.0
GROWTH = 8
PROMPT_CHARACTERS = 80
"""About what a prompt adds to the text that it shares with the item's other prompts."""


class Pace:
    def __init__(self, least: float = 0) -> None:
        self._least = least
        """Prompts in a step. An endpoint takes as long for one as for all that it allows at once."""
        self._budget = 4000.0
        """Characters of new text in a step."""

    def steps(self, lookup: CacheLookup, alone: Container[int]) -> Iterator[list[int]]:
        """The items with missing work. A step is whole documents, or else a part of one."""
        todo = np.flatnonzero(lookup.missing.any(axis=1))
        cost, document = np.cumsum(_costs(lookup)[todo]), documents(lookup.items)[todo]
        suspects = np.array([*(at for at, item in enumerate(todo.tolist()) if item in alone), len(todo)])
        prompts = np.cumsum([0, *lookup.missing[todo].sum(axis=1)])
        start = 0
        while start < len(todo):
            stop = int(np.searchsorted(cost, (cost[start - 1] if start else 0) + self._budget, side="right"))
            if stop < len(todo) and (opening := int(np.searchsorted(document, document[stop]))) > start:
                stop = opening
            stop = max(stop, int(np.searchsorted(prompts, prompts[start] + self._least)))
            stop = max(start + 1, min(stop, suspects[np.searchsorted(suspects, start)]))
            yield todo[start:stop].tolist()
            start = stop

    @contextmanager
    def timing(self, step: CacheLookup) -> Iterator[None]:
        began = time.monotonic()
        yield
        cost = _costs(step).sum()
        allowed = cost * STEP_SECONDS / max(time.monotonic() - began, 1e-3)
        self._budget = min(allowed, max(self._budget, cost * GROWTH))


def _costs(lookup: CacheLookup) -> np.ndarray:
    document = documents(lookup.items)
    opens = np.append(True, document[1:] != document[:-1])
    cost = lookup.missing.sum(axis=1) * float(PROMPT_CHARACTERS + 40 * lookup.job.questions[0].reasoning_tokens)
    for name in lookup.items.column_names:
        if is_text(name):
            cost += pc.binary_length(lookup.items[name]).fill_null(0).to_numpy() * (opens if name in DOCUMENT else 1)
    return np.asarray(cost)
