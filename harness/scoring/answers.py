"""Reads a label from a written reply. When in doubt it reads nothing, since a guess would be a silent error."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

_YES, _NO = (
    ("yes", "是的", "是", "对的", "对", "肯定的", "肯定"),
    ("no", "不是的", "不是", "不对", "否定的", "否定", "否", "不"),
)
_SPELLINGS = {"yes": _YES, "是": _YES, "no": _NO, "否": _NO}

_OPEN = r"""[\s*_`"'“‘「『《〈【(\[{<$#>]{0,8}"""
_CLOSE = r"""[*_`"'”’」』》〉】)\]}>$]*"""
_OPTION = r"(?:(?:option|choice|letter|number)\b|选项|第|보기)"
_CUE = (
    r"(?<!wrong )(?<!incorrect )(?<!错误)(?<!错误的)"
    r"(?:\b(?:answer|antwort|score|rating|grade)\b"
    r"|\b(?:(?:correct|best|right|final|my) (?:option|choice)|(?:richtige|passendste) option)\b"
    r"|\b(?:I|I'd|I'll|I would|I will|ich) (?:choose|pick|select|go with|wähle)\b"
    r"|答案|回答|评分|得分|分数|(?:正确|最佳|最合适)的?选项|(?<![不别])(?<!不应)(?<!不能)(?<!不会)(?<!不应该)(?<!如果)选(?!项)择?|정답|답변?|\\boxed)"
)
_WORD_CUE = r"\b(?:means?|meaning|impl(?:y|ies|icature)|intent)\b|意思|意味着|表示"
_FILLER = (
    r"(?:\b(?:is|would|should|must|will|be|here|then|therefore|thus|clearly|most|likely|probably|ist|lautet)\b"
    rf"|(?:to|for) (?:this|the|your) question|应该|应当|应|就|是|为|은|는|{_OPTION}|[:=\-–—]|[\s*_`\"']){{0,16}}"
)
_AND = r"\s*(?:[,/&、]|,?\s*\b(?:or|and|oder|und)\b|或者?|和|与|还是|또는)"
_WORD_ENDS = rf"{_CLOSE}(?:[ \t]*(?:$|[.,;!。\n(–—]|- )|\s+(?:because|since|as|or|and)\b|[或和/])"
_AFTER_LETTER_A = r"because|since|as|is|or|and|seems|fits|best|ist|oder|und"
_DENIAL = re.compile(r"\b(?:not|never|neither|wrong|incorrect|except|nicht|falsch)\b|n['’]t|不|错|排除|아니|아닙", re.I)
_CLAUSE_BREAK = re.compile(r"[.,;:!?。\n]|\b(?:so|but|and|therefore|thus|hence)\b|所以|因此|故", re.I)
_ENDORSED = re.compile(
    rf"{_CLOSE} ?(?:选项)?(?:$|[.,;!。\n]|because|since|正确|最|是正确|是对"
    r"|(?:is|seems) (?:the )?(?:correct|right|best|most))",
    re.I,
)
_SECOND_THOUGHTS = re.compile(r"\b(?:wait|actually|correction|on second thought)\b|不对|等等|更正", re.I)


def label_spellings(label: str) -> tuple[str, ...]:
    return _SPELLINGS.get(label.lower(), (label,))


def read_answer(reply: str, labels: Sequence[str], options: Sequence[str]) -> str | None:
    """The label that the reply gives as its answer. `options` holds the text behind each label."""
    text = unicodedata.normalize("NFKC", reply)
    text = re.sub(r"\\(?:text(?:bf|rm|it)?|math(?:bf|rm))\b|\\[()\[\]]", "", text)
    text = re.sub(r"[ \t]+", " ", re.sub(r"\s*\n\s*", "\n", text)).strip()
    if labels[-1].isdigit() and list(labels) == list(options):  # a rating scale, where "4/5" is one answer
        text = re.sub(rf"(?<=\d) ?(?:分?(?:/|out of) ?{labels[-1]}(?!\d)分?|分)", "", text)
    return _reader(tuple(labels)).read(text, dict(zip(labels, map(_bare, options), strict=True)))


def _bare(text: str) -> str:
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", text)).casefold().strip()


def _is_denied(before: str) -> bool:
    """Whether the clause that this text leaves open holds a negation."""
    return bool(_DENIAL.search(_CLAUSE_BREAK.split(before[-200:])[-1]))


class _Reader:
    def __init__(self, labels: tuple[str, ...]) -> None:
        self.words = not all(len(label) == 1 and label.isascii() for label in labels)
        self.labels = {spelling.casefold(): label for label in labels for spelling in label_spellings(label)}
        any_label = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        if self.words:
            ends = f"(?={_WORD_ENDS})"
        else:
            # Not the article, nor part of "A's", "B-list", "e.g." or "2.5". A lower-case letter must stand alone.
            ends = (
                rf"(?![a-zäöüß0-9?]|\.[a-z]\.|['’\-.][a-z0-9](?-i:(?<!\.[A-Z])))"
                rf"(?:(?-i:(?<![a-z]))|(?={_CLOSE} ?(?:$|[.)\n])))"
                rf"(?-i:(?<!A)|(?! (?!(?:{_AFTER_LETTER_A})\b)[a-z]))"
            )
        label = rf"(?<![a-zäöüß0-9])(?P<label>{any_label}){ends}"
        cue = f"(?:{_CUE}|{_WORD_CUE})" if self.words else _CUE

        def pattern(text: str) -> re.Pattern[str]:
            return re.compile(text, re.IGNORECASE)

        self.cue = pattern(f"{cue}{_FILLER}")
        self.explicit = pattern(rf"{cue}{_FILLER}{'(?:an? )?' if self.words else ''}{_OPEN}{_OPTION}? ?{label}")
        self.listed = pattern(
            rf"(?:^|\n|(?<=[.。!] ))(?:- )?{_OPEN}{_OPTION}?{_OPEN}{label}(?={_CLOSE}(?:$|[^\w ]| [-–—(]))"
        )
        self.joined = pattern(rf"{_CLOSE}(?:{_AND}| ){_OPEN}{_OPTION}?{_OPEN}{label}(?! (?:is|was|are|does|would)\b)")
        self.mention = pattern(label)
        self.marked_before = pattern(rf"(?:^|[(\[【*\"“]|\b(?:is|it's|be|say|think|with)(?: an?)?|是|为|{_OPTION}) ?$")

    def read(self, text: str, options: dict[str, str]) -> str | None:
        if explicit := [match for match in self.explicit.finditer(text) if not _is_denied(text[: match.start()])]:
            return self._unless_contradicted(explicit[-1], text, options)
        if not self.words:
            after_cues = (text[cue.end() :].partition("\n")[0] for cue in self.cue.finditer(text))
            for words in reversed([text, *after_cues]):
                if label := self._by_option_text(_bare(words), options):
                    return label
        if first := self.listed.match(text):
            alone = self._agree([first, *self.listed.finditer(text)])
            return self._unless_contradicted(first, text, options) if alone else None
        mentions = list(self.mention.finditer(text))
        if mentions and self._agree(mentions) and self._is_offered(mentions[0], text, options):
            return self._unless_contradicted(mentions[0], text, options)
        return None

    def _label(self, match: re.Match[str]) -> str:
        return self.labels[match["label"].casefold()]

    def _agree(self, matches: Sequence[re.Match[str]]) -> bool:
        return len(set(map(self._label, matches))) == 1

    def _is_offered(self, match: re.Match[str], text: str, options: dict[str, str]) -> bool:
        """Whether the only label in some prose is put forward as the answer, and not denied or part of a name."""
        before, after = text[: match.start()], text[match.end() :]
        if _is_denied(before):
            return False
        if not self.words and _bare(after).startswith(options[self._label(match)] or "\0"):
            return True
        if not match["label"].isascii():  # 是 and 不 end many ordinary sentences
            return before.endswith(("“", '"', "*"))
        return bool(self.marked_before.search(before[-20:]) and _ENDORSED.match(after))

    def _unless_contradicted(self, match: re.Match[str], text: str, options: dict[str, str]) -> str | None:
        label = self._label(match)
        doubt = _SECOND_THOUGHTS.search(text, match.end())
        if doubt and not self._agree([match, *self.mention.finditer(text, doubt.end())]):
            return None
        rest = text[match.end() :].partition("\n")[0]
        quoted = [other for other, option in options.items() if option and f"{_bare(rest)} ".startswith(f"{option} ")]
        if quoted and not self.words:
            return label if label in quoted and len(options[label]) == max(len(options[q]) for q in quoted) else None
        if (other := self.joined.match(text, match.end())) and self._label(other) != label:
            return None
        return None if re.match(rf"{_CLOSE} ?(?:is (?:not|wrong|incorrect)|不对|不正确|是错|错误)", rest) else label

    @staticmethod
    def _by_option_text(words: str, options: dict[str, str]) -> str | None:
        matching = [label for label, option in options.items() if option and option == words]
        return matching[0] if len(matching) == 1 else None


_reader = cache(_Reader)
