"""The rules as a classifier."""

import numpy as np

from harness.features import models
from harness.features.folds import Indices, Split
from harness.features.modal.rules import best_support, unique_rules
from harness.features.models import Floats
from harness.stats.association import Flags


def by_rules(context: Flags, labels: Indices, split: Split, senses: int) -> tuple[Floats, Flags]:
    """The best supported rule decides, or else the commonest sense. Also says which uses had a rule."""
    train, test = split
    support = best_support(unique_rules(context[train], labels[train]), context[test], senses)
    weights = support + models.class_shares(labels[train], senses)
    return weights / weights.sum(axis=1, keepdims=True), np.asarray(support.any(axis=1))
