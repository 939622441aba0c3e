"""Does a yes/no feature mark a class?"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from harness.stats.paired import ALPHA

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Association:
    both: int
    feature_only: int
    class_only: int
    neither: int

    @classmethod
    def of(cls, feature: Flags, in_class: Flags) -> "Association":
        return cls(*(int(np.sum(a & b)) for a in (feature, ~feature) for b in (in_class, ~in_class)))

    @property
    def support(self) -> int:
        return self.both + self.feature_only

    @property
    def share_with(self) -> float | None:
        return self.both / self.support if self.support else None

    @property
    def share_without(self) -> float | None:
        others = self.class_only + self.neither
        return self.class_only / others if others else None

    @property
    def sign(self) -> int:
        return int(np.sign(self.both * self.neither - self.feature_only * self.class_only))

    @property
    def chi_square(self) -> float:
        a, b, c, d = self.both, self.feature_only, self.class_only, self.neither
        return (a + b + c + d) * (a * d - b * c) ** 2 / ((a + b) * (c + d) * (a + c) * (b + d) or 1)

    @property
    def p(self) -> float:
        """Fisher's exact test, since many features are rare."""
        return float(stats.fisher_exact([[self.both, self.feature_only], [self.class_only, self.neither]])[1])

    @property
    def verdict(self) -> str:
        """On the claim that the feature marks the class."""
        if not self.support:
            return "no cases"
        if self.p < ALPHA:
            return "holds" if self.sign > 0 else "reversed"
        return "not shown"
