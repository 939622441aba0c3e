"""Keeps an item's text from acting as control tokens, such as <|im_end|>, which a tokenizer finds anywhere."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from harness.core.requests import Message

LOOKS_LIKE_ONE = re.compile(r"<(?:[!-;=?-~]+|｜[^<>\s]+｜)>|\[/?[a-z]?[A-Z_]{2,}\]")
_BREAK = "\U0010fffd"  # a private-use character

Render = Callable[[Sequence[Message]], str]


class ControlTokens:
    def __init__(self, tokenizer: Any, intended: str) -> None:
        """Those in `intended`, a user's own prompt template, are meant as control tokens."""
        self.tokenizer, special = tokenizer, set(tokenizer.all_special_tokens)
        added = tokenizer.added_tokens_decoder.items()
        self.tokens = {
            id: token.content
            for id, token in added
            if len(token.content) > 1
            and (token.special or token.content in special or LOOKS_LIKE_ONE.fullmatch(token.content))
        }
        self.ids = {token: id for id, token in self.tokens.items()}
        self._any, self._unintended = _either(list(self.ids)), _either([t for t in self.ids if t not in intended])
        self._starts = {token[0] for token in self.ids}
        self._marked: dict[str, str] = {}  # by rendered text: the same, with a break inside each false token

    def rendered(self, render: Render, messages: Sequence[Message]) -> str:
        text = render(messages)
        if any(
            start in m["content"] and self._unintended.search(m["content"]) for m in messages for start in self._starts
        ):
            self._marked[text] = render([Message(role=m["role"], content=self._broken(m["content"])) for m in messages])
        return text

    def encode(self, text: str) -> list[int] | None:
        """None for a text with no false control token, which can be encoded as usual."""
        if (marked := self._marked.get(text)) is None:
            return None
        ids: list[int] = []
        usual = ""
        for piece in self._any.split(marked):
            if _BREAK in piece:
                ids += self._ids(usual) + self._as_text(piece.replace(_BREAK, ""))
            usual = "" if _BREAK in piece else usual + piece
        return ids + self._ids(usual)

    def alone(self, text: str) -> list[int] | None:
        """A text that follows the prompt. None, as above, if it holds no control token."""
        return self._as_text(text) if self._any.search(text) else None

    def _broken(self, text: str) -> str:
        return self._unintended.sub(lambda token: token[0][0] + _BREAK + token[0][1:], text)

    def _as_text(self, text: str) -> list[int]:
        """Added tokens that are not marked as special survive the library's switch, and are spelt in two pieces."""
        ids: list[int] = []
        for id in self._ids(text, split_special_tokens=True):
            token = self.tokens.get(id) if id != self.tokenizer.unk_token_id else None
            ids += self._ids(token[0]) + self._ids(token[1:]) if token else [id]
        return ids

    def _ids(self, text: str, **options: bool) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False, **options)["input_ids"])


def _either(tokens: Sequence[str]) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, sorted(tokens, key=len, reverse=True))) or '(?!)'})")
