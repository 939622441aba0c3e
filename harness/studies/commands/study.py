"""harness study commands"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from harness.core.errors import InputError
from harness.core.items import Item
from harness.core.results import Cell, ColumnKind, Interval, Table
from harness.core.settings import Settings
from harness.data.plugins import find_task
from harness.features import models
from harness.features.commands import FEATURE_SETS, FEATURES, predict, readings
from harness.features.folds import Folds, Indices, Split, families
from harness.features.models import Floats
from harness.prompts.planning import load_benchmark
from harness.studies.findings import Findings
from harness.studies.scoring import Scorer, choices

# Lamm and Eric: F1 on one 80/20 split of their 94 items.
PUBLISHED = {"random": 0.235, "bigram": 0.589, "Explicit Goal": 0.762, "Full Hands": 0.823, "both": 0.777}


def run(settings: Settings, repeats: int) -> Findings:
    benchmark = load_benchmark(find_task("cards"), settings)
    items = [item for item in benchmark.items if not item.control]
    labels = models.class_numbers(items, readings(items))
    if labels.min() == labels.max():
        raise InputError(
            "The study needs both commands and other statements, and these games have one kind. Add games."
        )
    dealer = Folds.of(items)
    splits = [dealer.splits(settings.seed, repeat) for repeat in range(repeats)]
    chosen = {"random": [_at_the_prior(labels, folds) for folds in splits]}
    chosen |= {name: [choices([repeat]) for repeat in predict(name, items, splits)] for name in FEATURE_SETS}

    scorer = Scorer(families(items), settings.seed)
    columns: dict[str, ColumnKind] = {"model": "text", "F1": "percent", "95% CI": "interval"}
    columns |= {"worst to best fold": "interval", "accuracy": "percent"}
    columns |= {"published": "percent"} if settings.data else {}
    rows: list[Sequence[Cell]] = []
    for name, shares in chosen.items():
        found = scorer.confusion(labels, np.mean(shares, axis=0))
        spread = _fold_range(labels, shares, splits)
        rows.append(
            (name, found.f1(1).value, found.f1(1).ci, spread, found.accuracy().value, PUBLISHED[name])[: len(columns)]
        )
    notes = [f"{len(items)} items. Splits into {len(splits[0])} folds: {repeats}.", *benchmark.notes]
    notes.append(
        "The published figures come from one 80/20 split of the authors' 94 items, so each compares with one fold."
        if settings.data
        else "Each feature equals the label here, so its model is right by construction. For a test, use --data."
    )
    return Findings(
        [_cell_table(benchmark.items), Table("f1", 'Indirect commands: F1 of "command"', columns, rows, notes)]
    )


def _at_the_prior(labels: Indices, splits: Sequence[Split]) -> Floats:
    """What guessing at the training shares gives on average."""

    def guess(split: Split) -> Floats:
        return np.tile(models.class_shares(labels[split[0]], 2), (len(split[1]), 1))

    return models.out_of_fold(guess, splits)


def _fold_range(labels: Indices, chosen: Sequence[Floats], repeats: Sequence[Sequence[Split]]) -> Interval:
    f1s = [
        float(2 * (labels[test] @ shares[test, 1]) / (labels[test].sum() + shares[test, 1].sum()))
        for shares, splits in zip(chosen, repeats, strict=True)
        for _, test in splits
        if labels[test].any()
    ]
    return min(f1s), max(f1s)


def _cell_table(items: Sequence[Item]) -> Table:
    rows: list[list[Cell]] = []
    for cell in product((True, False), repeat=len(FEATURES)):
        own = [item for item in items if tuple(item.features[name] for name in FEATURES) == cell]
        commands = [item.options[item.gold].kind == "command" for item in own if not item.control]
        rows.append(
            [*("yes" if has else "no" for has in cell), len(own), sum(commands) / len(commands) if commands else None]
        )
    columns: dict[str, ColumnKind] = dict.fromkeys(FEATURES, "text")
    return Table("cells", "Items by feature", columns | {"items": "count", "commands": "percent"}, rows)
