"""Writes files whole, under safe names."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from harness.core.results import Table
from harness.formats.tables import to_csv_file, to_markdown


def slug(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-.")[-60:] or "model"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that a crash or a full disk leaves the old one whole."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def save_tables(folder: Path, tables: Sequence[Table], csv_only: Sequence[Table] = ()) -> None:
    write_file(folder / "tables.md", "\n".join(map(to_markdown, tables)))
    for table in (*tables, *csv_only):
        if table.columns:
            write_file(folder / f"{slug(table.name)}.csv", to_csv_file(table))
