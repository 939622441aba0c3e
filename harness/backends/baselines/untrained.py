"""Baselines that see only an item's text."""

from harness.backends.baselines import OptionScores
from harness.core.hashing import short_digest
from harness.core.items import Item
from harness.core.requests import Job
from harness.features.words import words


def at_random(job: Job) -> OptionScores:
    def draw(item: Item, option: str) -> float:
        return int(short_digest(job.settings.seed, item.context, item.utterance, option), 16) / 16**12

    return [[draw(item, option.text) for option in item.options] for item in job.benchmark.items]


def longest(job: Job) -> OptionScores:
    return [[len(option.text) for option in item.options] for item in job.benchmark.items]


def overlap(job: Job) -> OptionScores:
    """The share of an option's words that the passage has too. A count would favour long options."""

    def share(option: str, passage: set[str]) -> float:
        own = set(words(option))
        return len(own & passage) / len(own) if own else 0.0

    items = job.benchmark.items
    passages = ({*words(item.context), *words(item.utterance)} for item in items)
    return [
        [share(option.text, passage) for option in item.options] for item, passage in zip(items, passages, strict=True)
    ]
