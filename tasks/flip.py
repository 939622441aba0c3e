"""Pairs of items that differ only in context: in one the speaker flouts a maxim, in the other the words are meant."""

import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import mul
from pathlib import Path
from statistics import fmean

from harness import MAXIMS, Benchmark, Cell, Item, ItemScore, Option, Settings, Table, Task, mean_interval


def load(name: str, settings: Settings) -> Benchmark:
    items = []
    for pair in tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))["pair"]:
        implied, literal = pair.get("paraphrases", ("", ""))
        for half, flouted in (("flouting", True), ("plain", False)):
            readings = [
                Option(pair["implied"], "correct" if flouted else "distractor", kind="implied", paraphrase=implied),
                Option(pair["literal"], "literal" if flouted else "correct", kind="literal", paraphrase=literal),
            ]
            items.append(
                Item(
                    id=f"{pair['id']}-{half}",
                    context=pair[half],
                    speaker=pair["speaker"],
                    utterance=pair["utterance"],
                    options=[*readings, *map(Option, pair["distractors"])],
                    groups={"maxim": pair["maxim"], "context": half},
                    cluster=pair["id"],
                    pair=pair["id"],
                    order_seed=pair["id"],  # the same orders for both halves, so ignoring context cannot pass 50%
                )
            )
    return Benchmark(items, notes=["The items are model-written and model-labelled."])


def pair_table(scores: Sequence[ItemScore]) -> Table:
    halves: defaultdict[str, dict[str, ItemScore]] = defaultdict(dict)
    for item in scores:
        halves[item.unit][item.gold] = item
    rows: list[list[Cell]] = []
    for maxim in ("overall", *MAXIMS):
        pairs = {
            id: (pair["implied"], pair["literal"])
            for id, pair in halves.items()
            if len(pair) == 2 and maxim in ("overall", *pair["literal"].groups["maxim"])
        }
        if pairs:
            both = [fmean(map(mul, flouting.credits, plain.credits)) for flouting, plain in pairs.values()]
            over = [plain.chosen.get("implied", 0.0) for _, plain in pairs.values()]
            under = [flouting.chosen.get("literal", 0.0) for flouting, _ in pairs.values()]
            rows.append([maxim, len(pairs), *(x for v in (both, over, under) for x in mean_interval(v, list(pairs)))])
    return Table(
        "pairs",
        "Pairs",
        {
            "maxim": "text",
            "pairs": "count",
            "both halves right": "percent",
            "both CI": "interval",
            "over-reading": "percent",
            "over CI": "interval",
            "under-reading": "percent",
            "under CI": "interval",
        },
        rows,
        ["Over-reading: the implied option in a plain context. Under-reading: the literal one in a flouting context."],
    )


tasks = [
    Task(
        name=name,
        load=partial(load, name),
        description="One utterance in two contexts; model-written and model-labelled",
        language=language,
        size=96,
        groups=("maxim", "context"),
        licence="MIT",
        source="bundled with this project",
        suites=("quick", "multilingual") if language == "en" else ("multilingual",),
        analyses=[pair_table],
    )
    for name, language in (("flip", "en"), ("flip-zh", "zh"))
]
explain = [
    replace(
        task,
        name=f"{task.name}-explain",
        description="Explain the utterance; model-written and model-labelled",
        suites=(),
        explain=True,
        choice_task=task.name,
    )
    for task in tasks
]
