"""Accuracy and F1 over repeated splits, with intervals from resampling whole clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.results import Interval
from harness.features.folds import Indices
from harness.features.models import Floats

RESAMPLES = 2000


@dataclass(frozen=True)
class Figure:
    """A score on the items as they are, then on each resample."""

    values: Floats

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def ci(self) -> Interval | None:
        low, high = np.nanpercentile(self.values[1:], [2.5, 97.5])
        # A bootstrap has nothing to say about a score that no resample moves.
        return (float(low), float(high)) if high - low > 1e-12 else None

    def __sub__(self, other: "Figure") -> "Figure":
        """Paired, when both come from one Scorer."""
        return Figure(self.values - other.values)


@dataclass(frozen=True)
class Confusion:
    counts: Floats  # resample, true class, chosen class

    def f1(self, label: int) -> Figure:
        return Figure(np.nan_to_num(self._f1()[:, label]))

    def macro_f1(self) -> Figure:
        return Figure(np.nanmean(self._f1(), axis=1))

    def accuracy(self) -> Figure:
        return Figure(self.counts.trace(axis1=1, axis2=2) / self.counts.sum(axis=(1, 2)))

    def _f1(self) -> Floats:
        """NaN for a class that is neither present nor chosen."""
        both = self.counts.sum(axis=1) + self.counts.sum(axis=2)
        f1: Floats = 2 * self.counts.diagonal(axis1=1, axis2=2) / np.where(both > 0, both, np.nan)
        return f1


class Scorer:
    def __init__(self, units: Sequence[str], seed: int) -> None:
        names, self._unit_of = np.unique(units, return_inverse=True)
        drawn = np.random.default_rng(seed).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
        self._weights = np.vstack([np.ones(len(names)), drawn])

    def confusion(self, labels: Indices, chosen: Floats) -> Confusion:
        """`chosen` says how each item's answer falls on the classes."""
        classes = chosen.shape[1]
        by_unit = np.zeros((self._weights.shape[1], classes, classes))
        np.add.at(by_unit, (self._unit_of, labels), chosen)
        return Confusion(np.tensordot(self._weights, by_unit, axes=1))


def choices(probabilities: Floats | Sequence[Floats]) -> Floats:
    """From probabilities by repeat, item and class: how often each class came first. A tie is shared."""
    rounded = np.round(probabilities, 9)
    first = rounded == rounded.max(axis=2, keepdims=True)
    shares: Floats = (first / first.sum(axis=2, keepdims=True)).mean(axis=0)
    return shares
