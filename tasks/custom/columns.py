"""Works out from the header which column holds what."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from string import ascii_lowercase
from typing import Literal

from harness import column_key, unknown

TEXTS = ("context", "utterance", "question")
ANSWERS = ("correct", "literal", "options", "answer", "implicature", "rating")
_OTHER_ANSWERS = ("correct", "options", "answer", "implicature")
FIELDS = (*TEXTS, *ANSWERS, "id", "speaker", "maxim", "explanation", "cluster", "pair")
DISTRACTOR = re.compile(r"distract[oe]r\d*")
ABSENT = "none"  # as in --columns context=none
# Others' names for our fields, as column keys. Where a file has several, the first counts.
_OTHER_NAMES = {
    "context": "contextutterance dialogue dialog conversation situation scenario scene story passage input inputs",
    "utterance": "responseutterance sentencewithimplicature response reply line",
    "speaker": "character",
    "maxim": "maxims",
    "correct": "impliedmeaning correctanswer",
    "literal": "literalmeaning",
    "options": "choices targetscores multiplechoicetargets endings candidates",
    "answer": "answerkey multiplechoicescores key label goldlabel gold answerindex answeridx target targets",
    "explanation": "reference",
}
_OPTION_STEMS = {"", "option", "opt", "choice", "answer", "reading", "ending", "interpretation", "candidate"}

# readings: a column for the right option and one for each other. keyed: options, and a key to them.
# classes: every item has the same options. reference: only a right reading, to judge explanations by.
# graded: people's rate or rating, and no right answer.
Kind = Literal["readings", "keyed", "classes", "reference", "graded"]


def check_names(mapping: Mapping[str, str]) -> None:
    for field in mapping:
        if field not in FIELDS and not DISTRACTOR.fullmatch(field):
            raise unknown("name in --columns:", field, (*FIELDS, "distractor1"))


def families(keys: Sequence[str]) -> dict[str, list[int]]:
    """By stem, the columns that are lettered or numbered in a row, such as option_a and option_b."""
    members: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for index, key in enumerate(keys):
        if match := re.fullmatch(r"(.*?)(\d+|[a-z])", key):
            members[match[1]][match[2]] = index
    found = {}
    for stem, own in members.items():
        for series in (ascii_lowercase, map(str, range(len(own))), map(str, range(1, len(own) + 1))):
            if len(own) > 1 and set(ends := list(series)[: len(own)]) == own.keys():
                found[stem] = [own[end] for end in ends]
    return found


class Layout:
    """A mapped name wins over our own, and ours over another's."""

    def __init__(self, header: Sequence[str], mapping: Mapping[str, str], explain: bool) -> None:
        self.header, self.mapping = header, mapping
        self._keys = [column_key(name) for name in header]
        self.columns: dict[str, list[int]] = {}
        self.not_found: list[str] = []
        self.clash: str | None = None  # an error only if this row proves to be the header
        for field, names in mapping.items():
            self._map(field, names)
        for key in self._keys:
            if key in FIELDS or DISTRACTOR.fullmatch(key):
                self._take(key, key)
        for field in ("correct", "literal", "options", "speaker", "maxim"):
            self._take(field, *_OTHER_NAMES[field].split())
        self.kind = self._settle_answers(explain)
        self._settle_texts()

    @property
    def lacking(self) -> list[str]:
        has_scores = "options" in self.columns and self._keys[self.columns["options"][0]] == "targetscores"
        has_answer = has_scores or {"correct", "answer", "implicature", "rating"} & self.columns.keys()
        return [
            *map(repr, self.not_found),
            *(() if self.columns.keys() & {*TEXTS} else ["the text (context or utterance)"]),
            *(() if has_answer else ["the answer (correct, answer, implicature or rating)"]),
        ]

    @property
    def readings(self) -> list[str]:
        """The fields that hold one option each, the right one first."""
        distractors = sorted(filter(DISTRACTOR.fullmatch, self.columns), key=lambda field: (len(field), field))
        return [field for field in ("correct", "literal", *distractors) if field in self.columns]

    @property
    def unused(self) -> list[int]:
        used = {index for indices in self.columns.values() for index in indices}
        return [index for index, name in enumerate(self.header) if name and index not in used]

    def name(self, field: str) -> str:
        return "+".join(self.header[index] for index in self.columns[field])

    def _map(self, field: str, names: str) -> None:
        def find(name: str) -> int | None:
            if name in self.header:
                return self.header.index(name)
            return self._keys.index(key) if (key := column_key(name)) and key in self._keys else None

        if names == ABSENT and names not in self.header:
            return
        joined = field in ("options", "context") and names not in self.header
        for name in map(str.strip, names.split("+") if joined else [names]):
            if (index := find(name)) is None:
                self.not_found.append(name)
            elif other := next((other for other, taken in self.columns.items() if index in taken), None):
                self.clash = f"--columns gives the column {name!r} to both {other} and {field}. Give it to one."
                self.columns.setdefault(field, [index])
            else:
                self.columns.setdefault(field, []).append(index)

    def _take(self, field: str, *keys: str) -> None:
        if field in self.columns or field in self.mapping:
            return
        unused = self.unused
        for key in keys:
            if found := [index for index in unused if self._keys[index] == key]:
                self.columns[field] = found[:1]
                if found[1:]:
                    self.clash = f"There are two columns for {field}. Rename or remove {self.header[found[1]]!r}."
                return

    def _settle_answers(self, explain: bool) -> Kind:
        columns, mapping = self.columns, self.mapping
        if "rating" in columns and not explain and ("rating" in mapping or columns.keys().isdisjoint(_OTHER_ANSWERS)):
            return self._keep("graded", "rating")
        has_wrong_readings = any(field != "correct" for field in self.readings)
        if "options" not in mapping and "implicature" not in mapping and has_wrong_readings:
            if "correct" in columns and "answer" not in mapping:
                return self._keep("readings", *self.readings)
            if "options" not in columns and "answer" in columns:
                columns["correct"] = columns.pop("answer")
                return self._keep("readings", *self.readings)
        if not ({"options", "implicature"} & (columns.keys() | mapping.keys())):
            free = [key if index in self.unused else "" for index, key in enumerate(self._keys)]
            if stems := [found for stem, found in families(free).items() if stem in _OPTION_STEMS]:
                columns["options"] = stems[0]
        is_keyed = "options" in columns and ("options" in mapping or "implicature" not in mapping)
        if not is_keyed and "answer" not in mapping and "label" in self._keys:
            columns.pop("answer", None)  # beside a label, an "answer" is somebody's reply
        given: list[str] = [field for field in ("implicature", "answer", "correct") if field in columns]
        if not given:
            self._take("answer", *_OTHER_NAMES["answer"].split())
            given = ["answer"] if "answer" in columns else []
        # The mapped one first; then for a key, one that is called so.
        given.sort(key=lambda field: (field not in mapping, is_keyed and field == "implicature"))
        if is_keyed:
            return self._keep("keyed", "options", "literal", answer=given[:1])
        if explain:
            self._take("explanation", *_OTHER_NAMES["explanation"].split())
            if "explanation" in columns and "correct" not in columns:
                given = ["explanation"]
            return self._keep("reference", correct=["correct"] if "correct" in columns else given[:1])
        return (
            self._keep("classes", "implicature")
            if given[:1] == ["implicature"]
            else self._keep("classes", answer=given[:1])
        )

    def _keep(self, kind: Kind, *fields: str, **renamed: Sequence[str]) -> Kind:
        """Frees the columns that another kind of layout would use."""
        moved = {new: self.columns.pop(old) for new, olds in renamed.items() for old in olds}
        for field in [*ANSWERS, *self.readings]:
            if field not in fields:
                self.columns.pop(field, None)
        self.columns |= moved
        return kind

    def _settle_texts(self) -> None:
        columns = self.columns
        self._take("context", *_OTHER_NAMES["context"].split())
        self._take("utterance", *_OTHER_NAMES["utterance"].split(), *["answer"] * (self.kind == "classes"))
        if "question" not in columns or "question" in self.mapping or "utterance" not in columns:
            return
        is_needed = self.kind not in ("keyed", "graded") and "context" not in columns
        if is_needed or columns["question"] < columns["utterance"]:  # the question that the utterance replies to
            asked = columns.pop("question")
            if "context" not in self.mapping and "context" not in self._keys:
                columns["context"] = [*columns.get("context", ()), *asked]
        elif self.kind not in ("keyed", "graded"):
            del columns["question"]
