"""Each kind of file that people keep tables in -> numbered rows of cells."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from harness.core.errors import InputError, first_line
from harness.data.text import MAX_BYTES, decode

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
_MAX_PACKING = 100  # real workbooks unpack to 5 to 20 times their size

Rows = Iterable[tuple[int, Sequence[Any]]]
# One way to read a source, by name: a sheet of a workbook, or a text file under one delimiter.
Readings = dict[str, Callable[[], Rows]]


def readings_of(source: str) -> Readings:
    path = Path(source).expanduser()
    like_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+(:\w+)?", source) and path.suffix.lower() not in _READERS
    if path.is_dir() or (like_hub_name and not path.exists()):
        return _dataset(str(path) if path.is_dir() else source)
    if not path.is_file():
        raise InputError(f"There is no file {source}. Check the path given to --data.")
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise InputError(f"Cannot read {path.suffix or path.name} files. Save the table as {', '.join(_READERS)}.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large(path.name)
    return reader(path)


def too_large(name: str) -> InputError:
    return InputError(
        f"{name} is over the limits of {MAX_BYTES // 2**20} MiB unpacked, {MAX_ROWS:,} rows and {MAX_COLUMNS:,} "
        "columns. Split it into smaller files."
    )


def _delimited(path: Path) -> Readings:
    text = decode(path.read_bytes(), path)

    def parse(delimiter: str, quoting: Literal[0, 3] = csv.QUOTE_MINIMAL) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline=None)
        return csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)

    def rows(delimiter: str) -> Rows:
        reader = parse(delimiter)
        if delimiter == "\t" and "\t" in text and '"' in text:
            try:
                deque(parse(delimiter), maxlen=0)
            except csv.Error:  # tools that write tabs often leave quotes alone, as in: "Fine," he said
                reader = parse(delimiter, csv.QUOTE_NONE)
        number = 0
        try:
            for number, row in enumerate(reader, 1):
                yield number, row
        except csv.Error as error:
            raise InputError(
                f"{path.name}, row {number + 1}: a quote is not closed, or a cell is far too long ({error}). "
                'Put such a cell in quotes, and write a quote inside it as "".'
            ) from error

    return {delimiter: partial(rows, delimiter) for delimiter in ",;\t|"}


def _workbook(path: Path) -> Readings:
    import openpyxl

    file = io.BytesIO(path.read_bytes())
    with zipfile.ZipFile(file) as archive:
        sizes = [(part.file_size, part.compress_size) for part in archive.infolist()]
    unpacked, packed = map(sum, zip(*sizes, strict=True))
    if unpacked > min(MAX_BYTES, _MAX_PACKING * packed + 10 * 2**20):
        raise too_large(path.name)
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no items
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)

    def rows(sheet: Any) -> Rows:
        sheet.reset_dimensions()  # the stated size is often wrong
        return enumerate(([_as_shown(cell) for cell in row] for row in sheet.rows), 1)

    return {f"sheet {sheet.title}": partial(rows, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _as_shown(cell: Any) -> object:
    if cell.data_type == "e":
        raise InputError(f"Cell {cell.coordinate} holds the spreadsheet error {cell.value}. Put its text back.")
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _json(path: Path) -> Readings:
    """One array of objects, an object that holds one, or one object after another."""
    text = decode(path.read_bytes(), path)
    decoder, space = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None), re.compile(r"\s*")
    values, at = [], 0
    while (at := space.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        value, at = decoder.raw_decode(text, at)
        values += value if isinstance(value, list) else [value]
        if len(values) > MAX_ROWS:
            raise too_large(path.name)
    if len(values) == 1 and isinstance(values[0], dict):
        lists = [
            inner for inner in values[0].values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)
        ]
        values = lists[0] if len(lists) == 1 else values
    if stray := next((number for number, value in enumerate(values, 1) if not isinstance(value, dict)), 0):
        raise InputError(f'{path.name}, row {stray}: expected an object such as {{"context": ...}}.')
    return {"": lambda: _objects(list(dict.fromkeys(chain.from_iterable(values))), values)}


def _objects(names: list[str], objects: Iterable[dict[str, Any]]) -> Rows:
    return chain([(0, names)], enumerate(([entry.get(name) for name in names] for entry in objects), 1))


def _parquet(path: Path) -> Readings:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path)
    unpacked = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
    if unpacked > MAX_BYTES or file.metadata.num_rows > MAX_ROWS:
        raise too_large(path.name)

    def rows() -> Iterator[dict[str, Any]]:
        for batch in file.iter_batches(batch_size=64):  # small, since one long value may be repeated in every row
            yield from batch.to_pylist()

    return {"": lambda: _objects(file.schema_arrow.names, rows())}


def _dataset(source: str) -> Readings:
    import datasets

    name, _, split = (source, "", "") if Path(source).is_dir() else source.partition(":")
    try:
        if any(Path(name, marker).is_file() for marker in ("state.json", "dataset_dict.json")):
            loaded = datasets.load_from_disk(name)
        else:
            loaded = datasets.load_dataset(name, streaming=True)
            if datasets.load_dataset_builder(name).name == "csv":  # or "007" becomes 7, and "None" nothing
                text = datasets.Features(
                    dict.fromkeys(next(iter(next(iter(loaded.values())))), datasets.Value("string"))
                )
                loaded = datasets.load_dataset(name, streaming=True, features=text, na_filter=False)
    except Exception as error:
        raise InputError(
            f"{source} is neither a file nor a data set that `datasets` can load: {first_line(error)}"
        ) from error
    if isinstance(loaded, dict):
        split = split or (next(iter(loaded)) if len(loaded) == 1 else "test")
        if split not in loaded:
            cure = "name that split's own folder or file" if Path(name).is_dir() else f"write {name}:SPLIT"
            raise InputError(f"{name} has no {split} split. To use one of {', '.join(loaded)}, {cure}.")
        loaded = loaded[split]
    # Classes are stored as numbers, and 0 may well stand for "yes".
    classes = {column: kind.names for column, kind in (loaded.features or {}).items() if hasattr(kind, "int2str")}

    def named(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {c: names[entry[c]] if entry[c] not in (None, -1) else None for c, names in classes.items()}

    return {"": lambda: _objects(list(next(iter(loaded), {})), map(named, loaded))}


_READERS: dict[str, Callable[[Path], Readings]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".xlsx": _workbook,
    ".json": _json,
    ".jsonl": _json,
    ".parquet": _parquet,
}
