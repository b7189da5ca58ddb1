"""Counts of a run's work, and when failures are reason enough to stop."""

from collections import Counter
from dataclasses import dataclass, field

from judge_ray.errors import AllFailed

EARLY_ITEMS = 20
EARLY_DOCUMENTS = 8
EARLY_SHARE = 0.9


@dataclass
class Tally:
    succeeded: int = 0
    failed: int = 0
    prompts: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    by_actor: Counter[str] = field(default_factory=Counter)
    """Items."""
    failed_documents: set[int] = field(default_factory=set)
    """The first few."""
    reason: str = ""
    """Why the first failed item failed."""

    def add(self, other: "Tally") -> None:
        self.succeeded += other.succeeded
        self.failed += other.failed
        self.prompts += other.prompts
        self.tokens.update(other.tokens)
        self.by_actor.update(other.by_actor)
        self.failed_documents = set(list(self.failed_documents | other.failed_documents)[:EARLY_DOCUMENTS])
        self.reason = self.reason or other.reason

    def hopeless(self, documents: int, max_failed: float) -> AllFailed | None:
        """One overlong document can fail many items in a row, so the failures must span several."""
        judged = self.succeeded + self.failed
        widespread = self.failed >= EARLY_ITEMS and len(self.failed_documents) >= min(EARLY_DOCUMENTS, documents)
        if widespread and self.failed > max(EARLY_SHARE, max_failed) * judged:
            return AllFailed(f"Stopped early: {self.failed:,} of the first {judged:,} items failed. {self.reason}")
        return None
