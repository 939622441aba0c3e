"""The four families of attributes that describe a use of a modal verb. The word lists are model-written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from harness.core.items import Item
from harness.features.folds import Indices
from harness.features.parsing import is_negation, lemma, parse, subject_of, word_set
from harness.stats.association import Flags

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_STATES = word_set("be have feel seem know love hate like mean want look sound think miss hurt suck cost belong need")
_AUTHORITY = word_set(
    "law rule regulation require requirement policy court judge order shall statute section mandatory comply duty "
    "permit authority official officer boss contract obey"
)
_TOPICS = {
    "feelings": word_set(
        "feel feeling happy sad proud scary scared afraid angry excited exciting sorry love glad upset awful terrible "
        "frustrating embarrassing lonely nervous painful fun"
    ),
    "public affairs": word_set(
        "government state federal nation national country public president congress political election war citizen "
        "agency legal military"
    ),
    "work and money": word_set("job work money pay business company market cost price tax bank fund customer revenue"),
    "science and health": word_set(
        "research study data cell system theory test health doctor disease patient hospital"
    ),
    "family and friends": word_set(
        "family friend mother father mom dad parent child kid son daughter brother sister wife husband baby"
    ),
}
FAMILIES = {
    "semantic": ("subject PMI > 0", "subject PMI ≤ 0", "verb PMI > 0", "verb PMI ≤ 0"),
    "syntactic": (
        *("perfect", "progressive", "passive", "negated", "existential subject"),
        *("first person", "second person", "third person"),
    ),
    "pragmatic": ("authority invoked", "act asked of the hearer", "act taken on by the speaker", "goal or condition"),
    "topic": tuple(f"about {topic}" for topic in _TOPICS),
}
ATTRIBUTES = [name for names in FAMILIES.values() for name in names]


@dataclass(frozen=True)
class Use:
    modal: str
    subject: str  # a lemma, like the verb; empty where there is none
    verb: str
    attributes: frozenset[str]  # all but the semantic ones, which depend on the other uses


def read_uses(items: Sequence[Item]) -> list[Use]:
    docs = parse([item.context for item in items], without=["ner"])
    return [_use(doc, item.utterance) for doc, item in zip(docs, items, strict=True)]


def formal_context(uses: Sequence[Use], reference: Indices) -> Flags:
    """Uses by attributes. Mutual information is counted on the reference uses, less the one being described."""
    counted = set(reference.tolist())
    modals = Counter(uses[index].modal for index in counted)
    held = [set(use.attributes) for use in uses]
    for slot in ("subject", "verb"):
        fillers = [getattr(use, slot) for use in uses]
        alone = Counter(fillers[index] for index in counted)
        together = Counter((uses[index].modal, fillers[index]) for index in counted)
        for index, (use, word) in enumerate(zip(uses, fillers, strict=True)):
            own = index in counted
            if word and alone[word] > own:
                observed = (together[use.modal, word] - own) * (len(counted) - own)
                expected = (modals[use.modal] - own) * (alone[word] - own)
                held[index].add(f"{slot} PMI {'>' if observed > expected else '≤'} 0")
    return np.array([[name in attributes for name in ATTRIBUTES] for attributes in held])


def _use(doc: "Doc", modal: str) -> Use:
    """Of several occurrences, the first: the corpora do not say which one they label."""
    token = next((word for word in doc if word.lower_ == modal), None)
    token = next((word for word in doc if modal in word.lower_), doc[0]) if token is None else token
    verb = token.head if token.dep_ in ("aux", "auxpass") else token
    # The words between the two: "must not have been left". The parser often takes "must of been" for a preposition.
    chain = [*doc[token.i + 1 : verb.i + 1]] if verb.i > token.i else [*doc[token.i + 1 : token.i + 3]]
    subject = subject_of(verb)
    found = _syntactic(chain, verb, subject)
    acts = (
        verb.i > token.i
        and lemma(verb) not in _STATES
        and not (found["perfect"] or found["progressive"] or found["passive"])
    )
    lemmas = set(map(lemma, doc))
    found |= {
        "authority invoked": bool(lemmas & _AUTHORITY),
        "act asked of the hearer": acts and found["second person"],
        "act taken on by the speaker": acts and found["first person"],
        "goal or condition": any(map(_states_goal_or_condition, verb.children)),
    }
    found |= {f"about {topic}": bool(lemmas & words) for topic, words in _TOPICS.items()}
    attributes = frozenset(name for name, holds in found.items() if holds)
    return Use(modal, "" if subject is None else lemma(subject), lemma(verb) if verb.i > token.i else "", attributes)


def _syntactic(chain: Sequence["Token"], verb: "Token", subject: "Token | None") -> dict[str, bool]:
    spelt = [word.lower_ for word in chain]
    after_have = [word for place, word in enumerate(chain) if {"have", "'ve", "of"} & {*spelt[:place]}]
    after_be = any(word in ("be", "been") for word in spelt[:-1]) and verb in chain
    person = "" if subject is None else subject.lower_
    return {
        "perfect": any(word.tag_ in ("VBN", "VBD") for word in after_have),
        "progressive": after_be and verb.tag_ == "VBG",
        "passive": after_be and verb.tag_ == "VBN",
        "negated": any(map(is_negation, chain)),
        "existential subject": person == "there",
        "first person": person in ("i", "we"),
        "second person": person == "you",
        "third person": person not in ("", "there", "i", "we", "you"),
    }


def _states_goal_or_condition(child: "Token") -> bool:
    opening = child.left_edge.doc[child.left_edge.i : child.left_edge.i + 2].text.lower()
    is_clause = child.dep_ == "advcl" and opening.split()[0] in ("to", "if", "unless", "before")
    return is_clause or opening == "in order"
