"""One writer at a time for a run folder. A killed run's claim lapses by itself."""

import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from filelock import FileLock, Timeout

from judge_ray.errors import InputError, RunError
from judge_ray.runs.folder import Folder

LOCK = ".lock"
RENEW_SECONDS = 4.0
LAPSE_SECONDS = 20.0


def exclusive(folder: Folder) -> AbstractContextManager[None]:
    return _file_lock(folder) if folder.is_local else _lease(folder)


def _busy(folder: Folder) -> RunError:
    return RunError(f"Another run is writing to {folder}. Wait for it, or choose another `output`.")


@contextmanager
def _file_lock(folder: Folder) -> Iterator[None]:
    if folder.has(LOCK) and folder.read_bytes(LOCK):
        raise InputError(f"A run in {folder} would overwrite its {LOCK}. Choose another folder for the output.")
    try:
        lock = FileLock(f"{folder.path}/{LOCK}").acquire(blocking=False)
    except Timeout:
        raise _busy(folder) from None
    with lock:
        yield


@contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """Each run writes its claim before it looks for others', so two can't both miss each other.

    A claim is live while its content changes, which needs no agreement between clocks.
    """
    claims, own, released = folder / "claims", uuid.uuid4().hex, threading.Event()

    def others() -> dict[str, str]:
        found = {}
        for name in set(filter(re.compile("[0-9a-f]{32}").fullmatch, claims.names())) - {own}:
            with suppress(FileNotFoundError):
                found[name] = claims.read_text(name)
        return found

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError):
                claims.write_text(own, uuid.uuid4().hex)

    try:
        claims.write_text(own, "")
    except OSError as error:
        raise InputError(
            f"Can't write to {folder}. Check that the bucket exists and that this machine's keys may write. {error}"
        ) from error
    renewal = threading.Thread(target=renew, daemon=True)
    renewal.start()
    try:
        before, deadline = others(), time.monotonic() + LAPSE_SECONDS
        while before and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 4)
            now = {name: content for name, content in others().items() if name in before}
            if any(before[name] != content for name, content in now.items()):
                raise _busy(folder)
            before = now
        for name in before:
            claims.delete(name)
        yield
    finally:
        released.set()
        renewal.join()
        with suppress(OSError):
            claims.delete(own)
