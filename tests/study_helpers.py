"""Shared by the tests of baselines, audits and studies."""

import csv
import json
import random
from pathlib import Path

import pytest
from conftest import out_of_reach

from harness.data.downloads import DataUnavailable

SHORT_WORDS = ["cat", "dog", "sun", "hat", "pen", "cup", "bed", "map", "jam", "box", "egg", "toy"]
LONG_WORDS = ["elephant", "university", "calculator", "independence", "photography", "vegetable", "umbrella"]


@pytest.fixture(scope="session")
def resources():
    from harness.features.resources import ENGLISH_MODEL, WORDNET

    try:
        ENGLISH_MODEL.path()
        WORDNET.path()
    except DataUnavailable as error:
        out_of_reach(str(error))


def write_rows(path, rows, **options):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def tables_of(cli, *arguments):
    """Each printed table by name."""
    return {table["name"]: table for table in map(json.loads, cli.ok(*arguments, "--format", "json").splitlines())}


def rows_by(table, *columns):
    return {row[columns[0]] if len(columns) == 1 else tuple(row[c] for c in columns): row for row in table["rows"]}


def yes_no_rows(count):
    """Long words mean yes."""
    rng = random.Random(0)
    rows = [("context", "utterance", "implicature")]
    for number in range(count):
        words, label = (LONG_WORDS, "yes") if number % 2 else (SHORT_WORDS, "no")
        rows.append((f"Is it number {number}?", " ".join(rng.sample(words, 4)) + ".", label))
    return rows


def choice_rows(count):
    """The right option has long words. There are two to four options."""
    rng = random.Random(0)
    rows = [("context", "utterance", "correct", "literal", "distractor1", "distractor2", "maxim")]
    for number in range(count):
        wrong = [" ".join([first, *rng.sample(SHORT_WORDS, 3)]) for first in ("red", "big", "old")[: 1 + number % 3]]
        right = " ".join(rng.sample(LONG_WORDS, 4))
        maxim = "quality" if number % 2 else "manner"
        rows.append((f"Scene {number}.", "Well.", right, *wrong, *[""] * (3 - len(wrong)), maxim))
    return rows
