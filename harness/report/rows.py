"""Which runs a table or figure shows, in what order, and under what names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from harness.core.errors import InputError, unknown
from harness.core.results import Run
from harness.core.settings import ASKING, DEFAULT
from harness.runs.asking import asked


@dataclass(frozen=True)
class Rows:
    models: Sequence[str] = ()  # each is PATTERN or PATTERN=LABEL. With none, all are shown, the best first
    where: Mapping[str, str] = field(default_factory=dict)  # by setting, the value that a run must have

    def place(self, model: str) -> int | None:
        """None for a model that is not chosen."""
        return next((n for n, wanted in enumerate(self.models) if _fits(wanted, model)), None) if self.models else 0

    def name(self, model: str) -> str:
        wanted = next((wanted for wanted in self.models if _fits(wanted, model)), "")
        return wanted.partition("=")[2].strip() or model

    def of(self, runs: Sequence[Run], others: Sequence[str] = ()) -> list[Run]:
        """`others` are the names of rows that are no runs."""
        names = list(dict.fromkeys([*(run.model for run in runs), *others]))
        for wanted in self.models:
            if not any(_fits(wanted, name) for name in names):
                raise unknown("model", wanted.partition("=")[0], names)
        where = {name.replace("-", "_"): value for name, value in self.where.items()}
        if mistyped := sorted(where.keys() - {"scoring", *ASKING}):
            raise unknown("setting in --where:", mistyped[0], ["scoring", *ASKING])
        chosen = [run for run in runs if self.place(run.model) is not None and _meets(run, where)]
        if not chosen or (where and all(run.scoring in _NOT_ASKED for run in chosen)):
            raise InputError("No run fits --model and --where. `harness leaderboard` shows those that there are.")
        return chosen


_NOT_ASKED = ("baseline", "people", "published")


def _fits(wanted: str, model: str) -> bool:
    """By the whole name or its end, with * for anything. NAME stands for NAME@REVISION too."""
    pattern, name = wanted.partition("=")[0].strip().casefold().replace("[", "[[]"), model.casefold()
    return any(fnmatchcase(name, start + pattern + end) for start in ("", "*/", "*:") for end in ("", "@*"))


def _meets(run: Run, where: Mapping[str, str]) -> bool:
    def words(name: str, value: object) -> set[str]:
        is_default = name in ASKING and value == ASKING[name].default
        return {f"{value:g}" if isinstance(value, float) else str(value), *([DEFAULT] if is_default else [])}

    values = asked(run) | {"scoring": run.scoring}
    return run.scoring in _NOT_ASKED or all(wanted in words(name, values[name]) for name, wanted in where.items())
