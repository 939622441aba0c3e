"""`baseline:modal`"""

import numpy as np

from harness.backends.baselines import OptionScores
from harness.core.requests import Job
from harness.features import models
from harness.features.folds import Folds, shared_classes
from harness.features.modal.attributes import formal_context, read_uses
from harness.features.modal.model import by_rules


def by_each_verbs_rules(job: Job) -> OptionScores:
    items = job.benchmark.items
    senses, uses = shared_classes(items), read_uses(items)
    labels, modals = models.class_numbers(items, senses), np.array([use.modal for use in uses])
    probabilities = np.zeros((len(items), len(senses)))
    for train, test in Folds.of(items).splits(job.settings.seed):
        context = formal_context(uses, train)
        for modal in np.unique(modals[test]):
            own = (train[modals[train] == modal], test[modals[test] == modal])
            probabilities[own[1]] = by_rules(context, labels, own, len(senses))[0]
    return models.by_option(probabilities, items, senses)
