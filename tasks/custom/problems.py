"""What can be wrong with a user's table."""

from collections.abc import Mapping

from harness import InputError

_MOST_LISTED = 200


class BadCell(Exception):
    """One row cannot be used. The others may be fine."""

    def __init__(self, field: str, problem: str) -> None:
        self.field, self.problem = field, problem


class Misread(InputError):
    """The columns were taken for something that they are not. Another mapping may read the file."""


class NeedsLabels(InputError):
    """The right column holds the answer, but only the user knows what its codes mean."""


def listed(bad_rows: Mapping[int, str], most: int = _MOST_LISTED) -> str:
    lines = [bad_rows[number] for number in sorted(bad_rows)[:most]]
    more = [f"and {len(bad_rows) - most:,} more"] if len(bad_rows) > most else []
    return "".join(f"\n  {line}" for line in (*lines, *more))


def numbers(bad_rows: Mapping[int, str]) -> str:
    return ", ".join(map(str, sorted(bad_rows)[:_MOST_LISTED])) + ", ..." * (len(bad_rows) > _MOST_LISTED)
