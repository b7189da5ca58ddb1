"""The text fields of a batch, and why a row can't be judged."""

from dataclasses import dataclass
from typing import Any

from judge_ray.data.batch import MAX_ROW_SIZE, TOO_LARGE, Batch
from judge_ray.data.chat import is_chat, prose, split_responses
from judge_ray.data.layout import ColumnLayout, Need
from judge_ray.data.values import BadValue, name
from judge_ray.errors import InputError


@dataclass(frozen=True)
class Texts:
    fields: dict[str, list[str | None]]
    errors: list[str | None]


def read_texts(batch: Batch, layout: ColumnLayout, need: Need) -> Texts:
    fields = {field: list(batch.values(layout.fields.get(field))) for field in layout.texts}
    errors: list[str | None] = [None] * len(batch)
    if any(set(map(type, values)) - {str, type(None)} for values in fields.values()):
        turns = batch.read(layout.fields.get("turn"), name)
        for index, turn in enumerate(turns):
            try:
                row = _as_text({field: values[index] for field, values in fields.items()}, need, turn)
            except BadValue as error:
                row, errors[index] = dict.fromkeys(fields), f"{batch.where(index)}: {error}"
            for field, values in fields.items():
                values[index] = row[field]
    _check_sizes(batch, fields)
    for field in need.required:
        column = layout.fields.get(field)
        if column and batch.uniform and not batch.find(column):
            raise InputError(f"{batch.file} has no column {column!r}, as the other files do. Add it or leave it out.")
        for index in [index for index, value in enumerate(fields[field]) if value is None]:
            errors[index] = errors[index] or f"{batch.where(index)}: {field} is missing"
    return Texts(fields, errors)


def _as_text(row: dict[str, Any], need: Need, turn: str | None) -> dict[str, str | None]:
    responses = [field for field in need.responses if field in row]
    if any(is_chat(row[field]) for field in responses):
        texts = split_responses(row.get("instruction"), [row[field] for field in responses], turn)
        row = row | dict(zip(["instruction", *responses], texts, strict=True))
    return {field: None if value == [] else prose(value) for field, value in row.items()}


def _check_sizes(batch: Batch, fields: dict[str, list[Any]]) -> None:
    if sum(max(map(len, filter(None, values)), default=0) for values in fields.values()) > MAX_ROW_SIZE:
        for index, row in enumerate(zip(*fields.values(), strict=True)):
            if sum(map(len, filter(None, row))) > MAX_ROW_SIZE:
                raise InputError(f"{batch.where(index)}: {TOO_LARGE}.")
