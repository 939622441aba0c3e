"""The chance level: what knowing nothing can score. That is the best of guessing and of every constant answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from math import fsum
from statistics import fmean

from harness.core.items import Item
from harness.core.requests import Job
from harness.core.results import ItemScore

GUESSING = "guessing"


class Chance:
    def __init__(self, credits: Mapping[str, dict[str, float]]) -> None:
        """For each way to answer blindly, GUESSING first: its credit by item id. A missing item has none."""
        self.credits = credits

    @classmethod
    def among(cls, items: Sequence[Item], all_items: Sequence[Item]) -> "Chance":
        """Where options have no letters. A lone reading is either asserted or not."""
        credits = {GUESSING: {item.id: 1 / max(len(item.options), 2) for item in items}}
        for text, name in offered_by_all(all_items).items():
            credits[f'always "{name}"'] = {item.id: 1.0 for item in items if item.options[item.gold].text == text}
        return cls(credits)

    @classmethod
    def of(cls, job: Job) -> "Chance":
        credits = defaultdict(dict, cls.among(job.items, job.benchmark.items).credits)
        for id, requests in groupby(job.requests, lambda request: request.item.id):
            # Where labels are the options' own words, they have been counted already.
            golds = [
                r.labels[r.order.index(r.item.gold)]
                for r in requests
                if r.labels and r.labels[0] != r.item.options[r.order[0]].text
            ]
            for label in set(golds):
                credits[f"always position {label}"][id] = golds.count(label) / len(golds)
        return cls(dict(credits))

    def best(self, ids: Sequence[str]) -> str:
        """A constant answer, only if it beats guessing on these items."""
        totals = {name: fsum(credits.get(id, 0.0) for id in ids) for name, credits in self.credits.items()}
        most = max(totals.values())
        return next(name for name, total in totals.items() if total > most - 1e-6)

    def by_item(self, ids: Sequence[str]) -> list[float]:
        credits = self.credits[self.best(ids)]
        return [credits.get(id, 0.0) for id in ids]


def offered_by_all(items: Sequence[Item]) -> dict[str, str]:
    """The name of each option text that every item offers. Items that share all their options are a class task."""
    texts = {option.text: option.kind or option.text for option in items[0].options}
    for item in items:
        if not (texts := {option.text: texts[option.text] for option in item.options if option.text in texts}):
            break
    return dict(sorted(texts.items())) if len(items) > 1 else {}


def balanced_accuracy(scores: Sequence[ItemScore], class_of: Mapping[str, str]) -> float | None:
    """The mean over classes. None unless they differ in size, since it would repeat the accuracy."""
    by_class: defaultdict[str | None, list[float]] = defaultdict(list)
    for item in scores if class_of else ():
        by_class[class_of[item.id]].append(item.score)
    return fmean(map(fmean, by_class.values())) if len({len(own) for own in by_class.values()}) > 1 else None
