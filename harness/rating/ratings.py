"""Stored ratings: one file per rater in a run's ratings/ folder. They hold no benchmark text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from harness.core.errors import InputError
from harness.core.fingerprints import case_fingerprint
from harness.core.hashing import short_digest
from harness.core.records import Case
from harness.core.results import Run
from harness.formats.files import slug, write_file
from harness.runs.store import RATINGS_FOLDER, load_run, read_records, read_versioned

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


def load_explained_runs(paths: Sequence[str]) -> list[Run]:
    runs = list({run.path.resolve(): run for run in map(load_run, paths)}.values())
    for run in runs:
        if not any(item.explanation for item in run.scores):
            raise InputError(f"{run.run_dir} holds no explanations. Make some with a task such as flip-explain.")
    return runs


def cases_of(run: Run) -> dict[str, Case]:
    """The run's explanations, by ItemScore.explanation."""
    cases = {case_fingerprint(record.case): record.case for record in read_records(run.path) if record.case}
    if any(item.explanation and item.explanation not in cases for item in run.scores):
        raise InputError(f"Some replies in {run.run_dir} are missing or edited. Repeat its `harness eval` command.")
    return {item.explanation: cases[item.explanation] for item in run.scores if item.explanation}
