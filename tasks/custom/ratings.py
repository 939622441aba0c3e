"""Reads a column of people's rates or ratings."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from harness import InputError, Option, Phrasebook, scale

from .cells import folded, is_number, structure
from .problems import BadCell, NeedsLabels

_MOST_POINTS = 11


class Scale:
    """Without --labels, a rating is the share of people who said yes. With them, they name the scale's two ends."""

    def __init__(self, column: str, cells: list[str], labels: Mapping[str, str], book: Phrasebook) -> None:
        if not labels and any(abs(number) > 1 for cell in cells for number in _numbers(cell)):
            raise NeedsLabels(
                f"{column!r} goes above 1, so name the ends of its scale: --labels 0=no,100=yes for percentages, or "
                'such as --labels "1=very unlikely,7=very likely".'
            )
        if labels and (len(labels) < 2 or not all(key.lstrip("-").isdecimal() for key in labels)):
            raise InputError(
                "For ratings, --labels names whole numbers at the ends of the scale, such as 1=never,5=always."
            )
        named = {int(key): name for key, name in labels.items()} or {0: "no", 1: "yes"}
        self.low, self.high = min(named), max(named)
        self.is_yes_no = [folded(named[key]) for key in sorted(named)] == ["no", "yes"]
        if not self.is_yes_no and self.high - self.low >= _MOST_POINTS:
            raise InputError(
                f"A scale may have {_MOST_POINTS} points. For a share, write --labels {self.low}=no,{self.high}=yes."
            )
        points = () if self.is_yes_no else range(self.low, self.high + 1)
        self.texts = [f"{n} ({named[n]})" if n in named else str(n) for n in points] or [book.no, book.yes]

    def read(self, cell: str) -> tuple[list[float], tuple[Option, ...]]:
        """Each rating in the cell, from 0 to 1, and the item's options. A scale's points keep their order."""
        numbers = _numbers(cell, self.high if self.is_yes_no else None)
        if not numbers or not all(self.low <= number <= self.high for number in numbers):
            raise BadCell("rating", f"{cell[:40]!r} is not a number from {self.low} to {self.high}, or a list of them.")
        ratings = [(number - self.low) / (self.high - self.low) for number in numbers]
        return ratings, tuple(
            replace(option, pinned=not self.is_yes_no) for option in scale(self.texts, fmean(ratings))
        )


def _numbers(cell: str, whole: int | None = 1) -> list[float]:
    """Empty unless all are numbers. `whole` is what 100% stands for."""
    found = structure(cell)
    parts = [folded(str(part)).replace(",", ".") for part in (found if isinstance(found, list) else [cell])]
    if not all(is_number(part.removesuffix("%").strip() if whole else part) for part in parts):
        return []
    return [float(part[:-1]) * (whole or 1) / 100 if part.endswith("%") else float(part) for part in parts]
