"""Baselines that learn. Each item is scored by a model that saw neither it nor its family.

Where all items offer the same options, they classify the passage. Elsewhere they rank options by their own text.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import log

import numpy as np
from scipy import sparse

from harness.backends.baselines import OptionScores
from harness.core.items import Item
from harness.core.requests import Job
from harness.features import models
from harness.features.folds import Folds, Split, shared_classes
from harness.features.models import Floats, Matrix, Scaler
from harness.features.surface import surface_indices, untagged
from harness.features.words import word_grams


def majority(job: Job) -> OptionScores:
    """How often each option's text was right when it was offered. A text never seen before stands at chance."""
    items = job.benchmark.items
    scores: OptionScores = [[] for _ in items]
    # A constant rate that differed between folds would correlate with people's by accident.
    whole = np.arange(len(items))
    for train, test in [(whole, whole)] if items[0].is_graded else Folds.of(items).splits(job.settings.seed):
        offered = Counter(option.text for index in train for option in items[index].options)
        right = Counter(items[index].options[items[index].gold].text for index in train)
        for index in test:
            texts = [option.text for option in items[index].options]
            scores[index] = [log((right[text] + 1 / len(texts)) / (offered[text] + 1)) for text in texts]
    return scores


def lexical(job: Job) -> OptionScores:
    items, language, seed = job.benchmark.items, job.language, job.settings.seed

    @cache
    def indices(text: str) -> list[float]:
        return surface_indices(untagged(text, language), language)

    if shared_classes(items):  # the study's two conditions, side by side
        passages = [indices(item.utterance) + indices(f"{item.context}\n{item.utterance}") for item in items]
        return _classify(items, np.array(passages), models.standardised, seed)
    return _rank(items, np.array([indices(text) for text in _option_texts(items)]), models.standardised, seed)


def tfidf(job: Job) -> OptionScores:
    items, seed = job.benchmark.items, job.settings.seed
    if shared_classes(items):
        passages = [[*word_grams(item.utterance), *(f"<{gram}" for gram in word_grams(item.context))] for item in items]
        return _classify(items, models.term_counts(passages), models.tfidf, seed)
    return _rank(items, models.term_counts([word_grams(text) for text in _option_texts(items)]), models.tfidf, seed)


def _option_texts(items: Sequence[Item]) -> list[str]:
    return [option.text for item in items for option in item.options]


def _classify(items: Sequence[Item], features: Matrix, scale: Scaler, seed: int) -> OptionScores:
    classes = shared_classes(items)
    labels = models.class_numbers(items, classes)

    def predict(split: Split) -> Floats:
        return models.class_probabilities(models.logistic(), scale(features, split[0]), labels, split, len(classes))

    return models.by_option(models.out_of_fold(predict, Folds.of(items).splits(seed)), items, classes)


def _rank(items: Sequence[Item], features: Matrix, scale: Scaler, seed: int) -> OptionScores:
    """`features` has a row for each option. The model learns how a right option differs from its item's wrong ones."""
    sizes = [len(item.options) for item in items]
    starts, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(items)), sizes)
    right = (starts + np.array([item.gold for item in items]))[owner]
    scores = np.zeros(len(owner))
    for train, test in Folds.of(items).splits(seed):
        seen, unseen = np.flatnonzero(np.isin(owner, train)), np.flatnonzero(np.isin(owner, test))
        scaled = sparse.csr_matrix(scale(features, seen))
        wrong = seen[seen != right[seen]]
        gaps = scaled[right[wrong]] - scaled[wrong]
        model = models.logistic(fit_intercept=False).fit(sparse.vstack([gaps, -gaps]), np.repeat([1, 0], len(wrong)))
        scores[unseen] = model.decision_function(scaled[unseen])
    return [options.tolist() for options in np.split(scores, starts[1:])]
