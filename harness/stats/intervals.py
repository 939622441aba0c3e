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
    observed = fsum((fsum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters) / (n * mean * (1 - mean))
    # A few equal scores do not prove that all would be equal, so lean towards the worst case. Near 0 or 1 the
    # observed spread rests on the few clusters that go the other way, so it counts for less.
    evidence = len(clusters) * 4 * mean * (1 - mean)
    design_effect = (evidence * observed + PRIOR_UNITS * worst) / (evidence + PRIOR_UNITS)
    return mean, wilson(mean, n / design_effect)
