"""The ways in which a command ends badly. The command line prints the message and exits with the code."""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn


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


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Names an unknown option, such as `--api-key`, and not what follows it."""
        start, found, rest = message.partition("unrecognized arguments: ")
        super().error(start + found + " ".join(re.findall(r"(?<!\S)-[\w-]+", rest)))


def printable(text: str) -> str:
    """Users' text can hold codes that would move a terminal's cursor, or reorder what it shows."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda code: ascii(code[0])[1:-1], text)


def show(text: str) -> None:
    print(printable(text), flush=True)


def report_problems(problems: Sequence[JudgeRayError]) -> int:
    """Prints them, and returns the exit code."""
    for problem in problems:
        print(printable(f"error: {problem}"), file=sys.stderr)
    return min((problem.exit_code for problem in problems), default=0)
