"""Logistic regression on the game's state, or on the chat."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from harness.core.items import Item
from harness.features import models
from harness.features.folds import Split
from harness.features.models import Floats, Matrix
from harness.features.words import words

FEATURES = ("Explicit Goal", "Full Hands")  # in Item.features


def readings(items: Sequence[Item]) -> list[str]:
    """The two options' texts, with the command second."""
    return [option.text for option in sorted(items[0].options, key=lambda option: option.kind == "command")]


def _state(names: Sequence[str], items: Sequence[Item]) -> Matrix:
    return np.array([[item.features[name] for name in names] for item in items], dtype=float)


def _bigrams(items: Sequence[Item]) -> Matrix:
    chats = (map(words, item.extra["chat"].split("\n")) for item in items)
    return models.term_counts([[" ".join(pair) for message in chat for pair in pairwise(message)] for chat in chats])


FEATURE_SETS: dict[str, Callable[[Sequence[Item]], Matrix]] = {
    "bigram": _bigrams,
    **{name: partial(_state, [name]) for name in FEATURES},
    "both": partial(_state, FEATURES),
}


def predict(name: str, items: Sequence[Item], repeats: Sequence[Sequence[Split]]) -> list[Floats]:
    """Out-of-fold probabilities for each repeat. A bigram that no training item has gets no weight."""
    classes = readings(items)
    fit = partial(
        models.class_probabilities, models.logistic(), FEATURE_SETS[name](items), models.class_numbers(items, classes)
    )
    return [models.out_of_fold(lambda split: fit(split, len(classes)), splits) for splits in repeats]
