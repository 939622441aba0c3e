"""The paper's tests. Each needs only counts, so the paper's own counts go through the same code as ours."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from harness.features.folds import Indices
from harness.features.models import Floats

Test = tuple[float | None, float | None]  # a statistic and its p-value; None where nothing varies


@dataclass(frozen=True)
class Outcomes:
    true_yes: int
    yes_items: int
    true_no: int
    no_items: int

    @classmethod
    def count(cls, correct: Floats, yes: Indices) -> "Outcomes":
        return cls(int(correct @ yes), int(yes.sum()), int(correct @ (1 - yes)), int((1 - yes).sum()))

    @property
    def sensitivity(self) -> float | None:
        return self.true_yes / self.yes_items if self.yes_items else None

    @property
    def specificity(self) -> float | None:
        return self.true_no / self.no_items if self.no_items else None

    @property
    def accuracy(self) -> float:
        return (self.true_yes + self.true_no) / (self.yes_items + self.no_items)

    def yes_against_no(self) -> Test:
        """An independent t-test of correctness."""
        on_yes, on_no = np.arange(self.yes_items) < self.true_yes, np.arange(self.no_items) < self.true_no
        if not (self.yes_items and self.no_items and (on_yes.std() or on_no.std())):
            return None, None
        moments = [(side.mean(), side.std(ddof=len(side) > 1), len(side)) for side in (on_yes, on_no)]
        t, p = stats.ttest_ind_from_stats(*moments[0], *moments[1])
        return float(t), float(p)

    def against_chance(self) -> Test:
        right = self.true_yes + self.true_no
        chi_square, p = stats.chisquare([right, self.yes_items + self.no_items - right])
        return float(chi_square), float(p)


@dataclass(frozen=True)
class Disagreements:
    """Items that only one of two conditions got right, by label."""

    first_yes: int
    first_no: int
    second_yes: int
    second_no: int
    items: int

    @classmethod
    def count(cls, first: Floats, second: Floats, yes: Indices) -> "Disagreements":
        one, other = Outcomes.count(first * (1 - second), yes), Outcomes.count(second * (1 - first), yes)
        return cls(one.true_yes, one.true_no, other.true_yes, other.true_no, len(yes))

    def paired(self) -> Test:
        """A paired t-test of correctness, over all the items."""
        wins, losses = self.first_yes + self.first_no, self.second_yes + self.second_no
        gaps = np.repeat([1, -1, 0], [wins, losses, self.items - wins - losses])
        if not gaps.std():
            return None, None
        t, p = stats.ttest_1samp(gaps, 0)
        return float(t), float(p)

    def contingency(self) -> Test:
        """Which condition was right against the label, with no continuity correction."""
        table = np.array([[self.first_yes, self.first_no], [self.second_yes, self.second_no]])
        if not (table.sum(axis=0).all() and table.sum(axis=1).all()):
            return None, None
        chi_square, p, *_ = stats.chi2_contingency(table, correction=False)
        return float(chi_square), float(p)
