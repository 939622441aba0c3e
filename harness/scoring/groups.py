"""Items, or their scores, by group."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from harness.core.items import MAXIMS, Item
from harness.core.results import ItemScore

T = TypeVar("T", Item, ItemScore)


def groups_of(item: Item | ItemScore) -> dict[str, list[str]]:
    """A task may give a group one value or several."""
    return {
        group: [values] if isinstance(values, str) else list(dict.fromkeys(values))
        for group, values in item.groups.items()
    }


def grouped(items: Iterable[T]) -> dict[str, dict[str, list[T]]]:
    """Items by group and value, with the maxims first in their usual order, then by size."""
    groups: defaultdict[str, defaultdict[str, list[T]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        for group, values in groups_of(item).items():
            for value in values:
                groups[group][value].append(item)
    rank = {maxim: place for place, maxim in enumerate(MAXIMS)}
    return {
        group: dict(sorted(cells.items(), key=lambda cell: (rank.get(cell[0], len(rank)), -len(cell[1]), cell[0])))
        for group, cells in sorted(groups.items(), key=lambda group: group[0] != "maxim")
    }
