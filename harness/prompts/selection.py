"""Which items are scored, and which serve as shots."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from harness.core.errors import InputError
from harness.core.hashing import digest
from harness.core.items import Benchmark, Item, Task
from harness.core.settings import Settings
from harness.features.words import bare

EXAM_ITEMS = 20
_LIKENESS = 90  # percent of characters in common, in the context and in the utterance


def sample(items: Sequence[Item], limit: int, seed: int) -> list[Item]:
    """Whole clusters, as long as they fit. One is cut only where the sample would otherwise be under half its size.

    Ranking by a hash makes a smaller sample part of every larger one, so its answers are reused.
    """
    clusters: defaultdict[str, list[str]] = defaultdict(list)
    for item in items:
        clusters[item.unit].append(item.id)
    chosen: set[str] = set()
    for unit in sorted(clusters, key=lambda unit: digest(seed, unit)):
        if len(clusters[unit]) > (room := limit - len(chosen)):
            if room > len(chosen):
                chosen.update(sorted(clusters[unit], key=lambda id: digest(seed, id))[:room])
            break
        chosen.update(clusters[unit])
    return [item for item in items if item.id in chosen]


def split_shots(task: Task, benchmark: Benchmark, settings: Settings) -> tuple[list[Item], list[Item], list[str]]:
    """The items to score, the shots, and what to tell the user about it."""
    items = list(benchmark.items)
    if not settings.shots or all(item.shots for item in items):
        return items, [], []
    pool, copies = list(benchmark.shot_pool or items), _Copies(items)
    while True:
        if settings.shots > len(pool):
            raise InputError(
                f"{task.name} has {len(pool)} examples to draw shots from. Use --shots {len(pool)} or fewer."
            )
        shots = draw_shots(pool, settings.shots, settings.seed)
        if not benchmark.shot_pool:
            break
        if not any(map(copies.of, shots)):
            return items, shots, []
        pool = [shot for shot in pool if not copies.of(shot)]
    shown = {item.unit for shot in shots for item in (shot, *copies.of(shot))}
    scored = [item for item in items if item.unit not in shown]
    if not scored:
        raise InputError(f"{settings.shots} shots leave no items of {task.name} to score. Use fewer.")
    return scored, shots, [f"{len(items) - len(scored)} items are not scored: they are shots, or related to one."]


def draw_shots(pool: Sequence[Item], count: int, seed: int) -> list[Item]:
    """A seeded set that takes the answer classes in turn."""
    rng = random.Random(f"{seed}:shots")
    by_class: defaultdict[str, list[Item]] = defaultdict(list)
    for item in rng.sample(sorted(pool, key=lambda item: item.id), len(pool)):
        by_class[item.options[item.gold].name].append(item)
    shots = [item for turn in zip_longest(*by_class.values()) for item in turn if item][:count]
    rng.shuffle(shots)
    return shots


class _Copies:
    """Finds the items that a shot would give away: its text but for case and punctuation, or but for a few letters."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items, self.utterances = items, [bare(item.utterance) for item in items]

    def of(self, shot: Item) -> list[Item]:
        from rapidfuzz import fuzz, process

        context, utterance = bare(shot.context), bare(shot.utterance)
        alike = process.extract(utterance, self.utterances, scorer=fuzz.ratio, score_cutoff=_LIKENESS, limit=None)
        near = [
            self.items[place]
            for *_, place in alike
            if fuzz.ratio(context, bare(self.items[place].context), score_cutoff=_LIKENESS)
            and _numbers(self.items[place]) == _numbers(shot)
        ]
        if len(near) <= max(len(self.items) / 10, 4):
            return near
        # What resembles so many items shares a frame with them, and no answer.
        return [item for item in near if (bare(item.context), bare(item.utterance)) == (context, utterance)]


def _numbers(item: Item) -> list[str]:
    return re.findall(r"\d+", f"{item.context} {item.utterance}")


def exam_items(items: Sequence[Item]) -> list[Item]:
    """Those that a judge's exam is made from: of different clusters, and with paraphrases, as far as there are any."""
    seen: Counter[str] = Counter()
    places: dict[str, tuple[int, bool, int]] = {}
    for item in sorted(items, key=lambda item: digest(item.id)):
        places[item.id] = (seen[item.unit], not item.options[item.gold].paraphrase, len(places))
        seen[item.unit] += 1
    return sorted(items, key=lambda item: places[item.id])[:EXAM_ITEMS]


def with_likelihoods(items: Sequence[Item], notes: list[str]) -> list[Item]:
    """An option such as "none of the above" means nothing alone, so it is dropped, with the items where it is right."""
    kept = []
    for item in items:
        places = [place for place, option in enumerate(item.options) if not option.pinned]
        if len(places) == len(item.options):
            kept.append(item)
        elif item.gold in places and len(places) > 1:
            answers = {person: places.index(place) for person, place in item.answers.items() if place in places}
            options = [item.options[place] for place in places]
            kept.append(replace(item, options=options, orders=(), answers=answers, original=item.original or item))
    if items and not kept:
        raise InputError(
            'These items all turn on an option such as "none of the above". Leave out --scoring likelihood.'
        )
    if any(option.pinned for item in items for option in item.options):
        notes.append(
            f'An option such as "none of the above" has no likelihood, so it is not offered, and the '
            f"{len(items) - len(kept)} items that need it are not scored. That makes the task easier than by letters."
        )
    return kept
