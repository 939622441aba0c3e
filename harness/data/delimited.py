"""Text with commas, semicolons, tabs or bars -> rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Literal

from harness.core.errors import InputError
from harness.data.cells import Doubtful, Readings, Rows

_SPLIT_SENTENCE = "a comma seems to have split a sentence. Put the sentence in quotes, or drop the space that follows."


def delimited(name: str, text: str) -> Readings:
    return {delimiter: partial(_rows, name, text, delimiter) for delimiter in ",;\t|"}


def _rows(name: str, text: str, delimiter: str) -> Rows:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL
    if delimiter == "\t" and "\t" in text and '"' in text:
        try:
            deque(_records(text, delimiter, quoting), maxlen=0)
        except csv.Error:  # tools that write tabs often leave quotes alone, as in: "Fine," he said
            quoting = csv.QUOTE_NONE
    number = 0
    try:
        for number, row in enumerate(_records(text, delimiter, quoting), 1):
            yield number, row
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number + 1}: a quote is not closed, or a cell is far too long ({error}). "
            'Put such a cell in quotes, and write a quote inside it as "".'
        ) from error


def _records(text: str, delimiter: str, quoting: Literal[0, 3]) -> Iterator[list[str]]:
    lines: list[str] = []  # of the record in hand

    def noted(source: Iterable[str]) -> Iterator[str]:
        for line in source:
            lines.append(line)
            yield line

    source, tight = noted(io.StringIO(text, newline=None)), re.compile(re.escape(delimiter) + "(?! )")
    for row in csv.reader(source, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True):
        if len(lines) > 1 and all(
            len(tight.findall(line)) == line.count(delimiter) == len(row) - 1 > 0 for line in lines
        ):
            # Each line is a whole row, so two stray quotes have swallowed what lies between them.
            yield from (line.rstrip("\n").split(delimiter) for line in lines)
        else:
            yield _with_split_sentences(row, "".join(lines)) if delimiter == "," else row
        lines.clear()


def _with_split_sentences(row: list[str], line: str) -> list[str]:
    """In a row that has no space after its other commas, "Well, the room" was one cell."""
    if ", " in line and any(left and right and f"{left},{right}" in line for left, right in pairwise(row)):
        for place, (left, right) in enumerate(pairwise(row), 1):
            if left[-1:].isalnum() and right[:1].islower() and " " in right.strip() and f"{left}, {right}" in line:
                row[place] = Doubtful(right, _SPLIT_SENTENCE)
    return row
