"""The spaCy pipeline that the studies share."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from harness.features.resources import ENGLISH_MODEL

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc, Token

_NEGATIONS = frozenset(("not", "n't", "no", "never", "none", "nobody", "nothing", "nowhere", "neither", "nor"))
_SUBJECTS = ("nsubj", "nsubjpass", "expl", "csubj", "csubjpass")


@cache
def pipeline() -> "Language":
    folder = ENGLISH_MODEL.path()
    # spaCy imports torch wherever it finds it, which takes seconds and which this model never uses.
    hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        import spacy
    finally:
        if hidden:
            del sys.modules["torch"]
    return spacy.load(folder)


def parse(texts: Sequence[str], without: Iterable[str] = ()) -> list["Doc"]:
    tidy = [" ".join(text.replace("’", "'").split()) for text in texts]
    distinct = list(dict.fromkeys(tidy))
    parsed = dict(zip(distinct, pipeline().pipe(distinct, disable=list(without), batch_size=64), strict=True))
    return [parsed[text] for text in tidy]


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def lemma(token: "Token") -> str:
    return token.lemma_.lower()


def is_negation(token: "Token") -> bool:
    """Leaves out "not only", which adds, and the "no" of "No, I agree"."""
    following = token.doc[token.i + 1 : token.i + 2].text.lower()
    return token.lower_ in _NEGATIONS and following != "only" and token.dep_ != "intj"


def subject_of(verb: "Token") -> "Token | None":
    """Its own subject, or the one that it shares, as "left" does in "She smiled and left"."""
    own = next((child for child in verb.children if child.dep_ in _SUBJECTS), None)
    return subject_of(verb.head) if own is None and verb.dep_ in ("conj", "xcomp") else own
