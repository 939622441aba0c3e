"""Tables for tasks whose items all share the same classes. An item counts once, split over the classes it was given."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from harness.core.results import Cell, ColumnKind, ItemScore, Table


def confusion(scores: Sequence[ItemScore]) -> tuple[dict[str, int], dict[str, dict[str, float]]]:
    """The size of each class, largest first, and for each true class how often each one was chosen."""
    sizes: defaultdict[str, int] = defaultdict(int)
    chosen: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for item in scores:
        if not item.control:
            sizes[item.gold] += 1
            for name, share in item.chosen.items():
                chosen[item.gold][name] += share
                sizes[name] += 0
    names = sorted(sizes, key=lambda name: (-sizes[name], name))
    return {name: sizes[name] for name in names}, {true: {name: chosen[true][name] for name in names} for true in names}


def f1_table(scores: Sequence[ItemScore]) -> Table:
    sizes, matrix = confusion(scores)
    rows: list[list[Cell]] = []
    f1s = []
    for name, size in sizes.items():
        right, given = matrix[name][name], sum(row[name] for row in matrix.values())
        f1s.append(2 * right / (size + given))
        rows.append([name, size, right / given if given else None, right / size if size else None, f1s[-1]])
    if rows:
        rows.append(["macro", sum(sizes.values()), None, None, fmean(f1s)])
    columns: dict[str, ColumnKind] = {"class": "text", "n": "count"}
    return Table("f1", "F1 by class", columns | dict.fromkeys(("precision", "recall", "F1"), "percent"), rows)


def confusion_table(scores: Sequence[ItemScore]) -> Table:
    sizes, matrix = confusion(scores)
    rows: list[list[Cell]] = [
        [true, size, *(count / size for count in matrix[true].values()), max(1 - sum(matrix[true].values()) / size, 0)]
        for true, size in sizes.items()
        if size
    ]
    columns: dict[str, ColumnKind] = {"true class": "text", "n": "count"}
    columns |= dict.fromkeys((*sizes, "no answer"), "percent")
    return Table("confusion", "Confusion: what was chosen for each true class", columns, rows)
