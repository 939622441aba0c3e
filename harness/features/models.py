"""The scikit-learn models that baselines and studies share. Everything is fitted on the training items alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from harness.core.items import Item
from harness.features.folds import Indices, Split

Floats = NDArray[np.float64]
Matrix = Any  # dense or sparse, one row per item
Scaler = Callable[[Matrix, Indices], Matrix]  # learns from the given rows, and transforms them all


def standardised(features: Floats, train: Indices) -> Floats:
    """A missing value becomes the training mean."""
    known = np.where(np.isnan(features[train]).all(axis=0), 0.0, features)
    scaled: Floats = np.nan_to_num(StandardScaler().fit(known[train]).transform(known))
    return scaled


def term_counts(terms: Sequence[Sequence[str]]) -> Matrix:
    # The extra term keeps the vocabulary from being empty.
    return CountVectorizer(analyzer=lambda row: [*row, ""]).fit_transform(terms)


def seen_terms(counts: Matrix, train: Indices) -> Matrix:
    return counts[:, np.unique(counts[train].indices)]


def tfidf(counts: Matrix, train: Indices) -> Matrix:
    seen = seen_terms(counts, train)
    return TfidfTransformer(sublinear_tf=True).fit(seen[train]).transform(seen)


def logistic(**options: object) -> Any:
    return LogisticRegression(solver="newton-cg", **options)


def class_numbers(items: Sequence[Item], classes: Sequence[str]) -> Indices:
    return np.array([classes.index(item.options[item.gold].text) for item in items])


def class_shares(labels: Indices, classes: int) -> Floats:
    return np.bincount(labels, minlength=classes) / len(labels)


def class_probabilities(model: Any, features: Matrix, labels: Indices, split: Split, classes: int) -> Floats:
    """One row per test item. A class that the training items lack gets no probability."""
    train, test = split
    seen = np.unique(labels[train])
    probabilities = np.zeros((len(test), classes))
    probabilities[:, seen] = (
        model.fit(features[train], labels[train]).predict_proba(features[test]) if len(seen) > 1 else 1.0
    )
    return probabilities


def out_of_fold(predict: Callable[[Split], Floats], splits: Sequence[Split]) -> Floats:
    """The predictions for every test fold, in the order of the items."""
    tested = np.concatenate([test for _, test in splits])
    return np.concatenate([predict(split) for split in splits])[np.argsort(tested)]


def by_option(probabilities: Floats, items: Sequence[Item], classes: Sequence[str]) -> list[list[float]]:
    """Class probabilities as a baseline's scores: logarithms, in the order of each item's options."""
    rows = np.log(np.maximum(probabilities, 1e-12)).tolist()
    return [[row[classes.index(option.text)] for option in item.options] for item, row in zip(items, rows, strict=True)]
