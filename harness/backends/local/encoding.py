"""Prompts and labels -> the exact text and tokens that the model sees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from os.path import commonprefix
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.backends.local.chat import Chat
from harness.backends.local.controls import ControlTokens
from harness.backends.local.labels import SpeltLabels
from harness.core.errors import Unsuited
from harness.core.requests import Message, plain_text
from harness.prompts.rendering import separator_after

Tokens = NDArray[np.int32]
Labels = tuple[tuple[int, ...], ...]
Spellings = tuple[tuple[str, ...], ...]  # for each label, the forms that count as it

_TAIL_CHARACTERS, _TAIL_OVERLAP = 40, 4
_MOST_UNWRITABLE = 0.1


@dataclass(frozen=True, slots=True)
class Query:
    """Asks for the log-probability of each label after the context, which an encoder-decoder model encodes."""

    context: Tokens
    labels: Labels


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    query: Query
    labels: SpeltLabels


@dataclass(frozen=True, slots=True)
class _Ending:
    text: list[int]
    merged: int  # how many of the text's last tokens merge with a label
    labels: SpeltLabels


class Encoder:
    def __init__(self, tokenizer: Any, chat_template: str, *, encoder_decoder: bool, own_template: str = "") -> None:
        """With no chat template, prompts are plain, and `own_template` may write a chat format by hand."""
        self.tokenizer, self.encoder_decoder = tokenizer, encoder_decoder
        self.chat = Chat(tokenizer, chat_template) if chat_template else None
        self.controls = ControlTokens(tokenizer, "" if self.chat else own_template)
        self.before, self.after = ([], []) if self.chat else self._special_tokens()
        self._endings: dict[tuple[str, Spellings], _Ending] = {}

    def text_to_continue(self, messages: Sequence[Message]) -> str:
        return self.controls.rendered(self.chat.render if self.chat else plain_text, messages)

    def text_before_label(self, messages: Sequence[Message]) -> str:
        return self.controls.rendered(self.chat.before_label if self.chat else plain_text, messages)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        return [self._framed(ids) for ids in self._prompt_ids(texts)]

    def questions(self, texts: Sequence[str], spellings: Sequence[Spellings], bare: bool) -> list[Question]:
        return self._questions(texts, spellings, bare, self._ending)

    def continuations(self, texts: Sequence[str], options: Sequence[Sequence[str]]) -> list[Question]:
        """Asks for the likelihood of each option's whole text."""
        spellings = [tuple((option,) for option in own) for own in options]
        return self._questions(texts, spellings, False, cache(self._continued))

    def _questions(
        self,
        texts: Sequence[str],
        spellings: Sequence[Spellings],
        bare: bool,
        ending_of: Callable[[str, str, Spellings], _Ending],
    ) -> list[Question]:
        questions = []
        for text, ids, forms in zip(texts, self._prompt_ids(texts), spellings, strict=True):
            if bare or self.encoder_decoder:
                ending = ending_of("", "", forms)
            else:
                separator = self.chat.separator if self.chat else separator_after(text)
                # Only the end of a prompt can merge with a label, and most prompts end alike.
                ending = ending_of(text[-_TAIL_CHARACTERS:], separator, forms)
                overlap = ending.merged + _TAIL_OVERLAP
                if ids[-overlap:] != ending.text[-overlap:]:
                    ending = ending_of(text, separator, forms)
            query = Query(self._framed(ids[: len(ids) - ending.merged]), ending.labels.tokens)
            questions.append(Question(text, query, ending.labels))
        return questions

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

    def _prompt_ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.controls.encode(text) or ids for text, ids in zip(texts, self._ids(texts), strict=True)]

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        options = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}
        return list(self.tokenizer(list(texts), add_special_tokens=False, **options)["input_ids"]) if texts else []

    def _framed(self, ids: list[int]) -> Tokens:
        before = [] if ids[: len(self.before)] == self.before else self.before
        return np.array(before + ids + self.after, dtype=np.int32)

    def _ending(self, text: str, separator: str, spellings: Spellings) -> _Ending:
        if (text, spellings) not in self._endings:
            forms = [(label, separator + form) for label, own in enumerate(spellings) for form in own]
            alone, *joined = self._ids([text, *(text + form for _, form in forms)])
            shared = len(commonprefix([alone, *joined]))
            scored: dict[tuple[int, ...], tuple[int, str]] = {}  # a tokenizer may write two cases alike
            for form, ids in zip(forms, joined, strict=True):
                if ids[shared:] and self.tokenizer.unk_token_id not in ids[shared:]:
                    scored.setdefault(tuple(ids[shared:]), form)
            owners, strings = zip(*scored.values(), strict=True) if scored else ((), ())
            continuations = tuple(separator + own[0] for own in spellings)
            if len(set(owners)) < len(spellings):
                raise Unsuited(
                    f"This model's tokenizer cannot write the labels {', '.join(map(repr, continuations))}. "
                    "Choose a model that covers the task's language."
                )
            labels = SpeltLabels(continuations, strings, tuple(scored), owners)
            self._endings[text, spellings] = _Ending(alone, len(alone) - shared, labels)
        return self._endings[text, spellings]

    def _continued(self, text: str, separator: str, spellings: Spellings) -> _Ending:
        strings = tuple(separator + option for (option,) in spellings)
        alone, *joined = self._ids([text, *(text + string for string in strings)])
        joined = [
            alone + ids if (ids := self.controls.alone(s)) else own for s, own in zip(strings, joined, strict=True)
        ]
        shared = len(commonprefix([alone, *joined]))
        if not all(tokens := tuple(tuple(ids[shared:]) for ids in joined)):
            raise Unsuited(f"This model's tokenizer cannot write the options {strings}. Choose a model that can.")
        return _Ending(alone, len(alone) - shared, SpeltLabels(strings, strings, tokens, (), are_rivals=False))

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """What the tokenizer puts around a text. A causal model must not see an end token before its answer."""
        (bare,), framed = self._ids(["a"]), self.tokenizer("a")["input_ids"]
        start = next((at for at in range(len(framed)) if framed[at : at + len(bare)] == bare), 0)
        return framed[:start], framed[start + len(bare) :] if self.encoder_decoder else []
