"""What the features need to know about one argument, read from its parse. The word lists are model-written."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from harness.features.parsing import is_negation, lemma, subject_of, word_set

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_OPINION_VERBS = word_set(
    "think believe feel argue claim suppose guess suspect doubt fear hope worry insist contend complain expect predict"
)
_REPORTING_VERBS = _OPINION_VERBS | word_set(
    "say tell report state note add write explain announce suggest admit acknowledge recall ask warn estimate"
)
_STANCE = word_set("should ought might probably perhaps maybe surely certainly obviously apparently unfortunately")
_INTENTION = word_set(
    "want will plan intend intention purpose goal eager aim hope wish seek try attempt decide determined willing"
)
_STRONG_VALENCE = 1.5  # on VADER's scale of -4 to 4


@dataclass(frozen=True)
class Attribution:
    source: "Token | None"
    subjective: bool  # an opinion, not a plain report


@dataclass(frozen=True)
class Argument:
    doc: "Doc"
    verb: "Token"  # of the main clause, or of the reported one
    attribution: Attribution | None

    @property
    def subject(self) -> "Token | None":
        return subject_of(self.verb)

    @property
    def predicate(self) -> "Token":
        """In "is cheap", it is "cheap"."""
        complements = (child for child in self.verb.children if child.dep_ in ("acomp", "attr"))
        return next(complements, self.verb) if lemma(self.verb) == "be" else self.verb

    @property
    def negated(self) -> bool:
        return any(map(is_negation, self.doc))

    @property
    def subjective(self) -> bool:
        return any(token.lower_ in _STANCE or lemma(token) in _evaluative_words() for token in self.doc)

    @property
    def intends(self) -> bool:
        return any(lemma(token) in _INTENTION or token.lower_ == "'ll" for token in self.doc)

    @property
    def leaves_quote_open(self) -> bool:
        text = self.doc.text
        return text.count('"') % 2 == 1 or text.count("“") > text.count("”")


def read_argument(doc: "Doc", given: Attribution | None, *, first: bool) -> Argument:
    """Of several sentences, the one next to the other argument counts."""
    root = [*doc.sents][-1 if first else 0].root
    reported = next((child for child in root.children if child.dep_ == "ccomp"), None)
    if reported is not None and lemma(root) in _REPORTING_VERBS:
        return Argument(doc, reported, given or _by_verb(root))
    aside = next((c for c in root.children if c.dep_ == "parataxis" and lemma(c) in _REPORTING_VERBS), None)
    return Argument(doc, root, given or (_according_to(doc) if aside is None else _by_verb(aside)))


def read_attribution(phrase: "Doc") -> Attribution | None:
    """From a span that a corpus marks as an attribution, such as "analysts say"."""
    if not len(phrase):
        return None
    return _according_to(phrase) or _by_verb(next(iter(phrase.sents)).root)


def _by_verb(verb: "Token") -> Attribution:
    return Attribution(subject_of(verb), lemma(verb) in _OPINION_VERBS)


def _according_to(doc: "Doc") -> Attribution | None:
    for token in doc:
        if token.lower_ == "according":
            return Attribution(next((word for word in token.subtree if word.dep_ == "pobj"), None), subjective=False)
    return None


@cache
def _evaluative_words() -> frozenset[str]:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    valences = SentimentIntensityAnalyzer().lexicon
    return frozenset(word for word, valence in valences.items() if word.isalpha() and abs(valence) >= _STRONG_VALENCE)
