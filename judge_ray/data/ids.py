"""Ids and groups that come from content, and a way to tell repeats in eight bytes an item."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray


def digests(columns: Sequence[Iterable[str | None]]) -> NDArray[np.uint64]:
    """For each row, a digest that is the same on every machine. A missing text is an empty one, as in a CSV."""
    rows = ("\0\1".join([cell or "" for cell in row]) for row in zip(*columns, strict=True))
    joined = b"".join(blake2b(row.encode(errors="surrogatepass"), digest_size=8).digest() for row in rows)
    return np.frombuffer(joined, "<u8")


class Occurrences:
    """Counts keys in a few sorted arrays. A Python set of a million ids would take over 100 MB."""

    def __init__(self, earlier: Mapping[int, int] | None = None) -> None:
        self._runs: list[NDArray[np.uint64]] = []
        self._earlier = earlier
        """By key, how often it came in rows that another process reads."""

    def keys(self) -> NDArray[np.uint64]:
        """All that were added, in no order."""
        return np.concatenate([np.empty(0, np.uint64), *self._runs])

    def add(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        """For each key, how often it came before."""
        order = np.argsort(keys, kind="stable")
        run = keys[order]
        counts = np.arange(len(run)) - run.searchsorted(run)
        if self._earlier:
            counts += np.array([self._earlier.get(key, 0) for key in run.tolist()], np.int64)
        for earlier in self._runs:
            counts += earlier.searchsorted(run, "right") - earlier.searchsorted(run)
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs.append(run)
        return counts[np.argsort(order)]


def content_ids(content: Sequence[Iterable[str | None]], seen: Occurrences) -> list[str | None]:
    """The prefix keeps a spreadsheet from reading an id such as 12e4 as a number."""
    keys = digests(content)
    pairs = zip(keys.tolist(), seen.add(keys).tolist(), strict=True)
    return [f"item-{key:016x}-{before + 1}" if before else f"item-{key:016x}" for key, before in pairs]


def groups(
    ids: list[str | None], given: list[str | None], instructions: list[str | None], contexts: list[str | None]
) -> list[str | None]:
    """The user's group; or else one for each instruction and context; or else the item alone."""
    if all(given):
        return given
    rows = zip(ids, given, instructions, contexts, digests([instructions, contexts]).tolist(), strict=True)
    return [group or (f"group-{key:016x}" if text or context else id) for id, group, text, context, key in rows]
