"""Prompts to token ids: the chat template, users' text as plain text, and shared text tokenised once."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import Any

import jinja2
import numpy as np
from tokenizers import AddedToken, Tokenizer

from judge_ray.engines import Tokens
from judge_ray.errors import InputError
from judge_ray.prompts.questions import Prompt

THINK, END_THINK = "<think>", "</think>"
FIXED_DATE = date(2024, 7, 26)
"""Given to chat templates that print today's date, so that a prompt is the same on any day."""
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
FORGED = -1
"""In place of a control token that a tokenizer made out of plain text."""

# Prompts are cut after the first word of each paragraph. A space between two letters is a token boundary in any
# tokenizer that passes `_cuts_exactly`; a line break is not, as it merges with punctuation and other breaks.
_CUT = re.compile(r"\n\n[A-Za-z]+(?= [A-Za-z])")


class ChatTokenizer:
    """Control tokens get secret spellings, which only the chat template's own text is rewritten to use.

    Their usual spellings, wherever they turn up in a user's text, are then ordinary characters.
    """

    def __init__(self, pretrained: Any, chat_kwargs: Mapping[str, Any], thinking: bool = False) -> None:
        if not pretrained.is_fast:
            raise InputError(f"{pretrained.name_or_path} needs a tokenizer.json.")
        self._pretrained = pretrained
        self._thinking = thinking
        self._chat_kwargs = {
            "enable_thinking": thinking,
            "date_string": FIXED_DATE.strftime("%d %b %Y"),
            **chat_kwargs,
        }
        self._secret = f"\uf8ff{secrets.token_hex(8)}"
        self._frames: dict[bool, list[str]] = {}
        self._hide_control_tokens()
        self._can_cut = self._cuts_exactly()

    @classmethod
    def load(cls, name: str, revision: str | None, chat_kwargs: Mapping[str, Any], thinking: bool) -> "ChatTokenizer":
        from transformers import AutoTokenizer

        return cls(
            AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False), chat_kwargs, thinking
        )

    def layout(self, prompt: Prompt, prefill: str) -> str:
        """The whole prompt as `encode` takes it, ending in `prefill`."""
        *openings, closing = self._frame(prompt.system is not None)
        messages = [prompt.user] if prompt.system is None else [prompt.system.strip(), prompt.user]
        reasoning = prompt.reasoning
        if reasoning:
            reasoning = re.sub(f"{THINK}|{END_THINK}", lambda match: self._hidden.get(match[0], match[0]), reasoning)
        return "".join([*map(str.__add__, openings, messages), closing, reasoning, prefill])

    def starts_thinking(self) -> bool:
        """Whether the chat template leaves the reply inside a thinking block."""
        return self.text(self._frame(False)[-1]).rstrip().endswith(THINK)

    def text(self, layout: str) -> str:
        """A layout as people would write it."""
        return re.sub(f"{self._secret}(\\d+)\uf8ff", lambda match: self._spellings[int(match[1])], layout)

    def encode(self, layouts: Sequence[str]) -> list[Tokens]:
        """The ids that each text gets when tokenised whole, though each distinct paragraph is tokenised once."""
        texts = [self._cut(layout) for layout in layouts]
        distinct = list({piece: None for pieces in texts for piece in pieces})
        ids = dict(zip(distinct, self._encode_whole(distinct), strict=True))
        return [np.concatenate([ids[piece] for piece in pieces]) for pieces in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._pretrained.backend_tokenizer.decode(tokens, skip_special_tokens=False))

    def _encode_whole(self, texts: list[str]) -> list[Tokens]:
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        return [self._real_id[encoding.ids] for encoding in encodings]

    def _cut(self, text: str) -> list[str]:
        cuts = [match.end() for match in _CUT.finditer(text)] if self._can_cut else []
        return [text[start:stop] for start, stop in pairwise([0, *cuts, len(text)])]

    def _cuts_exactly(self) -> bool:
        spans_words = re.search("[A-Za-z][ Ġ▁]", "\n".join(self._backend.get_vocab()))
        whole, head, tail = self._encode_whole(["One.\n\nThe next one", "One.\n\nThe", " next one"])
        return not spans_words and whole.tolist() == [*head, *tail]

    def _hide_control_tokens(self) -> None:
        spec = json.loads(self._pretrained.backend_tokenizer.to_str())
        template = str(self._pretrained.chat_template)
        # Some control tokens, such as `</think>`, are not marked special.
        controls = [
            token
            for token in spec["added_tokens"]
            if token["special"]
            or re.fullmatch(r"<[|｜].*[|｜]>|</?think>", token["content"])
            or (re.fullmatch(r"<.+>|\[.+\]", token["content"]) and token["content"] in template)
        ]
        for token in controls:
            token["special"] = True
        self._backend = Tokenizer.from_str(json.dumps({**spec, "truncation": None, "padding": None}))
        self._backend.encode_special_tokens = True
        self._spellings = {token["id"]: token["content"] for token in controls}
        self._hidden = {token["content"]: f"{self._secret}{token['id']}\uf8ff" for token in controls}
        flags = ("lstrip", "rstrip", "normalized")
        self._backend.add_tokens(
            [AddedToken(self._hidden[token["content"]], **{flag: token[flag] for flag in flags}) for token in controls]
        )
        self._real_id = np.arange(max(self._backend.get_vocab().values()) + 1, dtype=np.int32)
        for token in controls:
            if token["id"] != self._pretrained.unk_token_id:
                self._real_id[token["id"]] = FORGED
            self._real_id[self._backend.token_to_id(self._hidden[token["content"]])] = token["id"]

    def _frame(self, has_system: bool) -> list[str]:
        """The chat template's own text before each message and after the last."""
        if has_system not in self._frames:
            self._frames[has_system] = [self._hide(part) for part in self._render_frame(has_system)]
        return self._frames[has_system]

    def _render_frame(self, has_system: bool) -> list[str]:
        roles = ["system", "user"] if has_system else ["user"]
        if not self._pretrained.chat_template:
            start = self.decode(self._pretrained("")["input_ids"][:1])
            return [start, *["\n\n"] * len(roles)]
        messages = [{"role": role, "content": self._secret} for role in roles]
        template = self._pretrained.get_chat_template()
        template = _TODAY.sub(lambda call: json.dumps(FIXED_DATE.strftime(call[2])), template)
        try:
            text = self._pretrained.apply_chat_template(
                messages, chat_template=template, tokenize=False, add_generation_prompt=True, **self._chat_kwargs
            )
        except jinja2.TemplateError as error:
            text = str(error)
        if text.count(self._secret) != len(roles):
            raise InputError(
                f"The chat template of {self._pretrained.name_or_path} does not take {' and '.join(roles)} messages: "
                f"{text[:200]!r}. If task.system is set, move its text into the template."
            )
        if text.rstrip().endswith(THINK) and not self._thinking:
            text += f"\n{END_THINK}\n\n"
        return list(text.split(self._secret))

    def _hide(self, text: str) -> str:
        present = sorted((spelling for spelling in self._hidden if spelling in text), key=len, reverse=True)
        return (
            re.sub("|".join(map(re.escape, present)), lambda match: self._hidden[match[0]], text) if present else text
        )
