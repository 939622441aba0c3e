"""95% intervals for accuracy, with the item or its cluster as the unit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum, sqrt
from statistics import NormalDist

from harness.core.results import Interval

Z = NormalDist().inv_cdf(0.975)
PRIOR_UNITS = 2


def wilson(share: float, n: float) -> Interval:
    spread = Z * Z / n
    centre = (share + spread / 2) / (1 + spread)
    half = sqrt(spread * share * (1 - share) + spread * spread / 4) / (1 + spread)
    return (0.0 if share == 0 else centre - half), (1.0 if share == 1 else centre + half)


def by_unit(values: Iterable[float], units: Iterable[str]) -> list[list[float]]:
    clusters: defaultdict[str, list[float]] = defaultdict(list)
    for value, unit in zip(values, units, strict=True):
        clusters[unit].append(value)
    return list(clusters.values())


def mean_interval(scores: Sequence[float], units: Sequence[str]) -> tuple[float, Interval]:
    """The mean of scores from 0 to 1, and a Wilson interval on the effective sample size.

    That size is the number of coin flips whose mean would vary as much as this mean does between clusters. With
    right-or-wrong scores and no clusters it is the number of items, which gives the textbook interval.
    """
    n = len(scores)
    mean = fsum(scores) / n
    clusters = by_unit(scores, units)
    worst = fsum(len(cluster) ** 2 for cluster in clusters) / n  # every cluster all right or all wrong
    if mean in (0, 1):
        return mean, wilson(mean, n / worst)
    # A large cluster pulls the mean towards itself, which hides its deviation. With equal sizes this factor is 1.
    unhiding = [(1 - 1 / len(clusters)) / (1 - len(cluster) / n) if len(cluster) < n else 0 for cluster in clusters]
    squares = (factor * (fsum(c) - mean * len(c)) ** 2 for factor, c in zip(unhiding, clusters, strict=True))
    observed = min(fsum(squares) / (n * mean * (1 - mean)), worst)
    # A few equal scores do not prove that all would be equal, so lean towards the worst case. The observed spread
    # counts for less where it rests on a few clusters: the largest, or near 0 or 1 those that go the other way.
    evidence = weighty_clusters([len(cluster) for cluster in clusters]) * 4 * mean * (1 - mean)
    design_effect = (evidence * observed + PRIOR_UNITS * worst) / (evidence + PRIOR_UNITS)
    return mean, wilson(mean, n / design_effect)


def weighty_clusters(sizes: Sequence[float]) -> float:
    """How many clusters an estimate of variance really rests on: all of them if they are of one size."""
    for_the_mean = fsum(sizes) ** 2 / fsum(size**2 for size in sizes)
    # Variance leans harder still on the largest. Simulation shows that this matters only where they are very few.
    dominant = fsum(size**2 for size in sizes) ** 2 / fsum(size**4 for size in sizes)
    return min(for_the_mean, dominant * max(dominant / 3, 1))
