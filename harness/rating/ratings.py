"""Stored ratings: one file per rater in a run's ratings/ folder. They hold no benchmark text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from harness.core.hashing import short_digest
from harness.core.results import Run
from harness.formats.files import slug, write_file
from harness.runs.store import RATINGS_FOLDER, read_versioned

FORMAT_VERSION = 1

Grades = dict[str, float]  # by dimension; one that is missing is ungraded


@dataclass(frozen=True, kw_only=True)
class Ratings:
    format_version: int = FORMAT_VERSION
    kind: Literal["person", "model"]
    rater: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # a judge's; other settings make another judge
    grades: dict[str, Grades] = field(default_factory=dict)  # by ItemScore.explanation

    @property
    def key(self) -> str:
        return short_digest(self.kind, self.rater, self.settings)


def load_ratings(run: Run) -> list[Ratings]:
    cure = "Move it away, then import or judge again."
    files = sorted((run.path / RATINGS_FOLDER).glob("*.json"))
    return [read_versioned(file, Ratings, FORMAT_VERSION, cure) for file in files]


def save_ratings(run: Run, ratings: Ratings) -> None:
    folder = run.path / RATINGS_FOLDER
    folder.mkdir(exist_ok=True)
    content = msgspec.json.format(msgspec.json.encode(ratings), indent=1)
    write_file(folder / f"{ratings.kind}-{slug(ratings.rater)}-{ratings.key}.json", content)
