"""Ranking by coefficient and forward selection: as the paper describes it, and nested inside each training fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from harness.features.folds import Folds, Indices, Split
from harness.features.models import Floats, out_of_fold, standardised

PAPER_FOLDS = 4


@dataclass(frozen=True)
class Selection:
    ranking: Indices  # columns, by the size of their coefficient
    correct: Floats  # for each prefix of the ranking, whether each item was right out of fold

    @property
    def size(self) -> int:
        """Of the most accurate prefix; the shortest, on a tie."""
        return int(self.correct.mean(axis=1).argmax()) + 1

    @property
    def kept(self) -> Indices:
        return self.ranking[: self.size]


@dataclass(frozen=True)
class Sample:
    features: Floats
    yes: Indices  # 1 or 0
    units: Sequence[str]

    def splits(self, seed: int, repeat: int) -> list[Split]:
        return Folds(self.units, self.yes.tolist()).splits(seed, repeat, PAPER_FOLDS)

    def coefficients(self, columns: Sequence[int] | slice = slice(None)) -> Floats:
        """Of the standardised features, on all the items. A positive one points to yes."""
        return _fit(standardised(self.features[:, columns], np.arange(len(self.yes))), self.yes)[0]

    def cross_validate(self, columns: Sequence[int], splits: Sequence[Split]) -> Floats:
        return out_of_fold(lambda split: self._correct([np.array(columns)], split)[:, 0], splits)

    def select(self, splits: Sequence[Split]) -> Selection:
        """The paper's procedure: the items that rank and choose the features also score them."""
        ranking = np.argsort(-np.abs(self.coefficients()).round(9), kind="stable")
        prefixes = [ranking[:size] for size in range(1, len(ranking) + 1)]
        return Selection(ranking, out_of_fold(lambda split: self._correct(prefixes, split), splits).T)

    def select_nested(self, seed: int, repeat: int) -> tuple[Floats, list[Indices]]:
        """Whether each item was right when it had no part in the selection, and the features kept for each fold."""
        kept = []

        def correct(split: Split) -> Floats:
            train = split[0]
            inner = Sample(self.features[train], self.yes[train], [self.units[index] for index in train])
            kept.append(inner.select(inner.splits(seed, repeat)).kept)
            return self._correct(kept[-1:], split)[:, 0]

        return out_of_fold(correct, self.splits(seed, repeat)), kept

    def _correct(self, feature_sets: Sequence[Indices], split: Split) -> Floats:
        """A row for each test item, and a column for each set of features."""
        train, test = split
        scaled = standardised(self.features, train)
        seen, unseen = scaled[train], scaled[test]
        fits = ((columns, *_fit(seen[:, columns], self.yes[train])) for columns in feature_sets)
        said_yes = [unseen[:, columns] @ weights + intercept > 0 for columns, weights, intercept in fits]
        return np.array(np.equal(said_yes, self.yes[test]).T, dtype=float)


def _fit(features: Floats, yes: Indices) -> tuple[Floats, float]:
    if yes.min() == yes.max():
        return np.zeros(features.shape[1]), yes[0] - 0.5
    with config_context(assume_finite=True, skip_parameter_validation=True):  # a study makes thousands of small fits
        model = LogisticRegression(solver="liblinear").fit(features, yes)
    return model.coef_[0], model.intercept_[0]
