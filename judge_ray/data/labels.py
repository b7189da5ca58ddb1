"""Human labels, and the scores and verdicts that a judge has already given, as numbers."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from judge_ray.config.data import DataConfig
from judge_ray.data.batch import Batch
from judge_ray.data.layout import Need
from judge_ray.data.values import NUMBER, BadValue, flat, listed, name, number
from judge_ray.errors import InputError

SIDES = {"a": 1.0, "b": 0.0, "tie": 0.5}
BLANKS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "<na>"}
EVIDENT = {
    r"(model|response|answer|output|assistant)?[ _-]?[(\[]*a[)\]]*|a ?>+ ?b": SIDES["a"],
    r"(model|response|answer|output|assistant)?[ _-]?[(\[]*b[)\]]*|b ?>+ ?a": SIDES["b"],
    r"tie( ?\(.*\))?|tied|draw|equal|both[ _]?(bad|good)|a ?= ?b": SIDES["tie"],
}


class LabelParser:
    """Reads columns of labels, as `data.labels` says that they are spelt."""

    def __init__(self, data: DataConfig, need: Need) -> None:
        self.spelling, self.decimal_comma = need.shape.spelling(data), data.decimal_comma
        self.parsed = self.unparsed = 0

    def read(self, batch: Batch, column: str | None) -> list[float | None]:
        return self._read(batch, column, self.spelling.label)

    def scores(self, batch: Batch, column: str) -> list[float | None]:
        return self._read(batch, column, self.spelling.score)

    def verdicts(self, batch: Batch, column: str) -> list[float | None]:
        """A judge's unparsable reply is null. If most are, the spelling is what is unknown, and that is an error."""
        verdicts = self._read(batch, column, self.spelling.verdict)
        parsed = sum(verdict is not None for verdict in verdicts)
        self.parsed += parsed
        self.unparsed += sum(_word(value) not in BLANKS for value in batch.values(column)) - parsed
        return self.read(batch, column) if self.unparsed > self.parsed else verdicts

    def _read(self, batch: Batch, column: str | None, parse: Callable[[str, bool], float | None]) -> list[float | None]:
        cached, comma = cache(parse), self.decimal_comma or batch.decimal_comma
        return batch.read(column, lambda value: cached(_word(value), comma))


class Numbers:
    """Labels that are numbers, or words to which `data.labels` gives a value."""

    def __init__(self, data: DataConfig) -> None:
        for word, score in flat(data.labels).items():
            if not NUMBER.fullmatch(str(score)):
                raise InputError(f"data.labels.{word}={score}: a pointwise label's value is a number, as in good=4.")
        self.stated = {_word(word): float(score) for word, score in flat(data.labels).items()}

    def score(self, word: str, decimal_comma: bool) -> float | None:
        return self.stated[word] if word in self.stated else _number(word, decimal_comma)

    label = verdict = score


class Sides:
    """Labels that name the better of two responses: 1 for `a`, 0 for `b` and ½ for a tie."""

    def __init__(self, data: DataConfig) -> None:
        self.stated = _sides(data)
        # After data.labels.a=B, the letters no longer mean what they say.
        self.trust_evident = all(_evident(word) in (None, side) for word, side in self.stated.items())

    def label(self, word: str, decimal_comma: bool) -> float | None:
        return self._side(word, lenient=False)

    def verdict(self, word: str, decimal_comma: bool) -> float | None:
        return self._side(word, lenient=True)

    def score(self, word: str, decimal_comma: bool) -> float | None:
        return _number(word, decimal_comma)

    def _side(self, word: str, lenient: bool) -> float | None:
        side = self.stated.get(word, _evident(word) if self.trust_evident else None)
        if side is None and word not in BLANKS and (not lenient or NUMBER.fullmatch(word)):
            raise BadValue(
                f"is {word[:60]!r}, which doesn't say which response won. State the file's spelling, such as "
                "data.labels.a=1 data.labels.b=2 data.labels.tie=0. data.columns.human=null ignores human labels."
            )
        return side


def _number(word: str, decimal_comma: bool) -> float | None:
    score = float(word == "true") if word in ("true", "false") else number(word, decimal_comma)
    if score is None and word not in BLANKS:
        raise BadValue(
            f"is {word[:60]!r}, which is not a number. Write one number, leave it empty, "
            "or give each word its score, such as data.labels.good=4."
        )
    return score


def _word(value: Any) -> str:
    """`1`, `1.0` and `1,0` are one label, as are `Tie` and `tie`."""
    word = (name(value) or "").casefold()
    return word[:-2] if word.endswith((".0", ",0")) and word[:-2].isdecimal() else word


def _evident(word: str) -> float | None:
    return next((side for pattern, side in EVIDENT.items() if re.fullmatch(pattern, word)), None)


def _sides(data: DataConfig) -> dict[str, float]:
    sides: dict[str, float] = {}
    for side, spellings in data.labels.items():
        if side not in SIDES:
            raise InputError(
                f"data.labels.{side} is not a side. Write data.labels.a, data.labels.b or data.labels.tie."
            )
        for word in [_word(spelling) for spelling in listed(spellings) if spelling is not None]:
            if sides.setdefault(word, SIDES[side]) != SIDES[side]:
                raise InputError(f"data.labels gives {word!r} to two sides. Give each side its own spelling.")
    return sides
