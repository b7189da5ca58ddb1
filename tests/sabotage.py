"""Makes one of a process's writes go wrong. `python -m tests.sabotage N WHAT ARGUMENTS...` does it to the command."""

import errno
import itertools
import os
import signal
import sys
from contextlib import contextmanager


def die(driver):
    os.kill(driver, signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)


def sabotage(number, what, driver):
    """`during` and `after` kill this process and the driver, with half of the file written or all of it in place.

    After `compacting`, only compaction's writes count, and `compacting deleting` counts the parts that it deletes.
    After `ingest`, any input is large, and the fault strikes a task's first write in the pass `number`.
    """
    stage, _, what = what.rpartition(" ")
    {"": _spoil_write, "compacting": _spoil_compaction, "ingest": _spoil_ingest}[stage](number, what, driver)


def _spoil_write(number, what, driver, counts=lambda: True):
    from judge_ray.runs.folder import Folder

    create, writes = Folder.create, itertools.count()

    @contextmanager
    def faulty(folder, name):
        chosen = counts() and next(writes) == number
        with create(folder, name) as stream:
            yield stream
            if chosen and what == "full":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if chosen and what == "during":
                os.ftruncate(stream.fileno(), stream.tell() // 2)
                die(driver)
        if chosen:
            die(driver)

    Folder.create = faulty


def _spoil_compaction(number, what, driver):
    from judge_ray.runs.folder import Folder
    from judge_ray.scoring.store import Store

    compact, delete, deletions, inside = Store.compact, Folder.delete, itertools.count(), []

    def watched(store, partition):
        inside.append(partition)
        compact(store, partition)
        inside.pop()

    def faulty(folder, name):
        delete(folder, name)
        if inside and next(deletions) == number:
            die(driver)

    Store.compact = watched
    if what == "deleting":
        Folder.delete = faulty
    else:
        _spoil_write(number, what, driver, lambda: bool(inside))


def _spoil_ingest(number, what, driver):
    from judge_ray.scoring import ingest
    from judge_ray.scoring.workers import Workers

    ingest.SMALL_BYTES, ingest.FRAGMENT_BYTES = 0, 8000
    plain, passes = Workers.map, itertools.count()

    def faulty(workers, work, tasks):
        def spoilt(task):
            _spoil_write(0, what, driver)
            return work(task)

        return plain(workers, spoilt if next(passes) == number else work, tasks)

    Workers.map = faulty


if __name__ == "__main__":
    from judge_ray.cli import main

    if int(sys.argv[1]) >= 0:
        sabotage(int(sys.argv[1]), sys.argv[2], os.getpid())
    sys.exit(main(sys.argv[3:]))
