"""Prompt templates: UTF-8 files with `{fields}`, and an optional instruction above a line of three dashes."""

import os
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from string import Formatter

from harness.core.errors import InputError, unknown
from harness.core.items import Template
from harness.data import BUNDLED
from harness.data.text import read_text

PROMPTS = BUNDLED / "prompts"
MAX_TEMPLATE_BYTES = 1_000_000


def bundled_templates() -> list[str]:
    """Files that start with an underscore are parts of prompts, not templates to choose."""
    return sorted(path.stem for path in PROMPTS.glob("[!_]*.txt"))


def load_template(name: str | os.PathLike[str]) -> Template:
    """A bundled template by name, or a file."""
    bundled = name in bundled_templates()
    path = PROMPTS / f"{name}.txt" if bundled else Path(name).expanduser()
    text = (path.read_text(encoding="utf-8") if bundled else _users_file(path, str(name))).strip()
    *instruction, question = re.split(r"\s*^---[ \t]*$\s*", text, maxsplit=1, flags=re.MULTILINE)
    return Template(path.stem, question, "".join(instruction))


def _users_file(path: Path, name: str) -> str:
    if not path.is_file():
        raise unknown("prompt name or file", name, bundled_templates())
    return read_text(path, MAX_TEMPLATE_BYTES)


@cache
def prompt_part(name: str, language: str, suffix: str = ".txt") -> str:
    path = PROMPTS / f"_{name}-{language}{suffix}"
    return (path if path.exists() else PROMPTS / f"_{name}-en{suffix}").read_text(encoding="utf-8").strip()


def fields_of(text: str) -> set[str]:
    """Format specifications stay attached, so that only a bare `{name}` is ever a known field."""
    return {
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in Formatter().parse(text)
        if name is not None
    }


def check_fields(template: Template, known: Collection[str]) -> None:
    try:
        asked, instructed = fields_of(template.question), fields_of(template.instruction)
    except ValueError as error:
        raise InputError(
            f"The prompt {template.name!r} has an unmatched brace. Write {{{{ and }}}} for literal braces."
        ) from error
    if mistyped := sorted((asked | instructed) - set(known)):
        raise unknown(f"field in the prompt {template.name!r}:", mistyped[0], known)
    if not asked:
        raise InputError(f"The prompt {template.name!r} shows nothing of the item. Add a field such as {{utterance}}.")
