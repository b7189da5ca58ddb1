"""Short ways to write a file and read its items."""

import json

import pyarrow as pa

from judge_ray.config.data import DataConfig
from judge_ray.data import Need, read_items
from judge_ray.tasks import task_for

POINT = Need(task_for("pointwise").shape, ("quality",), ("response",), ("instruction", "context", "reference"))
PAIR = Need(
    task_for("pairwise").shape, ("overall",), ("response_a", "response_b"), ("instruction", "context", "reference")
)


def read(origin, need=POINT, seed=0, **settings):
    """The items of a path, a list of rows or a table."""
    if isinstance(origin, list) and isinstance(origin[0], dict):
        origin = pa.Table.from_pylist(origin)
    in_memory = isinstance(origin, pa.Table | list) or hasattr(origin, "iloc")
    data = DataConfig(None if in_memory else str(origin), **settings)
    return pa.concat_tables(read_items(data, need, seed, origin if in_memory else None))


def column(items, name):
    return items[name].to_pylist()


def write(path, content):
    """Text as it is, or rows as JSON Lines."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
    path.write_bytes(text.encode())
    return path
