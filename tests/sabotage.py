"""Makes one of a process's writes go wrong. `python -m tests.sabotage N WHAT ARGUMENTS...` does it to the command."""

import errno
import itertools
import os
import signal
import sys
from contextlib import contextmanager


def sabotage(number, what, driver):
    """`during` and `after` kill this process and the driver, with half of the file written or all of it in place."""
    from judge_ray.runs.folder import Folder

    create, writes = Folder.create, itertools.count()

    def die():
        os.kill(driver, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def faulty(folder, name):
        chosen = next(writes) == number
        with create(folder, name) as stream:
            yield stream
            if chosen and what == "full":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if chosen and what == "during":
                os.ftruncate(stream.fileno(), stream.tell() // 2)
                die()
        if chosen:
            die()

    Folder.create = faulty


if __name__ == "__main__":
    from judge_ray.cli import main

    if int(sys.argv[1]) >= 0:
        sabotage(int(sys.argv[1]), sys.argv[2], os.getpid())
    sys.exit(main(sys.argv[3:]))
