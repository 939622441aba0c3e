"""Is the gap between two models on the same items real?"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.core.results import Interval
from harness.stats.intervals import wilson

ALPHA, POWER = 0.05, 0.8
ENOUGH_DIFFERING = 6  # five coin flips all fall the same way 6.25% of the time
_ROUNDING = 1e-9

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Difference:
    n: int
    mean: float
    ci: Interval | None  # None with fewer than two clusters
    p: float | None
    detectable: float | None = None  # the true gap that this test would find four times in five, if any


class _Tests(NamedTuple):
    mean: Floats
    half_width: Floats
    p: Floats
    detectable: Floats


def paired_difference(
    first: Sequence[float], second: Sequence[float], units: Sequence[str], margin: float = 0
) -> Difference:
    """first - second, by a t-test with the cluster as the unit. Without clusters it is the usual paired t-test.

    `margin` is a 95% margin of error from elsewhere than the choice of items, such as the choice of people.
    """
    totals, sizes = _cluster_totals([first, second], units)
    gaps = totals[:1] - totals[1:]
    if len(sizes) < 2:
        return Difference(len(units), float(gaps.sum()) / len(units), None, None)
    mean, half, p, detectable = (float(column[0]) for column in _test(gaps, sizes, np.array([margin])))
    return Difference(
        len(units), mean, (mean - half, mean + half), p, detectable if len(sizes) >= ENOUGH_DIFFERING else None
    )


def rank_ranges(
    scores: Sequence[Sequence[float]], units: Sequence[str], margins: Sequence[float] = ()
) -> list[tuple[int, int]]:
    """Each model's best and worst rank: below all that beat it in the paired test, and above all that it beats.

    Holm's correction covers every pair, so all the ranges hold at once. NaN marks an item that a model did not score.
    """
    table, clusters = np.array(scores, dtype=float), np.unique(units, return_inverse=True)[1]
    teams: defaultdict[bytes, list[int]] = defaultdict(list)  # models that scored the same items
    for model, row in enumerate(table):
        teams[np.isnan(row).tobytes()].append(model)
    further = np.array(margins or [0.0] * len(table))
    pairs: list[tuple[int, int]] = []
    p_values: list[float | None] = []
    for ours, theirs in combinations_with_replacement(teams.values(), 2):
        shared = ~np.isnan(table[ours[0]] + table[theirs[0]])
        numbers = np.unique(clusters[shared], return_inverse=True)[1]
        if len(sizes := np.bincount(numbers).astype(float)) < 2:
            continue
        totals = np.array([np.bincount(numbers, table[model, shared]) for model in theirs])
        for place, model in enumerate(ours):
            start = place + 1 if ours is theirs else 0
            gaps = np.bincount(numbers, table[model, shared]) - totals[start:]
            tests = _test(gaps, sizes, np.hypot(further[model], further[theirs[start:]]))
            pairs += [(model, b) if gap > 0 else (b, model) for b, gap in zip(theirs[start:], tests.mean, strict=True)]
            p_values += tests.p.tolist()
    real = [pair for pair, p in zip(pairs, holm(p_values), strict=True) if p is not None and p < ALPHA]
    wins, losses = Counter(winner for winner, _ in real), Counter(loser for _, loser in real)
    return [(1 + losses[model], len(table) - wins[model]) for model in range(len(table))]


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction for several tests. A test that could not be made does not count."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted, floor = list(p_values), 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = floor = min(max(floor, (len(ranked) - rank) * p), 1.0)
    return adjusted


def _cluster_totals(scores: Sequence[Sequence[float]], units: Sequence[str]) -> tuple[Floats, Floats]:
    """A row of totals for each model, and the clusters' sizes."""
    numbers: dict[str, int] = {}
    clusters = np.array([numbers.setdefault(unit, len(numbers)) for unit in units])
    return np.array([np.bincount(clusters, row) for row in scores]), np.bincount(clusters).astype(float)


def _test(gaps: Floats, sizes: Floats, margins: Floats) -> _Tests:
    """One test for each row of gaps, which are totals by cluster."""
    from scipy.special import stdtr, stdtrit

    n = sizes.sum()
    mean = gaps.sum(axis=1) / n
    # A large cluster pulls the mean towards itself, which hides variance (the CR2 correction) and costs freedom.
    error = np.sqrt((gaps - np.outer(mean, sizes)) ** 2 @ (1 / (1 - sizes / n))) / n
    effective_clusters = n**2 / (sizes @ sizes)
    freedom = max(effective_clusters - 1, 1)
    critical = stdtrit(freedom, 1 - ALPHA / 2)
    error = np.hypot(error, margins / critical)
    p = 2 * stdtr(freedom, -abs(mean) / np.maximum(error, _ROUNDING))
    half = critical * error

    # With few differences, or all of them equal, the variance says little. Then p is at least the chance that all
    # point one way, and the interval leaves room for differences too rare to have turned up.
    differing = (abs(gaps) > _ROUNDING).sum(axis=1)
    few, equal = differing < ENOUGH_DIFFERING, error < _ROUNDING
    unseen = wilson(0, effective_clusters)[1]
    p = np.where(few | equal, np.clip(0.5 ** (differing - 1.0), p, 1), p)
    half = np.where(equal, 2 * unseen * abs(mean), half)
    half = np.where(few, np.maximum(half, np.maximum(abs(mean), unseen)), half)
    return _Tests(mean, half, p, half * (1 + stdtrit(freedom, POWER) / critical))
