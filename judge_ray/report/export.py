"""`to_label.csv`: the pairs that the judge shouldn't decide alone, for people to label and `reduce` to read back."""

import csv
import io
from collections.abc import Sequence

from judge_ray.data.later_labels import ESCALATED, ID_PREFIX
from judge_ray.report.texts import TextsById
from judge_ray.runs.folder import Folder

EXPORT = "to_label.csv"
FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


def write_export(
    out: Folder, edited: bool, ids: Sequence[str], total: int, criteria: Sequence[str], texts: TextsById
) -> str:
    """Returns what to tell the user. A file that has been `edited` may hold people's work, and is left alone."""
    if edited:
        return f"{EXPORT} has been edited, so it was left as it is. {total:,} pairs are still to be labelled."
    if not ids:
        return ""
    out.write_bytes(EXPORT, _csv(ids, criteria, texts))
    which = f"the {len(ids):,} least confident of the {total:,}" if total > len(ids) else f"the {total:,}"
    return (
        f"{EXPORT} holds {which} unlabelled pairs that should go to people. Write a, b or tie in its column "
        f"{', '.join(criteria)}, and give the file to `reduce` as data.human_path."
    )


def _csv(ids: Sequence[str], criteria: Sequence[str], texts: TextsById) -> bytes:
    """The judge's verdict is left out, so that it can't sway the person who labels."""
    own = ["id", *criteria, ESCALATED]
    fields = [name for name in dict.fromkeys(name for id in ids for name in texts.get(id, ())) if name not in own]
    rows = (
        [id, *(texts.get(id, {}).get(name, "") for name in fields), *[""] * len(criteria), ID_PREFIX + id] for id in ids
    )
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    writer.writerows(map(_inert, row) for row in (["id", *fields, *own[1:]], *rows))
    return stream.getvalue().encode("utf-8-sig")


def _inert(text: str) -> str:
    """A spreadsheet reads what follows an apostrophe as text, and not as a formula."""
    return f"'{text}" if text.lstrip().startswith(FORMULA) else text
