"""Figures, tables and sentences for the terminal."""

import textwrap
from collections.abc import Sequence

from judge_ray.analyses.finding import FIGURE
from judge_ray.metrics.intervals import Estimate

WIDTH = 100


def figure(estimate: Estimate | None) -> str:
    """Such as `0.331 [0.120, 0.514]`."""
    if estimate is None:
        return "-"
    interval = FIGURE.interval(estimate, ", ")
    return (FIGURE.value(estimate) + (interval and f" [{interval}]")).replace("−", "-")


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )


def paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(filter(None, sentences)), WIDTH, break_on_hyphens=False)
