"""The eleven indices that need no download: word length, diversity and frequency. NaN means undefined."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb, log10, nan, sqrt
from typing import NamedTuple

from harness.features.words import COMMON, frequencies, sentences, syllables

SURFACE_INDICES = {
    "DESWLsy": "syllables per word, mean",
    "DESWLsyd": "syllables per word, SD",
    "DESWLlt": "letters per word, mean",
    "DESWLltd": "letters per word, SD",
    "LDTTRc": "type-token ratio, content lemmas",
    "LDTTRa": "type-token ratio, all words",
    "LDMTLD": "diversity, MTLD",
    "LDVOCD": "diversity, VOCD",
    "WRDFRQc": "frequency, content words",
    "WRDFRQa": "log frequency, all words",
    "WRDFRQmc": "log frequency, rarest content word of a sentence",
}
_RAREST = 1e-8  # where wordfreq's lists end
_MTLD_THRESHOLD = 0.72
_VOCD_SAMPLES = range(35, 51)


class Word(NamedTuple):
    text: str
    lemma: str
    content: bool
    pos: str = ""


def untagged(text: str, language: str) -> list[list[Word]]:
    """Sentences without a tagger: every word is its own lemma, and a content word unless it is very common."""
    known = frequencies(language)
    return [[Word(w, w, known.get(w, 0) < COMMON) for w in sentence] for sentence in sentences(text)]


def surface_indices(text: Sequence[Sequence[Word]], language: str) -> list[float]:
    known = frequencies(language)

    def per_million(word: Word) -> float:
        return 1e6 * known.get(word.text, _RAREST)

    everything = [word for sentence in text for word in sentence]
    spellings = [word.text for word in everything]
    content = [word for word in everything if word.content]
    rarest = (min((per_million(word) for word in sentence if word.content), default=0) for sentence in text)
    return [
        *_mean_and_sd([syllables(word) for word in spellings]),
        *_mean_and_sd([len(word) - word.count("'") for word in spellings]),
        _type_token_ratio([word.lemma for word in content]),
        _type_token_ratio(spellings),
        mtld(spellings),
        vocd(spellings),
        average(map(per_million, content)),
        average(log10(per_million(word)) for word in everything),
        average(log10(frequency) for frequency in rarest if frequency),
    ]


def average(values: Iterable[float]) -> float:
    values = list(values)
    return sum(values) / len(values) if values else nan


def mtld(words: Sequence[str]) -> float:
    """The mean length of a run of words that keeps its type-token ratio above 0.72, read in both directions."""

    def one_way(ordered: Iterable[str]) -> float:
        runs, types, tokens = 0.0, set(), 0
        for word in ordered:
            types.add(word)
            tokens += 1
            if len(types) / tokens <= _MTLD_THRESHOLD:
                runs, types, tokens = runs + 1, set(), 0
        if tokens:
            runs += (1 - len(types) / tokens) / (1 - _MTLD_THRESHOLD)
        return len(words) / (runs or 1)  # with no repeated word, the text is one run

    return (one_way(words) + one_way(reversed(words))) / 2 if words else nan


def vocd(words: Sequence[str]) -> float:
    """D of TTR = D/n (sqrt(1 + 2n/D) - 1), from the exact expected TTR of samples of 35 to 50 words."""
    total = len(words)
    if total < _VOCD_SAMPLES[-1] or len(set(words)) == total:
        return nan
    spectrum = Counter(Counter(words).values())
    estimates = []
    for n in _VOCD_SAMPLES:
        ratio = sum(types * (1 - comb(total - uses, n) / comb(total, n)) for uses, types in spectrum.items()) / n
        estimates.append(n * ratio**2 / (2 * (1 - ratio)))
    return average(estimates)


def _type_token_ratio(words: Sequence[str]) -> float:
    return len(set(words)) / len(words) if words else nan


def _mean_and_sd(values: Sequence[int]) -> tuple[float, float]:
    mean = average(values)
    return mean, sqrt(sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)) if values else nan
