"""Deals a task's items into the lists that participants get."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

from harness.core.hashing import digest
from harness.core.items import Item
from harness.scoring.groups import groups_of

_MOST_KEPT_APART = 12  # a larger cluster is a document or the like, and not versions of one item


def deal(items: Sequence[Item], most_per_person: int, seed: int) -> list[list[Item]]:
    """A Latin square: a cluster's items go to different lists, and each list gets its share of every group."""
    by_unit: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        by_unit[item.unit].append(item)
    clusters = sorted(by_unit.values(), key=lambda own: (len(own), _groups(own), digest(seed, own[0].unit)))
    count = max(ceil(len(items) / most_per_person), min(len(clusters[-1]), _MOST_KEPT_APART))
    lists: list[list[Item]] = [[] for _ in range(count)]
    dealt = 0
    for cluster in clusters:
        members = sorted(cluster, key=lambda item: _groups([item]))
        turn = dealt // count % len(members) if count % len(members) == 0 else 0  # or a list gets one version only
        for item in members[turn:] + members[:turn]:
            lists[dealt % count].append(item)
            dealt += 1
    return lists


def _groups(items: Sequence[Item]) -> str:
    return str(sorted(str(groups_of(item)) for item in items))
