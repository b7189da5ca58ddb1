"""`to_label.csv`: the pairs that the judge shouldn't decide alone, for people to label and `reduce` to read back."""

import csv
import io
from collections.abc import Mapping, Sequence

import pyarrow.compute as pc

from judge_ray.analyses.stage import Analysis
from judge_ray.data.label_rounds import response_hashes
from judge_ray.data.later_labels import ESCALATED, HASH_PREFIX, ID_PREFIX, TEXT_HASH
from judge_ray.report.texts import TextsById
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import EXPORT

FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


def write_export(out: Folder, edited: bool, analysis: Analysis, texts: TextsById) -> str:
    """Returns what to tell the user. A file that has been `edited` may hold people's work, and is left alone."""
    ids, total, outcomes = analysis.to_label, analysis.unsure, analysis.reduction.outcomes
    if edited:
        return f"{EXPORT} has been edited, so it was left as it is. {total:,} pairs are still to be labelled."
    if not ids:
        return ""
    hashes: dict[str, int | None] = {}
    for outcome in outcomes.values():
        items = outcome.item_index.items.filter(pc.field("id").isin(ids))
        hashes.update(zip(items["id"].to_pylist(), response_hashes(items).to_pylist(), strict=True))
    out.write_bytes(EXPORT, _csv(ids, list(outcomes), texts, hashes))
    which = f"the {len(ids):,} least confident of the {total:,}" if total > len(ids) else f"the {total:,}"
    return (
        f"{EXPORT} holds {which} unlabelled pairs that should go to people. Write a, b or tie in its column "
        f"{', '.join(outcomes)}, and give the file to `reduce` as data.human_path."
    )


def _csv(ids: Sequence[str], criteria: Sequence[str], texts: TextsById, hashes: Mapping[str, int | None]) -> bytes:
    """The judge's verdict is left out, so that it can't sway the person who labels."""
    own = ["id", *criteria, ESCALATED, TEXT_HASH]
    fields = [name for name in dict.fromkeys(name for id in ids for name in texts.get(id, ())) if name not in own]
    rows = (
        [
            id,
            *(texts.get(id, {}).get(name, "") for name in fields),
            *[""] * len(criteria),
            ID_PREFIX + id,
            f"{HASH_PREFIX}{hashes[id]:016x}" if hashes[id] else "",
        ]
        for id in ids
    )
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    writer.writerows(map(_inert, row) for row in (["id", *fields, *own[1:]], *rows))
    return stream.getvalue().encode("utf-8-sig")


def _inert(text: str) -> str:
    """A spreadsheet reads what follows an apostrophe as text, and not as a formula."""
    return f"'{text}" if text.lstrip().startswith(FORMULA) else text
