"""Opening folders of format 1, whose record doesn't list the run's files."""

import hashlib
import posixpath
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import yaml

from judge_ray.runs import record as names
from judge_ray.runs.folder import Folder, file_name

UNKNOWN = ""
"""In place of the fingerprint of a file that is the run's by its name."""
UNRECORDED = {
    "sweep.parquet": ["run", "criterion", "variant", "method", "split"],
    "comparison.parquet": ["criterion", "run", "method", "minus", "metric"],
    "prompts.parquet": ["id", "criterion", "variant", "role", "prompt"],
}
"""Tables that were written with no record, or with no trace in it, and the columns by which they are known."""


def upgrade(old: dict[str, Any], folder: Folder) -> dict[str, Any]:
    """The record as format 2 has it. Nothing is written."""
    record = old | {"format_version": 2, "purpose": old.get("purpose") or "plan"}
    if "scored_in" in old:
        record |= {"purpose": "reduction", "source": _source(folder)}
    if old.get("status") == "unfinished" and "items" in old:
        record["status"] = "finished" if "details" in old or "prompts_per_item" in old else "scored"
    if old.get("status") == "scored":
        record["seconds_scoring"] = old["seconds"]
    written = _written(record, folder) if "items" in old else []
    return record | {"files": dict.fromkeys(written, UNKNOWN) | unrecorded_files(folder)}


def unrecorded_files(folder: Folder) -> dict[str, str]:
    found = []
    for name, columns in UNRECORDED.items():
        with suppress(OSError, pa.ArrowInvalid), folder.open_table(name) as file:
            found += [name] * (file.schema_arrow.names[: len(columns)] == columns)
    if "comparison.parquet" in found and folder.has("comparison.html"):
        found.append("comparison.html")
    return dict.fromkeys(found, UNKNOWN)


def _written(record: dict[str, Any], folder: Folder) -> list[str]:
    tops = {"apply": names.APPLIED, "audit": names.AUDITED}.get(record["purpose"], names.REDUCED)
    if record["purpose"] == "audit" and "details" not in record:
        tops = (names.CONFIG, names.ITEMS, names.LOGPROBS, names.ERRORS)
    calibrators = {
        f"{names.CALIBRATORS}/{file_name(one)}.json" for one in record.get("details", {}).get("criteria", ())
    }

    def ours(name: str) -> bool:
        if name == names.EXPORT:
            return hashlib.sha256(folder.read_bytes(name)).hexdigest() == record.get("to_label_sha256")
        part = re.fullmatch(r"\w+/part-[0-9a-f]+\.parquet", name)
        return name != names.LABELS and (name in tops or name in calibrators or bool(part))

    return list(filter(ours, folder.files(tops)))


def _source(folder: Folder) -> str | None:
    """The config has both folders as they were typed, and so the way from one to the other."""
    with suppress(OSError, KeyError, TypeError, ValueError, yaml.YAMLError):
        config = yaml.safe_load(folder.read_text(names.CONFIG))
        return str(posixpath.relpath(config["audit"], config["output"]))
    return None
