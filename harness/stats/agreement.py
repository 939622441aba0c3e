"""How far raters agree."""

import statistics
from collections.abc import Iterable, Sequence
from statistics import variance

FEWEST_PAIRS = 10


def ordinal_alpha(units: Iterable[Sequence[float]]) -> float | None:
    """Krippendorff's alpha for ordered grades. Each unit holds the grades that one explanation got."""
    from scipy.stats import rankdata

    pairable = [unit for unit in units if len(unit) > 1]
    values = [value for unit in pairable for value in unit]
    if len(set(values)) < 2 or len(values) < FEWEST_PAIRS:
        return None
    # The ordinal distance between two grades is the gap between their mid-ranks.
    rank: dict[float, float] = dict(zip(values, rankdata(values).tolist(), strict=True))
    within = sum(len(unit) * variance(rank[value] for value in unit) for unit in pairable) / len(values)
    return 1 - within / variance(rank[value] for value in values)


def correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Pearson's, or None where there are too few pairs or no variation for it to mean anything."""
    varied = len(first) >= FEWEST_PAIRS and all(max(values) - min(values) > 1e-9 for values in (first, second))
    return statistics.correlation(first, second) if varied else None


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    from scipy.stats import rankdata

    return correlation(rankdata(first).tolist(), rankdata(second).tolist())
