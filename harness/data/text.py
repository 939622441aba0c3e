"""Bytes -> text, for files that people save."""

import re
from pathlib import Path

from harness.core.errors import InputError

MAX_BYTES = 512 * 2**20  # of a file, packed or unpacked
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    """A user's text file, whatever its encoding and line endings."""
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes:,} bytes. Split it, or shorten it.")
    return re.sub(r"\r\n?", "\n", decode(path.read_bytes(), path))


def decode(content: bytes, path: Path) -> str:
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    try:
        return content.decode(found["encoding"] or "utf-8")
    except UnicodeError as error:
        raise InputError(f"{path.name} is not text in one known encoding. Save it as UTF-8.") from error
