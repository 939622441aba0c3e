"""`baseline:commands`, `baseline:explicit-goal` and `baseline:full-hands`"""

from functools import partial

from harness.backends.baselines import OptionScores
from harness.core.requests import Job
from harness.features import models
from harness.features.commands import predict, readings
from harness.features.folds import Folds


def _by_features(name: str, job: Job) -> OptionScores:
    items = job.benchmark.items
    (probabilities,) = predict(name, items, [Folds.of(items).splits(job.settings.seed)])
    return models.by_option(probabilities, items, readings(items))


explicit_goal = partial(_by_features, "Explicit Goal")
full_hands = partial(_by_features, "Full Hands")
both_features = partial(_by_features, "both")
