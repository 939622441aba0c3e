"""WordNet, through NLTK's reader."""

import io
import warnings
from functools import cache
from typing import Any

from harness.features.resources import WORDNET

PARTS_OF_SPEECH = {"NOUN": "n", "PROPN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
_LEXICOGRAPHER_FILES = 45


@cache
def senses(lemma: str, pos: str) -> list[Any]:
    """The synsets of a lemma, given its spaCy part of speech."""
    return list(_reader().synsets(lemma, PARTS_OF_SPEECH[pos])) if pos in PARTS_OF_SPEECH else []


@cache
def _reader() -> Any:
    folder = WORDNET.path()
    import nltk
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class Reader(WordNetCorpusReader):  # type: ignore[misc]
        def open(self, file: str) -> Any:
            # Debian leaves out this list of names, which nothing here reads.
            if file == "lexnames":
                return io.StringIO("".join(f"{number} file{number} 0\n" for number in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            """Only other languages need a map between versions, and it needs another download."""

    nltk.data.path.append(str(folder))  # NLTK opens only folders on its path
    with warnings.catch_warnings(action="ignore"):  # about those other languages
        return Reader(str(folder), None)
