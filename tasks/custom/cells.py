"""Cells with a structure of their own: lists of turns, and lists of options."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from harness import known_words

from .problems import BadCell

_SPEAKER_KEYS = ("speaker", "name", "role", "from", "character", "who")
_TEXT_KEYS = ("text", "content", "utterance", "value", "line", "message")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_MARKER = re.compile(r"([(（\[]?)([A-Za-zＡ-Ｚ]|\d\d?)([)）\]:：、]|[.．](?!\d))|([①-⑳])")
_FIRST_MARKERS = ("a", "A", "Ａ", "0", "1", "①")


@dataclass(frozen=True, slots=True)
class Choices:
    texts: Sequence[str]  # an empty one holds its place, since a key counts it
    names: Sequence[str] = ()  # what the file calls each: its letter, its number or its column
    scores: Sequence[str] = ()  # where the options carry their own key


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_placeholder(cell: str) -> bool:
    return len(cell) < 16 and folded(cell).strip("-–—?.()[]<>_ ") in _placeholders()


def structure(cell: str) -> Any:
    """The list or mapping in a cell, as JSON, Python or NumPy writes it. None for plain text."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        if re.fullmatch(rf"\[(?:(?:{_QUOTED})\s*)+\]", cell):  # NumPy writes no commas
            return [ast.literal_eval(text) for text in re.findall(_QUOTED, cell)]
        return value if isinstance(value := ast.literal_eval(cell), list | dict) else None
    return None


def turns(field: str, cell: str) -> list[tuple[str, str]]:
    """Who says what. Plain text is one turn without a speaker."""
    value = structure(cell)
    if value is None or (isinstance(value, list) and any(isinstance(turn, int | float) for turn in value)):
        return [("", cell)] if cell else []
    return [_turn(field, turn) for turn in (value if isinstance(value, list) else [value])]


def as_lines(spoken: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"{speaker}: {text}" if speaker else text for speaker, text in spoken)


def choices_in(cell: str) -> Choices:
    match structure(cell):
        case {"text": list(texts), "label": list(names)} if len(texts) == len(names):
            return Choices(_texts(texts), _texts(names))
        case dict(scores) if all(is_number(str(score)) for score in scores.values()) and not _are_markers([*scores]):
            return Choices(_texts([*scores]), scores=_texts([*scores.values()]))
        case dict(named):
            return Choices(_texts([*named.values()]), _texts([*named]))
        case list(entries) if all(isinstance(entry, dict) and "text" in entry for entry in entries):
            return Choices(_texts([e["text"] for e in entries]), _texts([e.get("label", "") for e in entries]))
        case list(texts):
            return unmarked(_texts(texts))
    return _marked_parts(cell) or Choices(
        [part.strip() for part in re.split(r"\s*\n" if "\n" in cell else r"\|", cell)]
    )


def is_a_list(cell: str) -> bool:
    return isinstance(structure(cell), list | dict) or _marked_parts(cell) is not None


def unmarked(texts: Sequence[str], names: Sequence[str] = ()) -> Choices:
    """Options that bring their own letters lose them, since they will be shown in other orders."""
    markers = [_MARKER.match(text) for text in texts if text]
    symbols = [marker[2] or marker[4] for marker in markers if marker]
    if len(symbols) < len(markers) or not _are_markers(symbols):
        return Choices(texts, names)
    return Choices([_MARKER.sub("", text, count=1).strip() for text in texts], names or symbols)


def is_number(text: str) -> bool:
    return re.fullmatch(r"-?\d+(?:\.\d+)?", text) is not None


def _marked_parts(cell: str) -> Choices | None:
    if not (first := _MARKER.match(cell)) or (symbol := first[2] or first[4]) not in _FIRST_MARKERS:
        return None
    # Markers at the starts of lines are surest. On one line, a marker follows a space or a full stop.
    for boundary in (r"\n\s*", r"(?<![A-Za-z0-9])"):
        texts, names, rest = [], [symbol], cell[first.end() :]
        while True:
            marker = re.escape((first[1] or "") + (following := _after(names[-1])) + (first[3] or ""))
            if not (found := re.search(boundary + marker, rest)):
                break
            texts.append(rest[: found.start()])
            names.append(following)
            rest = rest[found.end() :]
        if texts:
            return Choices([text.strip().rstrip(",;，；|").strip() for text in (*texts, rest)], names)
    return None


def _after(symbol: str) -> str:
    return str(int(symbol) + 1) if symbol.isdecimal() else chr(ord(symbol) + 1)


def _are_markers(symbols: Sequence[str]) -> bool:
    return len(symbols) > 1 and symbols[0] in _FIRST_MARKERS and all(b == _after(a) for a, b in pairwise(symbols))


def _texts(values: Sequence[object]) -> list[str]:
    if any(isinstance(value, list | dict) for value in values):
        raise BadCell("options", "each option must be a text, not a list or an object.")
    return ["" if value is None else str(value).strip() for value in values]


def _turn(field: str, turn: object) -> tuple[str, str]:
    if isinstance(turn, str):
        return "", turn.strip()
    if isinstance(turn, dict):
        parts = {str(key).casefold(): value for key, value in turn.items()}
        if text := next((key for key in _TEXT_KEYS if key in parts), None):
            turn = [next((parts[key] for key in _SPEAKER_KEYS if key in parts), ""), parts[text]]
        elif len(turn) == 1:
            (turn,) = turn.items()
    if (
        isinstance(turn, list | tuple)
        and len(turn) == 2
        and isinstance(turn[0], str | int)
        and isinstance(turn[1], str)
    ):
        return str(turn[0]).strip(), turn[1].strip()
    raise BadCell(field, 'a turn must be a text, or an object such as {"speaker": "Ana", "text": "Hello."}.')


@cache
def _placeholders() -> set[str]:
    return {"", "n/a", "na", "nan", "null", "nil", "tbd", "no context", *map(folded, known_words("no_maxim"))}
