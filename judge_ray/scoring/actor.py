"""The pool's actor: takes a stretch of items, judges what is missing in short steps, and saves as it goes."""

import logging
import os
import pickle
import socket
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray

from judge_ray.engines import EngineDied
from judge_ray.errors import JudgeRayError, RunError
from judge_ray.judges.token_reader import Reading
from judge_ray.runs.folder import Folder
from judge_ray.scoring.backlog import look_up
from judge_ray.scoring.cluster import Pool
from judge_ray.scoring.items import DOCUMENT, KEYS, documents, is_text
from judge_ray.scoring.job import Job
from judge_ray.scoring.judge import Judge
from judge_ray.scoring.lookup import CacheLookup
from judge_ray.scoring.pace import Pace
from judge_ray.scoring.partitions import Partition
from judge_ray.scoring.store import Store
from judge_ray.scoring.tally import Tally
from judge_ray.scoring.view import publish_if_done

SAVE_SECONDS = 10.0
STRIKES = 3
"""An item is given up when actors have died this often with it: once among others, then twice alone."""

log = logging.getLogger(__name__)


class Task(NamedTuple):
    number: int
    partition: Partition
    row_groups: list[int]
    siblings: range
    """The numbers of all the partition's tasks."""


class Scorer:
    """Runs `lanes` tasks at once, so that one's tokenising and writing overlap another's forward passes."""

    def __init__(
        self,
        job: Job,
        out: Folder,
        store: Store,
        ledger: Any,
        lanes: int,
        pool: Pool,
        check_folders: Callable[[], None],
    ) -> None:
        threads = str(max(1, int(pool.cpus)))
        os.environ.update(OMP_NUM_THREADS=threads, HF_HUB_DISABLE_TELEMETRY="1")
        # Threads that spin while they wait slow a forward pass badly on a machine with other work.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        self.job, self.out, self.store, self.ledger = job, out, store, ledger
        self.name = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}/{os.getpid()}"
        self.judge, self.pace = Judge(job, pool.most), Pace(job.open_requests / pool.most)
        self._check_folders, self._lanes = check_folders, lanes
        self._free, self._turn = threading.Semaphore(lanes), threading.Lock()
        self._reported: Counter[str] = Counter()
        self._counting = threading.Lock()

    def __call__(self, batch: pa.Table) -> pa.Table:
        """Errors travel as results, so that the driver can raise them as they are."""
        stop: JudgeRayError | None = None
        try:
            self._check_folders()  # A node that joins during the run finds out before it loads a model.
            for task in batch["task"].to_pylist():
                _Attempt(self, pickle.loads(task)).run()
        except EngineDied:
            log.exception("The engine died. This actor exits, so that Ray starts a fresh one.")
            os._exit(1)
        except JudgeRayError as error:
            stop = error
        except Exception as error:
            stop = RunError(f"Scoring failed with {type(error).__name__}: {error}")
            stop.add_note(traceback.format_exc())
        return pa.table({"outcome": [pickle.dumps(stop)]})

    def read_items(self, task: Task) -> pa.Table:
        """In an order that puts responses which begin alike together."""
        items = task.partition.read(lambda name: name in KEYS or is_text(name), task.row_groups)
        texts = list(filter(is_text, items.column_names))
        order = pa.table(
            {"document": documents(items), **{name: items[name] for name in texts if name not in DOCUMENT}}
        )
        return items.take(pc.sort_indices(order, [(name, "ascending") for name in order.column_names]))

    def new_tokens(self) -> Counter[str]:
        with self._counting:
            before, self._reported = self._reported, Counter(self.judge.tokens_computed)
            return self._reported - before

    @contextmanager
    def lane(self, alone: bool) -> Iterator[None]:
        """An item under suspicion takes every lane, so that a death can be blamed on it."""
        taken = self._lanes if alone else 1
        with self._turn:
            for _ in range(taken):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(taken)


class _Attempt:
    """One actor's go at one task."""

    def __init__(self, actor: Scorer, task: Task) -> None:
        self._actor, self._task = actor, task
        self._unsaved: dict[str, list[pa.Table]] = {role: [] for role in actor.job.models}
        self._saved_at = time.monotonic()

    def run(self) -> None:
        try:
            self._steps()
        finally:  # Whatever stops the run, such as a used-up quota, the finished steps were paid for.
            self._save()

    def _steps(self) -> None:
        actor, job = self._actor, self._actor.job
        history = ray.get(actor.ledger.begin.remote(self._task.number))
        if isinstance(history, RunError):
            raise history
        items = actor.read_items(self._task)
        whole = look_up(job, actor.store, items)
        actor.judge.load(whole.missing)
        for step in actor.pace.steps(whole, alone=history.strikes):
            strikes = history.strikes[step[0]]
            lookup = CacheLookup(job, items.take(step), whole.rows)
            with actor.lane(alone=strikes > 0):
                self._report(Tally(), step, save=strikes == STRIKES - 1)
                with actor.pace.timing(lookup):
                    lookup, new = self._give_up(lookup) if strikes >= STRIKES else actor.judge.complete(lookup)
                for role, tables in new.items():
                    self._unsaved[role] += tables
                done = lookup.tally()
                done.by_actor[actor.name] = len(step)
                done.prompts = sum(len(table) for tables in new.values() for table in tables)
                self._report(done, [], save=strikes >= STRIKES or time.monotonic() - self._saved_at > SAVE_SECONDS)
        self._report(Tally(), [], save=True)
        if ray.get(actor.ledger.judged.remote(self._task.number, self._task.siblings)):
            publish_if_done(job, actor.store, actor.out, self._task.partition)
        self._report(Tally(), None, save=False)

    def _give_up(self, lookup: CacheLookup) -> tuple[CacheLookup, dict[str, list[pa.Table]]]:
        first = np.zeros_like(lookup.missing)
        slot = int(lookup.missing.argmax())
        first[0, slot] = True
        rows = self._actor.judge.rows(
            lookup, first, [Reading(error="the actor died each time that it judged this item")]
        )
        return CacheLookup(lookup.job, lookup.items, rows), {lookup.job.slots[slot].role: [rows]}

    def _report(self, done: Tally, in_flight: list[int] | None, save: bool) -> None:
        done.tokens = self._actor.new_tokens()
        saved = save and self._save()
        if stop := ray.get(self._actor.ledger.step.remote(self._task.number, done, saved, in_flight)):
            raise stop

    def _save(self) -> bool:
        """Whether there was anything to save."""
        unsaved = {role: tables for role, tables in self._unsaved.items() if tables}
        for role, tables in unsaved.items():
            self._actor.store.add(self._actor.job.model_keys[role], self._task.partition, pa.concat_tables(tables))
            tables.clear()
        self._saved_at = time.monotonic()
        return bool(unsaved)
