"""Spreadsheets -> rows, with each cell as its author sees it, or marked as doubtful."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness.core.errors import InputError
from harness.data.cells import MAX_ROWS, Doubtful, Readings, Rows, too_large
from harness.data.text import MAX_BYTES

_MAX_PACKING = 100  # real workbooks unpack to 5 to 20 times their size
_MAX_ODS_CELLS = 20 * MAX_ROWS  # the library holds them all, and a few bytes can repeat one without end
_REPEATS = re.compile(rb'columns-repeated="(\d+)"')
_FORMATTED = "a number or date, which the sheet may show in another way. Format the cell as text, and type it again."
_UNCOMPUTED = "a formula without a stored result. Open the workbook in a spreadsheet program, and save it."

Merge = tuple[int, int, int]  # the first and last row, from 1, and the column, from 0


def xlsx(path: Path) -> Readings:
    import openpyxl
    from openpyxl.utils import range_boundaries

    content = path.read_bytes()
    archive = _archive(path.name, content)

    @cache
    def book(results: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no items
            return openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=results)

    def cells(title: str, results: bool) -> Iterable[Any]:
        book(results)[title].reset_dimensions()  # the stated size is often wrong
        return book(results)[title].rows  # type: ignore[no-any-return]

    def rows(title: str) -> Rows:
        # Read row by row, which large sheets need, openpyxl tells nothing of merged cells.
        xml = archive.read(book(True)[title]._worksheet_path)
        ranges = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml)
        bounds: list[Any] = [range_boundaries(cells.decode()) for cells in ranges]
        if re.search(rb"[<:]f[ >/]", xml):
            pairs = zip(cells(title, True), cells(title, False), strict=True)
            shown = ([_as_shown(a, b.data_type == "f") for a, b in zip(*pair, strict=True)] for pair in pairs)
        else:
            shown = ([_as_shown(cell, False) for cell in row] for row in cells(title, True))
        return _unmerged(shown, [(top, bottom, left - 1) for left, top, _, bottom in bounds])

    return _by_sheet([sheet.title for sheet in book(True).worksheets if sheet.sheet_state == "visible"], rows)


def xls_or_ods(path: Path) -> Readings:
    """The library for these gives no number formats, so only a whole number is beyond doubt."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    content = path.read_bytes()
    if is_ods := path.suffix.lower() == ".ods":
        _check_ods(path.name, _archive(path.name, content).read("content.xml"))
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))

    def plain(value: object) -> object:
        is_fraction = isinstance(value, float) and not value.is_integer()
        return Doubtful(str(value), _FORMATTED) if is_fraction or isinstance(value, date | time | timedelta) else value

    def rows(title: str) -> Rows:
        sheet = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
        ranges = () if is_ods else sheet.merged_cell_ranges or ()
        merges = [(top + 1, bottom + 1, left) for (top, left), (bottom, _) in ranges]
        return _unmerged((list(map(plain, row)) for row in sheet.to_python(skip_empty_area=False)), merges)

    return _by_sheet([sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible], rows)


def _by_sheet(titles: Iterable[str], rows: Callable[[str], Rows]) -> Readings:
    return {f"sheet {title}": partial(rows, title) for title in titles}


def _archive(name: str, content: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    sizes = [(part.file_size, part.compress_size) for part in archive.infolist()]
    unpacked, packed = map(sum, zip(*sizes, strict=True))
    if unpacked > min(MAX_BYTES, _MAX_PACKING * packed + 10 * 2**20):
        raise too_large(name)
    return archive


def _check_ods(name: str, xml: bytes) -> None:
    if re.search(rb'number-rows-spanned="(?!1")', xml):
        raise InputError(f"{name} has merged cells, which cannot be read from .ods files. Save it as .xlsx.")
    for table in xml.split(b"</table:table>"):
        rows = _up_to_the_last_value(table).split(b"</table:table-row>")
        height = len(rows) + sum(int(n) for row in rows for n in re.findall(rb'rows-repeated="(\d+)"', row))
        rows[:-1] = map(_up_to_the_last_value, rows[:-1])
        width = max(row.count(b"<table:table-cell") + sum(map(int, _REPEATS.findall(row))) for row in rows)
        if width * height > _MAX_ODS_CELLS:
            raise too_large(name)


def _up_to_the_last_value(xml: bytes) -> bytes:
    """Empty rows and cells after it are repeated up to the edge of the sheet, and cost nothing."""
    last = xml.rfind(b"office:value-type")
    return xml[: xml.find(b">", last)] if last >= 0 else b""


def _unmerged(rows: Iterable[list[object]], merges: Iterable[Merge]) -> Iterator[tuple[int, list[object]]]:
    """A merged cell's value stands in each of its rows."""
    starting: defaultdict[int, list[Merge]] = defaultdict(list)
    for merge in merges:
        starting[merge[0]].append(merge)
    open_merges: dict[int, tuple[int, object]] = {}  # by column: the last row, and the value
    for number, row in enumerate(rows, 1):
        open_merges = {column: held for column, held in open_merges.items() if held[0] >= number}
        if any(cell not in (None, "") for cell in row):
            for column, (_, value) in open_merges.items():
                row += [None] * (column + 1 - len(row))
                row[column] = value
        open_merges |= {
            column: (last, row[column]) for _, last, column in starting.get(number, ()) if column < len(row)
        }
        yield number, row


def _as_shown(cell: Any, is_formula: bool) -> object:
    value = cell.value
    if value is None:
        return (
            Doubtful("", f"cell {cell.coordinate} is {_UNCOMPUTED}") if is_formula and cell.data_type == "n" else None
        )
    if cell.data_type == "e":
        return Doubtful("", f"cell {cell.coordinate} holds the spreadsheet error {value}. Put its text back.")
    if isinstance(value, str | bool) or cell.number_format in ("General", "@"):
        return value
    if isinstance(value, int | float) and (form := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format)):
        whole, decimals, percent = form.groups("")
        return f"{value * (100 if percent else 1):.{len(decimals)}f}".zfill(len(whole)) + percent
    return Doubtful(str(value), f"cell {cell.coordinate} is {_FORMATTED}")
