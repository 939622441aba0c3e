"""Open stand-ins for the study's twenty Coh-Metrix indices. NaN means undefined."""

import csv
import io
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from harness.data.downloads import Download
from harness.features.models import Floats
from harness.features.parsing import lemma, parse
from harness.features.surface import SURFACE_INDICES, Word, average, surface_indices
from harness.features.wordnet import PARTS_OF_SPEECH, senses
from harness.features.words import WORD, spelling

if TYPE_CHECKING:
    from spacy.tokens import Doc

INDICES = SURFACE_INDICES | {
    "WRDAOAc": "age of acquisition",
    "WRDFAMc": "familiarity",
    "WRDCNCc": "concreteness",
    "WRDIMGc": "imageability",
    "WRDMEAc": "meaningfulness",
    "WRDPOLc": "senses per content word",
    "WRDHYPn": "hypernym depth, nouns",
    "WRDHYPv": "hypernym depth, verbs",
    "WRDHYPnv": "hypernym depth, nouns and verbs",
}
NORMS = Download(
    "norms/mrc.csv",
    "https://raw.githubusercontent.com/naist-nlp/tubelex/2a0fc6eaf19498f70f78f9e721858cb31cfb5b80/data/mrc.csv",
    "9ac304bea71313eb2491d550e3d5d026df94cd9b8fd037eeeade21f1931332ab",
)
_NORM_COLUMNS = ("AOA", "FAM", "CONC", "IMAG", "MEANC")


def index_matrix(texts: Sequence[Sequence[str]]) -> Floats:
    """One row for each text, given as its turns. A turn always ends a sentence."""
    parsed = iter(parse([turn for turns in texts for turn in turns], without=["ner"]))
    return np.array([_indices([sentence for _ in turns for sentence in _tagged(next(parsed))]) for turns in texts])


def _tagged(doc: "Doc") -> list[list[Word]]:
    """Words as a reader counts them: "don't" is one, and takes the tag of "do"."""
    sentences: dict[int, list[Word]] = {}
    for match in WORD.finditer(doc.text):
        span = doc.char_span(*match.span(), alignment_mode="expand")
        assert span is not None
        token = span[0]
        word = Word(spelling(match[0]), lemma(token), token.pos_ in PARTS_OF_SPEECH, token.pos_)
        sentences.setdefault(token.sent.start, []).append(word)
    return list(sentences.values())


def _indices(text: Sequence[Sequence[Word]]) -> list[float]:
    content = [word for sentence in text for word in sentence if word.content]
    rated = [[norm.get(word.text) or norm.get(word.lemma) for word in content] for norm in _norms()]
    known = [word for word in content if senses(word.lemma, word.pos)]
    nouns, verbs = ([_depth(w.lemma, w.pos) for w in known if PARTS_OF_SPEECH[w.pos] == part] for part in "nv")
    return [
        *surface_indices(text, "en"),
        *(average(filter(None, ratings)) for ratings in rated),
        average(len(senses(word.lemma, word.pos)) for word in known),
        *map(average, (nouns, verbs, nouns + verbs)),
    ]


@cache
def _depth(lemma: str, pos: str) -> float:
    return average(sense.min_depth() for sense in senses(lemma, pos))


@cache
def _norms() -> list[dict[str, float]]:
    """Each rating by word, on the database's own scale of 100 to 700."""
    rows = list(csv.DictReader(io.StringIO(NORMS.text())))
    return [{row["WORD"]: 100 * float(row[column]) for row in rows if row[column]} for column in _NORM_COLUMNS]
