"""Cross-validation folds that keep related items together and the classes in proportion."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from harness.core.errors import InputError
from harness.core.items import Item
from harness.features.words import bare

Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]  # the items to train on, and those to test on

FOLDS = 5


def text_key(item: Item) -> str:
    return f"{bare(item.context)}|{bare(item.utterance)}"


def shared_classes(items: Sequence[Item]) -> list[str]:
    """The option texts, if every item offers the same ones. Otherwise the task has no classes."""
    offered = {frozenset(option.text for option in item.options) for item in items}
    return sorted(offered.pop()) if len(offered) == 1 else []


def families(items: Sequence[Item]) -> list[str]:
    """A name for each item that it shares with its cluster, with copies of its text, and with their clusters."""
    from scipy.cluster.hierarchy import DisjointSet

    texts = [text_key(item) for item in items]
    related = DisjointSet(texts)
    first_of_unit: dict[str, str] = {}
    for item, text in zip(items, texts, strict=True):
        related.merge(text, first_of_unit.setdefault(item.unit, text))
    # Named by content, so that sorting a file does not change its folds.
    names = {text: name for subset in related.subsets() for name in [min(subset)] for text in subset}
    return [names[text] for text in texts]


class Folds:
    """Deals families of items into folds. scikit-learn's StratifiedGroupKFold takes seconds on 30,000 of them."""

    def __init__(self, units: Sequence[str], labels: Sequence[object]) -> None:
        """An item whose label is None is tested, but never trained on."""
        self.units = units
        self._trainable = np.array([label is not None for label in labels])
        self._totals = Counter(labels)
        self._members: defaultdict[str, Counter[object]] = defaultdict(Counter)
        for unit, label in zip(units, labels, strict=True):
            self._members[unit][label] += 1
        if len({*compress(units, self._trainable)}) < 2:
            raise InputError(
                "All the items share one cluster or one text, so none is left to train on while the others are "
                "tested. Add items from other dialogues or documents."
            )

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Folds":
        """Controls teach nothing: they stand outside the score, and some have no true answer."""
        has_classes = bool(shared_classes(items))
        answers = (item.options[item.gold].text if has_classes else "" for item in items)
        return cls(families(items), [None if item.control else a for item, a in zip(items, answers, strict=True)])

    def splits(self, seed: int, repeat: int = 0, count: int = FOLDS) -> list[Split]:
        rng = random.Random(f"{seed}:folds:{repeat}")
        # Large families first, for even folds; roughly so, for folds that differ between repeats.
        units = sorted(sorted(self._members), key=lambda unit: -self._members[unit].total() * rng.uniform(1, 3))
        held: list[Counter[object]] = [Counter() for _ in range(min(count, len(units)))]
        sizes = [0] * len(held)
        fold_of = {}
        for unit in units:
            family = self._members[unit]
            crowding = [sum(n * fold[label] / self._totals[label] for label, n in family.items()) for fold in held]
            fold_of[unit] = emptiest = min(range(len(held)), key=lambda fold: (round(crowding[fold], 9), sizes[fold]))
            held[emptiest].update(family)
            sizes[emptiest] += family.total()
        folds = np.array([fold_of[unit] for unit in self.units])
        tested = [folds == fold for fold in range(len(held))]
        return [(np.flatnonzero(~test & self._trainable), np.flatnonzero(test)) for test in tested]
