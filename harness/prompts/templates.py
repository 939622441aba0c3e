"""Prompt templates: UTF-8 files with `{fields}`, and an optional instruction above a line of three dashes."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from harness.core.errors import InputError, unknown
from harness.core.items import Template
from harness.core.phrasebook import Phrasebook
from harness.data.text import read_text
from harness.prompts.languages import MAX_PROMPT_BYTES, PROMPTS, bundled_languages, fields_of, phrasebook


def bundled_templates() -> list[str]:
    """Those of single tasks, and those that every language has."""
    general = (f"{kind}-{code}" for kind in phrasebook("en").prompts for code in bundled_languages())
    return sorted([*(path.stem for path in PROMPTS.glob("*.txt")), *general])


def load_template(name: str | os.PathLike[str]) -> Template:
    """A bundled template by name, or a file."""
    if name not in bundled_templates():
        if not (path := Path(name).expanduser()).is_file():
            raise unknown("prompt name or file", str(name), bundled_templates())
        return parsed(path.stem, read_text(path, MAX_PROMPT_BYTES))
    if (path := PROMPTS / f"{name}.txt").is_file():
        return parsed(path.stem, path.read_text(encoding="utf-8"))
    kind, _, code = str(name).rpartition("-")
    return template_in(phrasebook(code), kind)


def template_in(book: Phrasebook, kind: str) -> Template:
    return parsed(f"{kind}-{book.code}", book.prompts[kind])


def parsed(name: str, text: str) -> Template:
    *instruction, question = re.split(r"\s*^---[ \t]*$\s*", text.strip(), maxsplit=1, flags=re.MULTILINE)
    return Template(name, question, "".join(instruction))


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


def lists_options(template: Template) -> bool:
    return "{options}" in template.question


def without_options(template: Template) -> Template:
    """For likelihood. The instruction goes too, since it asks for a choice among them, and so does their heading."""
    if not lists_options(template):
        return replace(template, chat_closing="")
    before, _, after = template.question.partition("{options}")
    *lines, start = before.split("\n")
    if lines and lines[-1].endswith((":", "：")) and not fields_of(lines[-1]) & {"context", "utterance", "question"}:
        lines.pop()
    last = start + after if start else after.lstrip("\n")
    return Template(template.name, "\n".join([*lines, last]).rstrip("\n"))
