"""Bytes -> text, for files that people save."""

import logging
import re
from itertools import islice
from pathlib import Path

from harness.core.errors import InputError

log = logging.getLogger(__name__)

MAX_BYTES = 512 * 2**20  # of a file, packed or unpacked
_CURE = "save the file as UTF-8, or name the encoding of --data, as in --encoding gb18030"


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    """A user's text file, whatever its encoding and line endings."""
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes:,} bytes. Split it, or shorten it.")
    return re.sub(r"\r\n?", "\n", decode(path.read_bytes(), path))


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    import chardet

    web = chardet.EncodingEra.MODERN_WEB
    taken = encoding or chardet.detect(content, encoding_era=web, max_bytes=len(content) + 1)["encoding"] or "UTF-8"
    try:
        text = content.decode(taken).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Unknown encoding {taken!r}. Give a name such as utf-8, gb18030 or cp1252.") from None
    except UnicodeError as error:
        raise InputError(f"{path.name} is not text in {taken}. To read it, {_CURE}.") from error
    if not (taken.lower().startswith("utf") or text.isascii()):
        doubt = "" if encoding else f" If that looks wrong, {_CURE}."
        log.warning(
            "%s is not Unicode. It was read as %s, which gives %s.%s", path.name, taken, _telling_words(text), doubt
        )
    return text


def _telling_words(text: str) -> str:
    """A few words with different letters, since related encodings agree on most."""
    found = islice(re.finditer(r"([^\0-\x7f])[^\s,;\"]{0,10}", text), 10_000)
    words = {m[1]: f'"{re.split("[^A-Za-z]", text[max(m.start() - 10, 0) : m.start()])[-1]}{m[0]}"' for m in found}
    return ", ".join(islice(words.values(), 5))
