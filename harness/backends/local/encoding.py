"""Prompts and labels -> the exact text and tokens that the model sees."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from os.path import commonprefix
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.core.errors import InputError, Unsuited, first_line
from harness.core.requests import Message, plain_text
from harness.prompts.rendering import separator_after

Tokens = NDArray[np.int32]
Labels = tuple[tuple[int, ...], ...]

THINK, END_THINK = "<think>", "</think>"
_NO_THINKING = {"enable_thinking": False, "thinking": False}
_PINNED_DATE = datetime(2025, 1, 1)
_TAIL_CHARACTERS, _TAIL_OVERLAP = 40, 4
_MOST_UNWRITABLE = 0.1


@dataclass(frozen=True, slots=True)
class Query:
    """Asks for the log-probability of each label after the context, which an encoder-decoder model encodes."""

    context: Tokens
    labels: Labels


def _pin_date(template: str) -> str:
    """Some templates print today's date, which would change the scores from one day to the next."""
    return re.sub(
        r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""", lambda call: repr(_PINNED_DATE.strftime(call[2])), template
    )


class Encoder:
    def __init__(self, tokenizer: Any, *, chat: bool, encoder_decoder: bool) -> None:
        self.tokenizer, self.chat, self.encoder_decoder = tokenizer, chat, encoder_decoder
        self.template = _pin_date(tokenizer.get_chat_template()) if chat else None
        self.before, self.after = ([], []) if chat else self._special_tokens()
        self.answer_start, self.separator = self._answer_start() if chat else ("", "")
        self._endings: dict[tuple[str, tuple[str, ...]], tuple[list[int], int, Labels]] = {}

    def text_to_continue(self, messages: Sequence[Message]) -> str:
        return self._chat(messages) if self.chat else plain_text(messages)

    def text_before_label(self, messages: Sequence[Message]) -> str:
        """With thinking switched off or closed, so that the very next token is the answer."""
        return self._chat(messages, **_NO_THINKING) + self.answer_start if self.chat else plain_text(messages)

    def skip_thinking(self) -> None:
        """For a model that opens a thinking block by itself."""
        self.answer_start += f"{THINK}\n\n{END_THINK}\n\n"

    def continuations(self, text: str, labels: Sequence[str], bare: bool) -> tuple[str, ...]:
        separator = "" if bare or self.encoder_decoder else self.separator if self.chat else separator_after(text)
        return tuple(separator + label for label in labels)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        return [self._framed(ids) for ids in self._ids(texts)]

    def queries(self, texts: Sequence[str], continuations: Sequence[tuple[str, ...]], bare: bool) -> list[Query]:
        queries = []
        for text, ids, endings in zip(texts, self._ids(texts), continuations, strict=True):
            if bare or self.encoder_decoder:
                dropped, labels = self._ending("", endings)[1:]
            else:
                # Only the end of a prompt can merge with a label, and most prompts end alike.
                tail, dropped, labels = self._ending(text[-_TAIL_CHARACTERS:], endings)
                overlap = dropped + _TAIL_OVERLAP
                if ids[-overlap:] != tail[-overlap:]:
                    _, dropped, labels = self._ending(text, endings)
            queries.append(Query(self._framed(ids[: len(ids) - dropped]), labels))
        return queries

    def check_writable(self, texts: Sequence[str]) -> None:
        """A model that sees <unk> in place of the words would get a chance-level score that means nothing."""
        lines = {line for text in texts for line in text.split("\n")}  # far fewer than all, with shots or rotations
        letters = [character for character in set().union(*lines) if character.isalnum()]
        unknown = self.tokenizer.unk_token_id
        lost = {letter for letter, ids in zip(letters, self._ids(letters), strict=True) if not ids or unknown in ids}
        for text in texts if lost else ():
            missing = [character for character in text if character in lost]
            if len(missing) > _MOST_UNWRITABLE * sum(map(str.isalnum, text)):
                raise Unsuited(
                    f"This model's tokenizer cannot write the task's language: characters such as "
                    f"{''.join(missing[:5])!r} become unknown tokens. Choose a model that covers it."
                )

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        options = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}
        return list(self.tokenizer(list(texts), add_special_tokens=False, **options)["input_ids"]) if texts else []

    def _framed(self, ids: list[int]) -> Tokens:
        before = [] if ids[: len(self.before)] == self.before else self.before
        return np.array(before + ids + self.after, dtype=np.int32)

    def _ending(self, text: str, continuations: tuple[str, ...]) -> tuple[list[int], int, Labels]:
        """The text's tokens, how many of them merge with a label, and each label's tokens from there on."""
        if (text, continuations) not in self._endings:
            alone, *joined = self._ids([text, *(text + continuation for continuation in continuations)])
            shared = len(commonprefix([alone, *joined]))
            labels = tuple(tuple(ids[shared:]) for ids in joined)
            if len(set(labels)) < len(labels) or any(not ids or self.tokenizer.unk_token_id in ids for ids in labels):
                raise Unsuited(
                    f"This model's tokenizer cannot write the labels {', '.join(map(repr, continuations))}. "
                    "Choose a model that covers the task's language."
                )
            self._endings[text, continuations] = alone, len(alone) - shared, labels
        return self._endings[text, continuations]

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """What the tokenizer puts around a text. A causal model must not see an end token before its answer."""
        (bare,), framed = self._ids(["a"]), self.tokenizer("a")["input_ids"]
        start = next((at for at in range(len(framed)) if framed[at : at + len(bare)] == bare), 0)
        return framed[:start], framed[start + len(bare) :] if self.encoder_decoder else []

    def _chat(self, messages: Sequence[Message], **switches: bool) -> str:
        try:
            text = self.tokenizer.apply_chat_template(
                list(messages),
                tokenize=False,
                add_generation_prompt=messages[-1]["role"] != "assistant",
                chat_template=self.template,
                **switches,
            )
        except Exception as error:
            raise InputError(
                f"The model's chat template failed: {first_line(error)} Try --chat-template off."
            ) from error
        return str(text)

    def _answer_start(self) -> tuple[str, str]:
        """What the template writes between the generation prompt and an answer: text, then perhaps a space."""
        marker = "ANSWER-MARKER"
        question = Message(role="user", content="?")
        asked = self._chat([question], **_NO_THINKING)
        if asked.rstrip().endswith(THINK):
            return f"\n{END_THINK}\n\n", ""
        answered = self._chat([question, Message(role="assistant", content=marker)], **_NO_THINKING)
        gap = answered[len(asked) : answered.index(marker)] if answered.startswith(asked) and marker in answered else ""
        return gap.rstrip(" "), " " if gap.endswith(" ") else ""
