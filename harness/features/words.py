"""Text -> words, with nothing to download."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

COMMON = 1e-3  # a frequency that about the hundred commonest words of a language reach
# Letters and digits, with the apostrophes of "don't" and "o'clock".
WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
_HAN = re.compile("[\u3400-\u9fff]")
_SYLLABIC = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")  # kana, Han and Hangul: one syllable a character
_SENTENCE_END = re.compile(r"[.!?]+[\"'”’)]*\s|[。！？\n]")


def spelling(word: str) -> str:
    return word.casefold().replace("’", "'")


def words(text: str) -> list[str]:
    if _HAN.search(text):
        import rjieba

        text = " ".join(rjieba.cut(text))
    return WORD.findall(spelling(text))


def sentences(text: str) -> list[list[str]]:
    return [found for part in _SENTENCE_END.split(text) if (found := words(part))]


def word_grams(text: str) -> list[str]:
    """Words and pairs of neighbouring words."""
    single = words(text)
    return [*single, *map(" ".join, pairwise(single))]


def bare(text: str) -> str:
    """The text without case, spacing or punctuation, for finding copies."""
    return re.sub(r"[\W_]", "", text).casefold()


@cache
def syllables(word: str) -> int:
    import syllapy

    if count := len(_SYLLABIC.findall(word)):
        return count
    return syllapy.count(unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode()) or 1


@cache
def frequencies(language: str) -> dict[str, float]:
    """Each word's share of running text; empty for a language that wordfreq lacks."""
    import wordfreq

    code = language.partition("-")[0]
    return wordfreq.get_frequency_dict(code) if code in wordfreq.available_languages() else {}


def is_english(texts: Iterable[str]) -> bool:
    """The commonest English words make up about half of English text, and a few percent of other languages."""
    known = frequencies("en")
    common = [known.get(word, 0) >= COMMON for text in texts for word in words(text)]
    return sum(common) > 0.15 * len(common)
