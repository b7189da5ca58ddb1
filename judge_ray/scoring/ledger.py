"""A small Ray actor beside the driver, which outlives the pool's actors and remembers what each was doing."""

from collections import Counter
from dataclasses import dataclass, field

from judge_ray.errors import RunError
from judge_ray.scoring.meters import Meters
from judge_ray.scoring.tally import Tally

MAX_DEATHS = 6
"""Of the actors that take one task, with no work saved in between."""


@dataclass
class History:
    """Of one task."""

    strikes: Counter[int] = field(default_factory=Counter)
    """By an item's place in the task, how often an actor died while judging it."""
    in_flight: list[int] | None = None
    deaths: int = 0
    unsaved: int = 0
    """Items that were judged since the last part."""


class Ledger:
    def __init__(self, earlier: Tally, documents: int, max_failed: float, run: str, items: int) -> None:
        self._earlier, self._documents, self._max_failed = earlier, documents, max_failed
        self._tally = Tally()
        self._tasks: dict[int, History] = {}
        self._judged: set[int] = set()
        self._items = 0
        self._meters = Meters(run, items)

    def begin(self, task: int) -> History | RunError:
        history = self._tasks.setdefault(task, History())
        if history.in_flight is not None:
            self._meters.death()
            history.deaths += 1
            history.strikes.update(history.in_flight)
            self._items -= history.unsaved
            history.unsaved = 0
        history.in_flight = []
        if history.deaths >= MAX_DEATHS:
            return RunError(
                f"Actors died {history.deaths} times in a row without finishing any work. "
                "The usual cause is too little memory for the models."
            )
        return history

    def step(self, task: int, done: Tally, saved: bool, in_flight: list[int] | None) -> RunError | None:
        """Records the last step and the items of the next, or None at the task's end. Returns any reason to stop."""
        history = self._tasks[task]
        items = done.succeeded + done.failed
        self._items += items
        history.in_flight = in_flight
        history.unsaved = 0 if saved else history.unsaved + items
        if saved:
            history.deaths = 0
        self._tally.add(done)
        self._earlier.add(done)
        self._meters.count(done)
        return self._earlier.hopeless(self._documents, self._max_failed)

    def judged(self, task: int, siblings: range) -> bool:
        """Records that all of a task's work is saved. Returns whether that now holds for its whole partition."""
        self._judged.add(task)
        return self._judged.issuperset(siblings)

    def progress(self) -> tuple[int, Tally]:
        """The number of finished items, and all the work done, with any that was repeated."""
        self._meters.show(self._items, self._tally.tokens.total())  # The driver asks often, even when all is stalled.
        return self._items, self._tally
