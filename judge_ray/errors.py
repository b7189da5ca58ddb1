"""The ways in which a command ends badly. The command line prints the message and exits with the code."""

import sys
from collections.abc import Sequence
from typing import Any


class JudgeRayError(Exception):
    exit_code = 1
    run: Any = None
    """In Python, the run that was written in spite of the error, if any."""


class InputError(JudgeRayError):
    """A mistake in the user's data or config. The message names the cause and what to write instead."""

    exit_code = 2


class RunError(JudgeRayError):
    """A run that failed on valid input. Its finished work is kept."""


class AllFailed(RunError):
    """A run that stopped because nearly every item failed."""


class GateError(JudgeRayError):
    """A run that was written in full, and whose judge or completeness is outside the limits under `gate`."""

    exit_code = 3


def report_problems(problems: Sequence[JudgeRayError]) -> int:
    """Prints them, and returns the exit code."""
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return min((problem.exit_code for problem in problems), default=0)
