"""The offline web page on which people rate explanations or answer items, and the names in the files it saves."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from harness.core.phrasebook import Phrasebook

ROW_PREFIX = "r"  # or a spreadsheet would turn an id such as 123e45 into a number


@dataclass(frozen=True)
class Part:
    key: str
    text: str
    heading: str = ""
    marked: bool = False


@dataclass(frozen=True)
class Question:
    key: str  # its column in the saved file
    options: Sequence[tuple[str, str]]  # what is saved, and what is shown
    name: str = ""
    help: str = ""
    rotating: int = 0  # so many of the first options start at another place for each person


@dataclass(frozen=True)
class Row:
    id: str
    parts: Sequence[Part]
    questions: Sequence[Question]


@dataclass(frozen=True)
class Form:
    name: str
    role: str  # what the saved file calls a person
    rows: Sequence[Row]
    lists: Sequence[Sequence[int]]  # each person gets the rows of one
    shuffled: bool = False  # for each person


def page(form: Form, book: Phrasebook, title: str, welcome: Sequence[str]) -> str:
    from jinja2 import Environment, PackageLoader

    template = Environment(loader=PackageLoader("harness.rating", ""), autoescape=True).get_template("page.html")
    return template.render(form=asdict(form), text=book.page, language=book.code, title=title, welcome=welcome)


def person_in(row: Mapping[str, str], role: str) -> str:
    """The page saves a name in hexadecimal too, which no change of encoding can garble."""
    if found := re.fullmatch("u((?:[0-9a-f]{2})+)", row.get(f"{role}id", "").lower()):
        with suppress(UnicodeError):
            return bytes.fromhex(found[1]).decode()
    return row.get(role, "").removeprefix("'")
