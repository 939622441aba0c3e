"""Reads a label from a written reply, only where it is beyond doubt. Otherwise the model is asked what it answered."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

from harness.prompts.languages import bundled_languages, known_words, phrasebook

_DRESS = re.compile(r"""\\(?:boxed|text|textbf|mathbf|mathrm)\b|</?answer>|[*_`"“”‘「」『』【】\[\]{}$#\\]""")
_END_OF_THINKING = re.compile(r"[<\[◁]/[^<>\[\]\n]{1,40}[>\]▷]|<\|[^<>\n]{1,40}>|assistantfinal")
_SHORT = 40  # characters


def read_answer(reply: str, labels: Sequence[str], options: Sequence[str], *, reasoned: bool = False) -> str | None:
    """A reply that opens or closes with its answer, and speaks of no other. `options` has the text behind each label.

    A reply that was asked to reason first may weigh the other options on the way to its last line.
    """
    reader = _Reader(labels, options)
    return reader.opening(text := reader.undressed(reply)) or reader.closing(text, reasoned)


def read_follow_up(reply: str, labels: Sequence[str], options: Sequence[str]) -> str | None:
    """This reply was asked for the label alone, so what stands around a lone label is thinking or rambling."""
    reader = _Reader(labels, options)
    text = reader.undressed(_END_OF_THINKING.split(reply)[-1]) or reader.undressed(reply)
    if label := reader.opening(text):
        return label
    first, last = text.partition("\n")[0], text.rpartition("\n")[2]
    glued = next(
        (label for label in labels if re.search(rf"[a-z>]{re.escape(label)}$", last) and len(label) == 1), None
    )
    if lone := {reader.alone(first), reader.alone(last, cue=False) or glued} - {None}:
        return lone.pop() if len(lone) == 1 else None
    return reader.closing(text, reasoned=True) or reader.in_a_short_sentence(text)


class _Reader:
    def __init__(self, labels: Sequence[str], options: Sequence[str]) -> None:
        self.labels, self.lead, self.mention = _patterns(tuple(labels))
        # Labels may be the options themselves, as "yes" and "no" are.
        self.lettered = list(labels) != list(options)
        self.options = dict(zip(labels, map(_bare, options), strict=True)) if self.lettered else {}
        self.top_grade = labels[-1] if labels[-1].isdigit() and not self.lettered else None

    def undressed(self, reply: str) -> str:
        text = _DRESS.sub("", unicodedata.normalize("NFKC", reply))
        if self.top_grade:  # "4/5" is one answer
            text = re.sub(rf"(?<=\d) ?(?:分?(?:/|out of) ?{self.top_grade}(?!\d)分?|分)", "", text)
        return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))

    def alone(self, line: str, cue: bool = True) -> str | None:
        """The label of a line that holds one answer and nothing else: the label, its option's text, or both."""
        match = self.lead.match(line)
        if match and (cue or not match["cue"]):
            label = self.labels[match["label"].casefold()]
            if _bare(line[match.end() :]) in ("", self.options.get(label)):
                return label
        by_text = [label for label, option in self.options.items() if option and option == _bare(line)]
        return by_text[0] if len(by_text) == 1 else None

    def opening(self, text: str) -> str | None:
        first, _, rest = text.partition("\n")
        if not (label := self.alone(first)):
            # A letter that runs on into a remark may begin a tour of the options, unless it is called the answer.
            match = self.lead.match(text)
            if not match or (self.lettered and not match["cue"]):
                return None
            label, rest = self.labels[match["label"].casefold()], text[match.end() :]
            if any(other != label and _bare(other).startswith(_bare(label)) for other in self.labels.values()):
                return None  # "Yes, but…" may be a longer label in other words
        return label if self._spoken_of(rest) <= {label} else None

    def closing(self, text: str, reasoned: bool) -> str | None:
        before, _, last = text.rpartition("\n")
        match = self.lead.match(last)
        if not (match and match["cue"] and (label := self.alone(last))) or "?" in before:
            return None  # after a question, it may answer one that the model made up
        if reasoned:
            earlier = {
                self.labels[m["label"].casefold()] for line in before.split("\n") if (m := self.lead.match(line))
            }
        else:
            earlier = self._spoken_of(before)
        return label if earlier <= {label} else None

    def in_a_short_sentence(self, text: str) -> str | None:
        named = self._spoken_of(text)
        if len(text) > _SHORT or len(named) != 1 or _denial().search(text):
            return None
        # Not an article, an idiom such as "no idea", or a part of a longer number. 是 is in too many sentences.
        apart = rf"(?<![a-z0-9])(?<!\d[.,/]){re.escape(label := named.pop())}(?![a-z0-9]|[ '’-](?-i:[a-z])|[.,/]\d)"
        return label if label.isascii() and re.search(apart, text, re.IGNORECASE) else None

    def _spoken_of(self, text: str) -> set[str]:
        """Errs towards more, which costs only a follow-up: "A man" counts as A."""
        words = _bare(text)
        quoted = {label for label, option in self.options.items() if option and option in words}
        return quoted | {self.labels[found.casefold()] for found in self.mention.findall(text)}


@cache
def _patterns(labels: tuple[str, ...]) -> tuple[dict[str, str], re.Pattern[str], re.Pattern[str]]:
    """The label of each spelling, a pattern for a label that leads a text, and one for a label anywhere."""
    spellings = {_folded(spelling): label for label in labels for spelling in _spellings(label)}
    spellings |= {_folded(label): label for label in labels}
    any_label = _any_of(spellings)
    before, answer, after, option, because = (
        _any_of(known_words(kind)) for kind in ("before_answer", "answer", "after_answer", "option", "because")
    )
    # In a script without spaces, the label may follow the word for "answer" at once.
    cue = rf"(?:(?:{before}) ?){{0,3}}(?:{answer})(?: ?(?:{after})| ?(?=:)|(?<=[\u3000-\ud7ff])) ?:?\s*"
    ends = rf"(?=$|\n|[.,:;!)。、।،](?![a-z0-9]\.|\d)| ?[–—(]| - | (?:{because})\b)"
    lead = rf"(?P<cue>{cue})?(?:(?:{option}) ?)?\(? ?(?P<label>{any_label}){ends}"
    if all(len(label) == 1 and label.isascii() for label in labels):  # a capital counts even at the end of a word
        mention = rf"(?:(?<![a-z0-9'’])|(?-i:(?<=[a-z])(?=[A-Z0-9])))(?!(?-i:a) \w)({any_label})(?![a-z0-9])"
    else:
        mention = rf"({any_label})(?![a-z])"
    return spellings, re.compile(lead, re.IGNORECASE), re.compile(mention, re.IGNORECASE)


def _spellings(label: str) -> Sequence[str]:
    """A language's other words for yes or no. A single Latin letter would be found in too many replies."""
    books = map(phrasebook, bundled_languages())
    forms = next((book.words[kind] for book in books for kind in ("yes", "no") if getattr(book, kind) == label), ())
    return [form for form in forms if len(form) > 1]


@cache
def _denial() -> re.Pattern[str]:
    """Only Latin words must stand alone: other scripts deny with an ending, or have no spaces."""
    words = known_words("denials")
    latin = [word for word in words if word.isascii() and word.isalpha()]
    return re.compile(rf"\b(?:{_any_of(latin)})\b|{_any_of({*words} - {*latin})}|\?", re.IGNORECASE)


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(map(_folded, words), key=lambda word: (-len(word), word))))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _bare(text: str) -> str:
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", _DRESS.sub("", text))).casefold().strip()
