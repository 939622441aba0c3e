"""Recognises the names of maxims, and options that speak of the other options, in any language that we know."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from harness import MAXIMS, Option, Phrasebook, known_words

from .cells import folded, is_placeholder
from .problems import BadCell

_LETTER = re.compile(r"[A-H](?<![A-Za-z].)(?![A-Za-z'’])")
_TWO_LETTERS = re.compile(f"{_LETTER.pattern}.*{_LETTER.pattern}")


class Words:
    def __init__(self, book: Phrasebook) -> None:
        def words(*kinds: str) -> list[str]:
            return [folded(word) for kind in kinds for word in (*known_words(kind), *book.words[kind])]

        self._maxims = {word: maxim for maxim in MAXIMS for word in words(maxim)}
        self._several = re.compile(rf"[,;|、،+&\n]|(?<!\bn)/|{_apart(words('conjunctions'))}")
        around = _any_of(words("around_a_maxim"))
        self._maxim = re.compile(rf"(?:(?:{around}) ?)*({_any_of(self._maxims)})(?: ?(?:{around}))*[.。]?")
        self._last = set(words("last_options"))
        self._between_letters = re.compile(rf"{_apart(words('around_letters', 'conjunctions'))}|[\W_]")
        self.maxims = cache(self._maxims_in)

    def placed(self, options: Sequence[Option], in_file_order: Sequence[Option]) -> Sequence[Option]:
        """Pins "none of the above" last, and every option where one says "both A and B"."""
        short = [option for option in options if len(option.text) < 60]
        if any(self._is_about_letters(option.text) for option in short):
            return [replace(option, pinned=True) for option in in_file_order]
        last = [option for option in short if folded(option.text).rstrip(".。।") in self._last]
        return [replace(option, pinned=True) if option in last else option for option in options] if last else options

    def _is_about_letters(self, text: str) -> bool:
        return bool(_TWO_LETTERS.search(text)) and not self._between_letters.sub("", folded(_LETTER.sub(" ", text)))

    def _maxims_in(self, cell: str) -> list[str]:
        maxims = []
        whole = self._maxim.fullmatch(folded(cell))
        for name in [folded(cell)] if whole else map(str.strip, self._several.split(folded(cell.replace("\n", ",")))):
            if match := self._maxim.fullmatch(name):
                maxims.append(self._maxims[match[1]])
            elif not is_placeholder(name):
                cure = f"Use {', '.join(MAXIMS)} or none; for other labels, rename the column and use --group-by."
                raise BadCell("maxim", f"{name[:40]!r} is not a maxim. {cure}")
        return maxims or ["none"]


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


def _apart(words: Iterable[str]) -> str:
    """Whole words, except in the scripts that have no spaces."""
    return rf"(?<![a-z\u00c0-\u2fff])(?:{_any_of(words)})(?![a-z\u00c0-\u2fff])"
