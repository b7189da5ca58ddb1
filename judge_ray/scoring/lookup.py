"""What the cache knows about some items: which prompts are answered, which are missing, and which items failed."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from judge_ray.scoring.items import documents
from judge_ray.scoring.job import Job
from judge_ray.scoring.store import impossible, label_mass
from judge_ray.scoring.tally import EARLY_DOCUMENTS, Tally

Mask = NDArray[np.bool_]


class CacheLookup:
    """Masks are [items, slots]."""

    def __init__(self, job: Job, items: pa.Table, rows: pa.Table) -> None:
        self.job, self.items = job, items
        standing = pc.or_(rows["error"].is_null(), pc.equal(rows["run"], job.run))
        if not job.retry_failed:
            standing = pc.or_kleene(standing, pc.equal(rows["settings"], job.settings))
        self.rows = rows.filter(pc.and_(standing, pa.array(~impossible(rows)))).combine_chunks()
        self._row = self._match()
        self._usable = np.append(label_mass(self.rows) >= max(job.min_label_mass, np.finfo(float).tiny), False)
        self.answered: Mask = self._usable[self._row]

    @cached_property
    def wanted(self) -> Mask:
        if self.job.wanted:
            return self.job.wanted(self)
        audited = np.array([slot.question.prompt == self.job.questions[0].prompt for slot in self.job.slots])
        return np.asarray(audited | self.items["probe"].is_null().to_numpy()[:, None])

    @cached_property
    def failed(self) -> Mask:
        """[items]. One failed prompt fails its item, as every method compares an item's prompts."""
        return np.asarray(self._faulty.any(axis=1) | self.items["error"].is_valid().to_numpy())

    @cached_property
    def missing(self) -> Mask:
        return self.wanted & ~self.answered & ~self.failed[:, None]

    def take(self, slot: int, where: Mask) -> pa.Table:
        """The slot's rows for the items `where`, which must be answered."""
        return self.rows.take(self._row[where, slot])

    def reasoning(self, item: int, slot: int) -> str:
        return str(self.rows["reasoning"][self._row[item, slot]].as_py())

    def errors(self) -> pa.Table:
        """(id, reason) for each failed item."""
        failed = np.flatnonzero(self.failed)
        items = self.items.take(failed)
        reasons = [given or self._reason(item) for item, given in zip(failed, items["error"].to_pylist(), strict=True)]
        return pa.table({"id": items["id"].cast(pa.string()), "reason": pa.array(reasons, pa.string())})

    def tally(self) -> Tally:
        """The items that the models have finished with. A row that came in broken says nothing about the judge."""
        failed = np.flatnonzero(self._faulty.any(axis=1))
        return Tally(
            succeeded=int((~self.failed & ~self.missing.any(axis=1)).sum()),
            failed=len(failed),
            failed_documents=set(np.unique(documents(self.items)[failed])[:EARLY_DOCUMENTS].tolist()),
            reason=f"For {self.items['id'][failed[0]].as_py()!r}, {self._reason(failed[0])}." if len(failed) else "",
        )

    @cached_property
    def _faulty(self) -> Mask:
        return np.asarray(self.wanted & (self._row >= 0) & ~self.answered)

    def _reason(self, item: int) -> str:
        slot = int(self._faulty[item].argmax())
        row = self.rows.slice(self._row[item, slot], 1).to_pylist()[0]
        role = self.job.slots[slot].role
        if row["error"]:
            return f"{role}: {row['error']}"
        values = np.array([value for value in row["logprobs"] if value is not None])
        if len(values) and (np.isnan(values).any() or values.max() == np.inf or values.max() == -np.inf):
            return f"{role}: the model's log-probabilities are not finite; try engine.dtype=float32"
        return (
            f"{role}: the labels have only {np.exp(values).sum():.2g} of the probability, so the model means to write "
            "something else, such as its thinking; check task.prefill, or let it reason with task.reasoning_tokens"
        )

    def _match(self) -> NDArray[np.int64]:
        """Each prompt's row, or -1. Where a key was stored twice, an answer beats an error."""
        contents, item_of = np.unique(self.items["content"].to_numpy(), return_inverse=True)
        keys, slot_of = np.unique(np.array([slot.key for slot in self.job.slots], np.uint64), return_inverse=True)
        item = pc.index_in(self.rows["content"], pa.array(contents)).fill_null(-1).to_numpy()
        slot = pc.index_in(self.rows["slot"], pa.array(keys)).fill_null(-1).to_numpy()
        # Rows for other items or slots land in a spare last row and column.
        found = np.full((len(contents) + 1, len(keys) + 1), -1)
        failures = self.rows["error"].is_valid().to_numpy()
        for rows in (np.flatnonzero(failures), np.flatnonzero(~failures)):
            found[item[rows], slot[rows]] = rows
        return found[item_of[:, None], slot_of]
