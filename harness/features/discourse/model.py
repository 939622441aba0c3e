"""Naive Bayes on words, and on the words' prediction together with the linguistic features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.utils.class_weight import compute_sample_weight

from harness.core.errors import InputError
from harness.core.items import Benchmark, Item
from harness.features import models
from harness.features.discourse.extraction import CROSS, extract
from harness.features.folds import Folds, Indices, Split, families
from harness.features.models import Floats, Matrix
from harness.features.words import is_english, words
from harness.stats.association import Association
from harness.stats.paired import ALPHA

WORDS, GUESS, UNCROSSED, CROSSED = "words", "guess alone", "+ uncrossed", "+ crossed"
STAGES = (WORDS, GUESS, UNCROSSED, CROSSED)
FEWEST_ITEMS = 10  # a chi-square on a rarer feature is mostly chance

_SIGNIFICANT = stats.chi2.isf(ALPHA, df=1)


class Corpus:
    """The scored items, then any that a standard split sets aside for training."""

    def __init__(self, benchmark: Benchmark) -> None:
        items = [*benchmark.items, *benchmark.shot_pool]
        if not is_english(f"{item.context} {item.utterance}" for item in items):
            raise InputError("The discourse features are for English text. Otherwise use --model baseline:tfidf.")
        self.items, self.scored = items, np.arange(len(benchmark.items))
        self.training = np.arange(len(self.scored), len(items))
        self.relations = {option.kind: option.text for option in items[0].options}
        self.units, self.labels = families(items), models.class_numbers(items, list(self.relations.values()))
        self._folds = Folds(self.units, self.labels.tolist())
        features = extract(items)
        self.names, self.flags = list(features[0]), np.array([list(row.values()) for row in features])
        self._words = models.term_counts([_word_features(item) for item in items])

    def splits(self, seed: int, repeat: int = 0) -> list[Split]:
        return [(self.training, self.scored)] if len(self.training) else self._folds.splits(seed, repeat)

    def predict(self, labels: Indices, classes: int, split: Split, seed: int) -> Floats:
        """Probabilities by test item, stage and class."""
        train, test = split

        def by_words(part: Split) -> Floats:
            counts = models.seen_terms(self._words, part[0])
            return models.class_probabilities(_Reweighted(MultinomialNB()), counts, labels, part, classes)

        # The second model must learn how good the words' guess is on unseen documents, not on its own.
        guess = np.zeros(len(labels), dtype=np.intp)
        units = [self.units[index] for index in train]
        for seen, unseen in Folds(units, labels[train].tolist()).splits(seed) if len(set(units)) > 1 else ():
            guess[train[unseen]] = by_words((train[seen], train[unseen])).argmax(axis=1)
        stages = [by_words(split)]
        guess[test] = stages[0].argmax(axis=1)

        marking = self._marking(labels, train)
        for columns in ([], [column for column in marking if CROSS not in self.names[column]], marking):
            model = _Reweighted(CategoricalNB(min_categories=[classes, *[2] * len(columns)]))
            inputs = np.column_stack([guess, self.flags[:, columns]])
            stages.append(models.class_probabilities(model, inputs, labels, split, classes))
        return np.stack(stages, axis=1)

    def _marking(self, labels: Indices, train: Indices) -> list[int]:
        """The features whose chi-square with some class is significant."""
        members = [labels[train] == label for label in np.unique(labels[train])]
        return [
            column
            for column, feature in enumerate(self.flags[train].T)
            if feature.sum() >= FEWEST_ITEMS
            and any(Association.of(feature, in_class).chi_square > _SIGNIFICANT for in_class in members)
        ]


class _Reweighted:
    """Gives every class the same total weight."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def fit(self, features: Matrix, labels: Indices) -> Any:
        return self._model.fit(features, labels, sample_weight=compute_sample_weight("balanced", labels))


def _word_features(item: Item) -> Sequence[str]:
    """Each argument's words, and its first and last word."""
    features = []
    for side, text in enumerate((words(item.context), words(item.utterance)), 1):
        features += [f"{side} {word}" for word in sorted(set(text))]
        features += [f"{side} first {text[0]}", f"{side} last {text[-1]}"] if text else []
    return features
