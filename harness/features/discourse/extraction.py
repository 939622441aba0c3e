"""Cohesion devices, semantic interactions, and their cross products."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.core.items import Item
from harness.features.discourse import links
from harness.features.discourse.arguments import Argument, Attribution, read_argument, read_attribution
from harness.features.parsing import lemma, parse

if TYPE_CHECKING:
    from spacy.tokens import Token

Features = dict[str, bool]

CROSS = " × "
_ATTRIBUTIONS = (
    "relation_attribution",
    "arg1_attribution",
    "arg2_attribution",
)  # in Item.extra, where a corpus has them


def extract(items: Sequence[Item]) -> list[Features]:
    texts = [[item.context, item.utterance, *(item.extra.get(name, "") for name in _ATTRIBUTIONS)] for item in items]
    docs = iter(parse([text for row in texts for text in row]))
    found = []
    for row in texts:
        arg1, arg2, *phrases = (next(docs) for _ in row)
        shared, own1, own2 = map(read_attribution, phrases)
        first, second = read_argument(arg1, own1, first=True), read_argument(arg2, own2, first=False)
        # A quotation that runs on into Arg2 puts the whole relation in its source's mouth.
        found.append(_features(first, second, shared or (first.attribution if first.leaves_quote_open else None)))
    return found


def _features(first: Argument, second: Argument, shared: Attribution | None) -> Features:
    features = {"parallel subjects": _parallel(first, second), "narrowing": _narrowing(first, second)}
    for cohesion, interaction in (
        (_topic_continuity(first, second), _where("negation", first.negated, second.negated)),
        (_attributions(first, second, shared), _where("subjectivity", first.subjective, second.subjective)),
        (_subject_links(first, second, shared), _where("intention", first.intends, second.intends)),
    ):
        features |= cohesion | interaction
        features |= {f"{a}{CROSS}{b}": cohesion[a] and interaction[b] for a in cohesion for b in interaction}
    return features


def _where(name: str, first: bool, second: bool) -> Features:
    return {
        f"{name} in Arg1": first and not second,
        f"{name} in Arg2": second and not first,
        f"{name} in both": first and second,
    }


def _topic_continuity(first: Argument, second: Argument) -> Features:
    def repeated(word: "Token | None", other: Argument) -> bool:
        # A pronoun corefers instead, and a bare "be" or "do" repeats no content.
        has_content = word is not None and word.pos_ not in ("PRON", "AUX") and lemma(word) not in ("be", "do")
        return has_content and word is not None and lemma(word) in map(lemma, other.doc)

    subject1, subject2 = first.subject, second.subject
    points_back = any(
        word.lower_ in ("this", "that") and word.dep_ in ("nsubj", "nsubjpass", "dobj") and word.tag_ == "DT"
        for word in second.doc
    )
    return {
        "Arg1 subject repeated": repeated(subject1, second),
        "Arg2 subject repeated": repeated(subject2, first),
        "Arg1 predicate repeated": repeated(first.predicate, second),
        "Arg2 predicate repeated": repeated(second.predicate, first),
        "Arg1 subject coreferent": subject1 is not None and any(links.refers_to(w, subject1) for w in second.doc),
        "Arg2 subject coreferent": subject2 is not None and any(links.refers_to(subject2, w) for w in first.doc),
        "Arg1 predicate coreferent": points_back or any(links.synonyms(first.predicate, w) for w in second.doc),
        "Arg2 predicate coreferent": _is_pro_verb(second.verb)
        or any(links.synonyms(second.predicate, w) for w in first.doc),
    }


def _is_pro_verb(verb: "Token") -> bool:
    """As in "Ann did too" and "Ann can't"."""
    has_complement = any(child.dep_ in ("dobj", "ccomp", "xcomp", "acomp") for child in verb.children)
    return (lemma(verb) == "do" or verb.tag_ == "MD") and not has_complement


def _attributions(first: Argument, second: Argument, shared: Attribution | None) -> Features:
    features = {}
    for name, attribution in (("Arg1", first.attribution), ("Arg2", second.attribution), ("relation", shared)):
        features[f"{name} attributed"] = attribution is not None
        features[f"{name} attributed as opinion"] = attribution is not None and attribution.subjective
    return features


def _subject_links(first: Argument, second: Argument, shared: Attribution | None) -> Features:
    source1, source2, source = (a.source if a else None for a in (first.attribution, second.attribution, shared))
    pairs = {
        "subjects linked": (first.subject, second.subject),
        "Arg1 source is Arg2 subject": (source1, second.subject),
        "Arg1 subject is Arg2 source": (first.subject, source2),
        "sources linked": (source1, source2),
        "relation source is Arg1 subject": (source, first.subject),
        "relation source is Arg2 subject": (source, second.subject),
    }
    return {name: links.same_referent(*pair) for name, pair in pairs.items()}


def _parallel(first: Argument, second: Argument) -> bool:
    one, other = first.subject, second.subject
    if one is None or other is None or lemma(one) == lemma(other):
        return False
    return bool(one.ent_type_) and one.ent_type_ == other.ent_type_ and links.related(first.predicate, second.predicate)


def _narrowing(first: Argument, second: Argument) -> bool:
    one, other = first.subject, second.subject
    return one is not None and other is not None and links.is_indefinite(one) and other.pos_ == "PROPN"
