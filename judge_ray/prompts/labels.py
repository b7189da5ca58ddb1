"""Which tokens spell each label after a prefill, and how their probabilities combine."""

from dataclasses import dataclass

import numpy as np

from judge_ray.arrays import Floats
from judge_ray.engines import Query, Tokens
from judge_ray.errors import InputError
from judge_ray.prompts.questions import Prompt
from judge_ray.prompts.tokenizer import FORGED, ChatTokenizer

Spelling = tuple[int, ...]
RESOLUTION = 1e-7
"""The least share that a label keeps once the longer labels that it begins are subtracted: float32's precision."""


@dataclass(frozen=True)
class LabelTokens:
    prefill: str
    """As much of the task's prefill as stays whole tokens whichever label follows."""
    spellings: tuple[tuple[Spelling, ...], ...]
    """For each label, the token sequences that write it."""
    branches: dict[Spelling, tuple[int, ...]]
    """For each proper prefix of a spelling, the tokens that can come next."""

    @property
    def longest(self) -> int:
        """The most tokens that a query adds to the prompt."""
        return max(map(len, self.branches))

    def queries(self, prompt: Tokens) -> list[Query]:
        return [
            Query(np.concatenate([prompt, prefix], dtype=np.int32) if prefix else prompt, targets)
            for prefix, targets in self.branches.items()
        ]

    def combine(self, answers: Floats) -> Floats:
        """[prompts, labels] from [prompts, the answers to a prompt's queries, end to end]."""
        steps = [(*prefix, token) for prefix, targets in self.branches.items() for token in targets]
        step = dict(zip(steps, answers.T, strict=True))
        begun = {
            spelling: np.sum([step[spelling[: length + 1]] for length in range(len(spelling))], axis=0)
            for spellings in self.spellings
            for spelling in spellings
        }
        # `1` begins `10`, and so has the probability of its tokens less that of `10`, which covers `100`.
        longer = {spelling: np.zeros(len(answers)) for spelling in begun}
        with np.errstate(invalid="ignore"):
            for spelling, value in begun.items():
                shorter = (spelling[:length] for length in range(len(spelling) - 1, 0, -1))
                if parent := next((prefix for prefix in shorter if prefix in begun), None):
                    longer[parent] += np.where(value == -np.inf, 0, np.exp(value - begun[parent]))
            own = {key: value + np.log(np.maximum(1 - longer[key], RESOLUTION)) for key, value in begun.items()}
            return np.stack([np.logaddexp.reduce([own[each] for each in label]) for label in self.spellings], axis=1)


def resolve(tokenizer: ChatTokenizer, prefill: str, labels: tuple[str, ...]) -> LabelTokens:
    opening = tokenizer.layout(Prompt(None, "Judge.", prefill, labels), "")

    def after(context: str, texts: list[str]) -> list[Spelling | None]:
        """Each text's tokens past those of `context`, or None where a token straddles the two."""
        known, *wholes = (
            tuple(ids.tolist()) for ids in tokenizer.encode([opening + text for text in [context, *texts]])
        )
        return [whole[len(known) :] if whole[: len(known)] == known else None for whole in wholes]

    gap = " " if prefill[-1:].isalnum() or prefill.endswith(":") else ""
    # A space at the end of the prefill usually belongs to the label's own token, as in ` A`.
    for cut in range(len(prefill), -1, -1):
        written = after(prefill[:cut], [prefill + gap + label for label in labels])
        if all(written):
            break
    kept = prefill[:cut]
    candidates = [written]
    if kept == prefill.rstrip(" "):
        candidates += [after("Score:\n", [f"Score:\n{space}{label}" for label in labels]) for space in ("", " ")]
    spellings = tuple(tuple(dict.fromkeys(filter(None, label))) for label in zip(*candidates, strict=True))
    every = [spelling for label in spellings for spelling in label]
    if not all(written) or len(set(every)) < len(every) or any(FORGED in spelling for spelling in every):
        raise InputError(f"The model's tokenizer can't tell the labels {list(labels)} apart after {prefill!r}.")

    branches: dict[Spelling, dict[int, None]] = {}
    for spelling in every:
        for length, token in enumerate(spelling):
            branches.setdefault(spelling[:length], {})[token] = None
    return LabelTokens(kept, spellings, {prefix: tuple(targets) for prefix, targets in branches.items()})
