"""How far raters agree."""

from collections.abc import Iterable, Sequence
from statistics import variance


def ordinal_alpha(units: Iterable[Sequence[float]]) -> float | None:
    """Krippendorff's alpha for ordered grades. Each unit holds the grades that one explanation got."""
    from scipy.stats import rankdata

    pairable = [unit for unit in units if len(unit) > 1]
    values = [value for unit in pairable for value in unit]
    if len(set(values)) < 2:
        return None
    # The ordinal distance between two grades is the gap between their mid-ranks.
    rank: dict[float, float] = dict(zip(values, rankdata(values).tolist(), strict=True))
    within = sum(len(unit) * variance(rank[value] for value in unit) for unit in pairable) / len(values)
    return 1 - within / variance(rank[value] for value in values)


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    from scipy.stats import spearmanr

    varied = len(first) > 2 and len(set(first)) > 1 and len(set(second)) > 1
    return float(spearmanr(first, second).statistic) if varied else None
