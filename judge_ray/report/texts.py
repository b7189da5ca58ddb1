"""Fetching the text of a few items, and the judge's reasoning about them."""

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.arrays import MAIN
from judge_ray.reduce.survey import TEXT, column, pieces
from judge_ray.scoring.items import is_text

TextsById = Mapping[str, Mapping[str, str]]
"""By id and field."""


def read_texts(tables: Iterable[pa.Table], ids: Collection[str]) -> TextsById:
    """Reads no further than it must."""
    found: dict[str, dict[str, str]] = {}
    wanted = pa.array(list(ids), TEXT)
    for table in tables if ids else ():
        if not (names := list(filter(is_text, table.column_names))):
            break
        for row in table.filter(pc.is_in(table["id"].cast(TEXT), wanted)).to_pylist():
            found[row["id"]] = {name.removeprefix("column."): row[name] for name in names if row[name] is not None}
        if len(found) == len(ids):
            break
    return found


def read_reasoning(logprobs: ds.Dataset | None, ids: Collection[str]) -> dict[tuple[str, str], dict[str, str]]:
    """By criterion and id, then by variant, what the main model wrote."""
    found: dict[tuple[str, str], dict[str, str]] = {}
    if logprobs is None or "reasoning" not in logprobs.schema.names or not ids:
        return found
    where = column(logprobs, "id").isin(pa.array(list(ids), TEXT)) & (column(logprobs, "role") == MAIN)
    for piece in pieces(logprobs, ("id", "criterion", "variant", "prompt", "reasoning"), where):
        for row in piece.to_pylist():
            if row["reasoning"]:
                name = ", ".join(filter(None, [row["variant"], row["prompt"]]))
                found.setdefault((row["criterion"], row["id"]), {})[name] = row["reasoning"]
    return found
