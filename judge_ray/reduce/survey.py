"""A first look at a table of log-probabilities: whether it has the right form, and what it holds."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from judge_ray.arrays import ASSISTANT, MAIN
from judge_ray.errors import InputError
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.questions import SWITCHES
from judge_ray.runs.provenance import Provenance

TEXT = pa.large_string()
KEYS = ("prompt", "criterion", "variant", "role")
REQUIRED = ("id", "criterion", "variant", "role", "labels", "logprobs")
PIECE_ROWS = 500_000
PIECE_VALUES = 2_500_000


@dataclass(frozen=True)
class TableSurvey:
    cells: list[tuple[str, str, str, str]]
    """Every (prompt, criterion, variant, role) that has rows, as the table spells them. No prompt is ""."""
    rows: int
    values: int
    """How many log-probabilities the rows hold."""

    def rows_with(self, values: int) -> int:
        """How many rows hold about this many log-probabilities."""
        return max(1, values * self.rows // max(self.values, 1))

    @property
    def criteria(self) -> list[str]:
        return sorted({criterion for _, criterion, _, _ in self.cells})

    @property
    def prompts(self) -> list[str]:
        return sorted({prompt for prompt, _, _, _ in self.cells})


def survey(logprobs: ds.Dataset) -> TableSurvey:
    _check_schema(logprobs.schema)
    cells: set[tuple[str, str, str, str]] = set()
    for piece in pieces(logprobs, KEYS):
        distinct = piece.group_by(KEYS, use_threads=False).aggregate([])
        cells.update(zip(*(distinct[key].to_pylist() for key in KEYS), strict=True))
    if not cells:
        raise InputError("The table of log-probabilities has no rows. Run `judge-ray score` first, or name another.")
    if strange := {role for _, _, _, role in cells} - {MAIN, ASSISTANT}:
        raise InputError(f"The table has the role {min(strange)!r}. A role is {MAIN!r} or {ASSISTANT!r}.")
    return TableSurvey(sorted(cells), logprobs.count_rows(), sum(map(_count_values, logprobs.get_fragments())))


def _count_values(fragment: ds.Fragment) -> int:
    """A Parquet file's footer has the count, so none of its values is read."""
    if not isinstance(fragment, ds.ParquetFileFragment):
        return sum(len(pc.list_flatten(batch[0])) for batch in fragment.to_batches(columns=["logprobs"]))
    groups = map(fragment.metadata.row_group, range(fragment.metadata.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.startswith("logprobs."))


def distinct_ids(logprobs: ds.Dataset, where: ds.Expression) -> pa.Array:
    found: list[pa.Array] = [pa.array([], TEXT)]
    for piece in pieces(logprobs, ("id",), where):
        found.append(pc.unique(piece["id"]))
        if sum(map(len, found[1:])) > 2 * len(found[0]):
            found = [pc.unique(pa.chunked_array(found))]
    return pc.unique(pa.chunked_array(found))


def column(logprobs: ds.Dataset, name: str) -> ds.Expression:
    """A column in the type that it is read as, whatever type the table stores it in."""
    if name not in logprobs.schema.names:
        return pc.scalar(pa.scalar(None, pa.float64()) if name == "bound" else pa.scalar("", TEXT))
    types = {"labels": pa.list_(pa.string()), "logprobs": pa.list_(pa.float64()), "bound": pa.float64()}
    typed = pc.field(name).cast(types.get(name, TEXT))
    return pc.coalesce(typed, pa.scalar("", TEXT)) if name == "prompt" else typed


def pieces(
    logprobs: ds.Dataset, names: tuple[str, ...], where: ds.Expression | None = None, rows: int = PIECE_ROWS
) -> Iterator[pa.Table]:
    """Streams some columns, in tables of about `rows` rows however small the files are."""
    columns = {name: column(logprobs, name) for name in names}
    held: list[pa.RecordBatch] = []
    count = 0
    try:
        # Fragment by fragment, because a scan of the whole data set reads ahead of its consumer without limit.
        for fragment in logprobs.get_fragments():
            for batch in _batches(fragment, logprobs.schema, columns, where):
                held.append(_without_null_keys(batch))
                count += len(batch)
                if count >= rows:
                    yield pa.Table.from_batches(held)
                    held, count = [], 0
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Can't read the table of log-probabilities: {error}") from error
    if count:
        yield pa.Table.from_batches(held)


def _batches(
    fragment: ds.Fragment, schema: pa.Schema, columns: dict[str, ds.Expression], where: ds.Expression | None
) -> Iterator[pa.RecordBatch]:
    for part in fragment.split_by_row_group() if isinstance(fragment, ds.ParquetFileFragment) else [fragment]:
        yield from part.to_batches(schema=schema, columns=columns, filter=where, use_threads=False)


def _without_null_keys(batch: pa.RecordBatch) -> pa.RecordBatch:
    for name in set(batch.column_names) & {"id", *KEYS}:
        if batch[name].null_count:
            raise InputError(f"The table has rows with no `{name}`. Fill it in, or remove them.")
    return batch


def _check_schema(schema: pa.Schema) -> None:
    if missing := [name for name in REQUIRED if name not in schema.names]:
        raise InputError(
            f"The table of log-probabilities lacks the columns {missing}. "
            f"It has {schema.names}, and needs {list(REQUIRED)}."
        )
    for name, content in (("labels", "strings"), ("logprobs", "floats")):
        stored = schema.field(name).type
        if not isinstance(stored, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            raise InputError(f"The table's `{name}` is of type {stored}. Each row needs a list of {content}.")
    if pa.types.is_floating(schema.field("id").type):
        raise InputError("The table's `id` holds floats. Store ids as text or as integers.")


def audited_prompt(found: TableSurvey, template: str, provenance: Provenance) -> str:
    candidates = [prompt for prompt in found.prompts if prompt not in PROBES]
    plain = [prompt for prompt in candidates if prompt not in SWITCHES] or candidates
    wanted = provenance.template or template
    if wanted in candidates:
        return wanted
    if plain == [""] or (len(plain) == 1 and provenance.template is None):
        return plain[0]
    raise InputError(
        f"The table's `prompt` column holds {found.prompts}, and not {wanted!r}. "
        "Name the one to audit as task.template."
    )
