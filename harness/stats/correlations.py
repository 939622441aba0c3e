"""Pearson's r with its uncertainty, by leaving out one cluster at a time (the jackknife)."""

from collections.abc import Sequence
from math import atanh, sqrt, tanh

import numpy as np
from numpy.typing import NDArray

from harness.core.results import Interval
from harness.stats.agreement import correlation

_NEARLY_ONE = 1 - 1e-12


def correlation_interval(
    first: Sequence[float], second: Sequence[float], units: Sequence[str]
) -> tuple[float | None, Interval | None]:
    """The interval is worked out on Fisher's scale, where it is symmetric."""
    from scipy.special import stdtrit

    if (r := correlation(first, second)) is None or (count := len(set(units))) < 4:
        return None, None
    without = np.arctanh(np.clip(_leaving_out(first, second, units)[1], -_NEARLY_ONE, _NEARLY_ONE))
    error = max(sqrt((count - 1) * without.var()), 1 / sqrt(len(first) - 3))  # no narrower than the textbook's
    centre, half = atanh(min(max(r, -_NEARLY_ONE), _NEARLY_ONE)), stdtrit(count - 1, 0.975) * error
    return min(max(r, -1.0), 1.0), (tanh(centre - half), tanh(centre + half))


def pseudo_values(first: Sequence[float], second: Sequence[float], units: Sequence[str]) -> dict[str, float]:
    """A value for each cluster. Their mean is r and varies as r does, so a paired test can take them for scores."""
    if (r := correlation(first, second)) is None:
        return {}
    names, without = _leaving_out(first, second, units)
    return dict(zip(names, (r - (len(names) - 1) * (without - without.mean())).tolist(), strict=True))


def _leaving_out(
    first: Sequence[float], second: Sequence[float], units: Sequence[str]
) -> tuple[list[str], NDArray[np.float64]]:
    names, clusters = np.unique(units, return_inverse=True)
    x, y = ((values - values.mean()) / values.std() for values in map(np.array, (first, second)))
    n, sx, sy, xx, yy, xy = (v.sum() - np.bincount(clusters, v) for v in (np.ones_like(x), x, y, x * x, y * y, x * y))
    spread = np.sqrt(np.maximum((n * xx - sx**2) * (n * yy - sy**2), 0))
    return names.tolist(), np.where(spread > 1e-6, (n * xy - sx * sy) / np.maximum(spread, 1e-6), 0.0)
