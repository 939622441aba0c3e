"""Whether two words point to the same or a related thing. Heuristics: the data has no coreference layer."""

from functools import cache
from typing import TYPE_CHECKING

from harness.features.parsing import lemma, word_set
from harness.features.wordnet import senses

if TYPE_CHECKING:
    from spacy.tokens import Token

_PRONOUNS = {
    form: forms.split()[0]
    for forms in ("i me my", "we us our", "you your", "he him his", "she her", "it its", "they them their")
    for form in forms.split()
}
_INDEFINITE = word_set("some many several few most others someone somebody something everyone everybody anyone one")
_FIRST_SENSES = 3  # rarer senses relate almost any two verbs


def is_pronoun(word: "Token") -> bool:
    return word.lower_ in _PRONOUNS


def is_noun(word: "Token") -> bool:
    return word.pos_ in ("NOUN", "PROPN")


def is_indefinite(word: "Token") -> bool:
    return word.lower_ in _INDEFINITE


def refers_to(pronoun: "Token", earlier: "Token") -> bool:
    """A pronoun refers to any earlier word that it agrees with."""
    if not (referent := _PRONOUNS.get(pronoun.lower_)):
        return False
    if is_pronoun(earlier):
        return referent == _PRONOUNS[earlier.lower_]
    if not is_noun(earlier) or earlier.dep_ == "compound":
        return False
    if earlier.tag_ in ("NNS", "NNPS") or earlier.conjuncts:
        return referent == "they"
    return referent in (("he", "she") if _is_person(earlier) else ("it",))


def same_referent(earlier: "Token | None", later: "Token | None") -> bool:
    if earlier is None or later is None:
        return False
    return refers_to(later, earlier) or (is_noun(later) and lemma(earlier) == lemma(later))


def synonyms(first: "Token", second: "Token") -> bool:
    return lemma(first) != lemma(second) and bool({*_first_senses(first)} & {*_first_senses(second)})


def related(first: "Token", second: "Token") -> bool:
    """The same word, synonyms, opposites, or kinds of one thing."""
    near = _neighbours(lemma(first), first.pos_) & _neighbours(lemma(second), second.pos_)
    return lemma(first) == lemma(second) or bool(near)


def _first_senses(word: "Token") -> list[object]:
    return senses(lemma(word), word.pos_)[:_FIRST_SENSES]


@cache
def _neighbours(word: str, pos: str) -> frozenset[object]:
    own = senses(word, pos)[:_FIRST_SENSES]
    opposites = (antonym.synset() for sense in own for form in sense.lemmas() for antonym in form.antonyms())
    return frozenset([*own, *opposites, *(parent for sense in own for parent in sense.hypernyms())])


def _is_person(noun: "Token") -> bool:
    if noun.pos_ == "PROPN":
        return noun.ent_type_ in ("PERSON", "")
    commonest = senses(lemma(noun), "NOUN")[:1]
    return any(kind.name() == "person.n.01" for sense in commonest for path in sense.hypernym_paths() for kind in path)
