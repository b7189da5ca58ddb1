"""Keeping libraries' output in a log file, so that the terminal shows only the run's own progress."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from judge_ray.runs.folder import Folder
from judge_ray.scoring.ray_internals import relaying_only

_diversions: list[Path] = []


@contextmanager
def logged(folder: Folder) -> Iterator[tuple[TextIO, str]]:
    """Sends what is printed, by Ray's actors too, to a new file in `folder`. Gives the terminal and the file's path."""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.log"
    with tempfile.TemporaryDirectory(prefix="judge-ray-") as scratch:
        path = Path(folder.path if folder.is_local else scratch, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with diverted(path) as terminal:
                yield terminal, f"{folder}/{name}"
        finally:
            if not folder.is_local:
                folder.write_bytes(name, path.read_bytes())


@contextmanager
def diverted(path: Path) -> Iterator[TextIO]:
    """Diverts Python's streams and, for Ray's C++, the standard error descriptor. Gives a stream that still shows."""
    sys.stderr.flush()
    with ExitStack() as stack:
        file = stack.enter_context(path.open("a", buffering=1, encoding="utf-8"))
        original = stack.enter_context(os.fdopen(os.dup(2), "w", encoding="utf-8"))
        terminal = original if sys.stderr is sys.__stderr__ else sys.stderr  # A notebook has a stream of its own.
        stack.callback(os.dup2, original.fileno(), 2)
        os.dup2(file.fileno(), 2)
        _diversions.append(path)
        stack.callback(_diversions.pop)
        # Loggers keep whichever stream they first see, so give them one that outlives this block.
        lasting = sys.__stderr__ or file
        with redirect_stdout(lasting), redirect_stderr(lasting):
            yield terminal


def late_lines_dropped() -> AbstractContextManager[None]:
    """Ray relays what actors print with a delay, so their last lines would land among the results."""
    return relaying_only(lambda: bool(_diversions))
