"""Finds the header in a user's table and turns every cell into tidy text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from harness.core.errors import HarnessError, InputError, first_line
from harness.data.sources import MAX_COLUMNS, MAX_ROWS, Readings, Rows, readings_of, too_large
from harness.data.text import MAX_BYTES

MAX_CELL_CHARACTERS = 50_000
_HEADER_WITHIN_ROWS = 30

Lacks = Callable[[Sequence[str]], Sequence[str]]  # the columns that a row would still need to be the header


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    rows: list[tuple[int, list[str]]]  # numbered as in a spreadsheet, as wide as the header, none empty

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.header]

    def rows_by_key(self) -> Iterator[tuple[int, dict[str, str]]]:
        return ((number, dict(zip(self.keys, cells, strict=True))) for number, cells in self.rows)

    def error(self, row: int, column: int, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, column {self.header[column]!r}: {problem}")


def column_key(name: str) -> str:
    """Case, spaces and punctuation do not matter in a header."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def missing_columns(names: Sequence[str], header: Sequence[str]) -> list[str]:
    keys = set(map(column_key, header))
    return [name for name in names if column_key(name) not in keys]


def read_table(source: str, lacks: Lacks, cure: str = "") -> Sheet:
    name = Path(source).name
    with _readable(name):
        return _find_table(name, readings_of(source), lacks, cure)


def table_in(name: str, rows: Iterable[Sequence[object]], lacks: Lacks, cure: str = "") -> Sheet:
    """Like read_table, for rows of cells that the caller has split."""
    return _find_table(name, {"": lambda: enumerate(rows, 1)}, lacks, cure)


def _find_table(name: str, readings: Readings, lacks: Lacks, cure: str) -> Sheet:
    found: dict[str, Iterator[tuple[int, Sequence[object]]]] = {}
    headers: dict[str, list[str]] = {}
    nearest: list[str] = []
    for reading, open_rows in readings.items():
        rows = iter(open_rows())
        with suppress(InputError):  # under the wrong delimiter, quotes look misplaced
            for _, row in islice(rows, _HEADER_WITHIN_ROWS):
                cells = [_text(cell) for cell in row[: MAX_COLUMNS + 1]]
                nearest = min(nearest, cells, key=lambda row: (len(lacks(row)), -sum(map(bool, row))))
                if not lacks(cells):
                    found[reading], headers[reading] = rows, cells
                    break
    if not found:
        has = f"Its columns are: {', '.join(filter(None, nearest))[:300]}." if any(nearest) else "It is empty."
        raise InputError(f"{name} has no column for {' or '.join(lacks(nearest))}. {has} {cure}".strip())
    if len(found) > 1:
        raise InputError(
            f"{name} holds several tables ({', '.join(found)}). Save the one you mean as a file of its own."
        )
    ((reading, rows),) = found.items()
    return _sheet(name, headers[reading], rows, ragged_is_error=not reading.startswith("sheet"))


def _sheet(name: str, header: list[str], rows: Rows, ragged_is_error: bool) -> Sheet:
    while not header[-1]:
        header.pop()
    sheet, width, characters = Sheet(name, header, []), len(header), 0
    for number, row in rows:
        cells = [_text(cell) for cell in row[:width]]
        characters += (size := sum(map(len, cells)))
        if len(sheet.rows) >= MAX_ROWS or characters > MAX_BYTES or number > 2 * MAX_ROWS or width > MAX_COLUMNS:
            raise too_large(name)
        if size > MAX_CELL_CHARACTERS and len(longest := max(cells, key=len)) > MAX_CELL_CHARACTERS:
            problem = f"over the limit of {MAX_CELL_CHARACTERS:,} characters in a cell. Shorten it."
            raise sheet.error(number, cells.index(longest), problem)
        if ragged_is_error and any(map(_text, row[width:])):
            raise InputError(f"{name}, row {number}: more cells than columns. Put quotes around text with a delimiter.")
        if size and cells != header:
            sheet.rows.append((number, cells + [""] * (width - len(cells))))
    if not sheet.rows:
        raise InputError(f"{name} has a header but no rows under it.")
    return sheet


def _text(cell: object) -> str:
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", cell.encode(errors="replace").decode()).replace("\xa0", " ")
        return cell.replace("\r\n", "\n").strip().strip("\ufeff\u200b\x1a")
    if isinstance(cell, list):
        return "\n".join(map(_text, cell))
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except HarnessError:
        raise
    except Exception as error:  # each format's library fails in its own ways
        raise InputError(
            f"Cannot read {name}: {first_line(error)}. Check that it is what its ending says, or save it again."
        ) from error
