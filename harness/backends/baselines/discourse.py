"""`baseline:discourse`"""

from harness.backends.baselines import OptionScores
from harness.core.requests import Job
from harness.features import models
from harness.features.discourse.model import Corpus


def by_features(job: Job) -> OptionScores:
    corpus, seed = Corpus(job.benchmark), job.settings.seed
    stages = models.out_of_fold(
        lambda split: corpus.predict(corpus.labels, len(corpus.relations), split, seed), corpus.splits(seed)
    )
    return models.by_option(stages[:, -1], job.benchmark.items, list(corpus.relations.values()))
