"""Labels' log-probabilities from a chat reply that lists only the likeliest tokens at each position."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from judge_ray.judges.token_reader import Reading
from judge_ray.prompts.tokenizer import END_THINK, THINK

OPENING = " \t\r\n*_\"'`[(:"
CLOSING = " \t\r\n*_\"'`]).,}"
"""What a model may write around a label."""


class Position(NamedTuple):
    token: str
    """The one that the model wrote."""
    listed: Mapping[str, float]
    """The log-probabilities of that token and the likeliest others."""


class Place(NamedTuple):
    """Where in a reply the verdict begins, and where its label does."""

    verdict: int
    label: int


def find_verdict(text: str, prefill: str, labels: Sequence[str], reasons: bool) -> Place | None:
    """After reasoning, the last prefill that a label follows, or else a label alone on the last line. With no
    reasoning, whatever follows the first prefill, or else the reply's start. The prefill may be in any case or markup.
    """
    if THINK in text and END_THINK not in text:
        return None
    start = text.rfind(END_THINK) + len(END_THINK) if END_THINK in text else 0
    marker = r"[\s*_`]*".join(map(re.escape, re.findall(r"\w+|[^\w\s]", prefill)))
    # A score outside the range is a verdict too, and the labels' probabilities there are what range bias looks like.
    word = rf"(?:{'|'.join(map(re.escape, labels))}|-?\d+)(?!\w)" if reasons else f"[^{re.escape(OPENING)}]"
    label = f"[{re.escape(OPENING)}]*(?P<label>{word})"
    if marker and (found := list(re.compile(f"(?i:{marker}){label}").finditer(text, start))):
        match: re.Match[str] | None = found[-1 if reasons else 0]
    elif reasons:  # Some servers list the token that ends the turn.
        alone = re.compile(rf"{label}[{re.escape(CLOSING)}]*(?:<[^<>\s]+>)?\Z")
        match = alone.match(text, max(start, text.rstrip().rfind("\n")))
    else:
        match = re.compile(label).match(text, start)
    return Place(match.start(), match.start("label")) if match else None


def read_verdict(reply: Sequence[Position], prefill: str, labels: Sequence[str], reasons: bool) -> Reading | None:
    """None where the reply has no verdict, or lists no label there."""
    place = find_verdict("".join(position.token for position in reply), prefill, labels, reasons)
    if place is None:
        return None
    ends = accumulate(len(position.token) for position in reply)
    first = next(index for index, end in enumerate(ends) if end > place.label)
    logprobs, bound = _weigh(reply[first:], labels)
    if all(logprob is None for logprob in logprobs):
        return None
    return Reading(logprobs, bound if None in logprobs else None)


def _weigh(reply: Sequence[Position], labels: Sequence[str]) -> tuple[list[float | None], float]:
    """Follows the written tokens for as long as they begin a longer label. Only that path's sequels are known."""
    seen: dict[str, float] = defaultdict(float)
    undivided: dict[str, float] = defaultdict(float)  # Of tokens that begin the label, and may have gone on otherwise.
    written, reached, bound = "", 1.0, 0.0
    # A tokenizer that has a token for one number of several digits has one for each label.
    whole_numbers = any(len(token.strip()) > 1 and token.strip().isdigit() for token in reply[0].listed)
    for index, (chosen, listed) in enumerate(reply):
        following = None
        bound = max(bound, reached * math.exp(min(listed.values(), default=0.0)))
        for token, logprob in listed.items():
            share, text = reached * math.exp(logprob), written + token if written else token.lstrip(OPENING)
            label = text if text in labels else text.rstrip(CLOSING)
            longer = [each for each in labels if each != text and each.startswith(text)]
            longer = [] if whole_numbers and text.isdigit() else longer
            if text == written or (not longer and (label not in labels or label == written)):
                continue
            seen[written] -= share
            if longer and token != chosen:
                for each in {*longer, text}:
                    undivided[each] += share
                continue
            seen[text if longer else label] += share
            if longer and index + 1 < len(reply):
                following = text, share
            elif longer:  # The reply ended here, so no sequel was likelier than its end.
                bound = max(bound, share / 2)
        if following is None:
            break
        written, reached = following
    known = {label: math.log(seen[label]) for label in labels if seen[label] > undivided[label]}
    bound = max([bound, *(seen[label] + undivided[label] for label in labels if label not in known)])
    return [known.get(label) for label in labels], math.log(bound)
