"""Does the context move a model's odds the right way? An option's length and frequency cancel within a pair."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from harness.core.items import MAXIMS, Item
from harness.core.records import Record
from harness.core.requests import Request
from harness.core.results import Cell, ColumnKind, Estimate, Table
from harness.scoring.groups import groups_of
from harness.stats.intervals import mean_interval

CHANCE = 0.5
_UNREPORTED = -100.0  # the log-probability of a label that a server left out of its top ones
_ROUNDING = 1e-4


def context_effect(asked: Sequence[tuple[Request, Record]]) -> tuple[Estimate | None, Table | None]:
    """None without pairs, or without probabilities."""
    halves: defaultdict[str, dict[str, tuple[Item, list[Record]]]] = defaultdict(dict)
    for request, record in asked:
        if (item := request.item).pair and record.logprobs and not item.control:
            halves[item.pair].setdefault(item.id, (item, []))[1].append(record)
    moved = [found for pair in halves.values() if len(pair) == 2 and (found := _moved(*pair.values()))]
    if not moved:
        return None, None
    cells = {"overall": moved} | {m: [(i, v) for i, v in moved if m in groups_of(i).get("maxim", ())] for m in MAXIMS}
    estimates = {
        name: Estimate(len(own), *mean_interval([value for _, value in own], [item.unit for item, _ in own]), CHANCE)
        for name, own in cells.items()
        if own
    }
    rows: list[list[Cell]] = [[name, cell.n, cell.accuracy, cell.ci, CHANCE] for name, cell in estimates.items()]
    columns: dict[str, ColumnKind] = {"maxim": "text", "pairs": "count", "right way": "percent"}
    columns |= {"95% CI": "interval", "chance": "percent"}
    notes = ["The odds are those of one half's right reading against the other's. No movement counts as half."]
    if odd := len(halves) - len(moved):
        notes.append(f"Pairs left out, for lack of two items that offer each other's right answer: {odd}.")
    return estimates["overall"], Table("context", "Pairs in which context moves the odds", columns, rows, notes)


def _moved(first: tuple[Item, list[Record]], second: tuple[Item, list[Record]]) -> tuple[Item, float] | None:
    ours, theirs = (item.options[item.gold].text for item, _ in (first, second))
    if ours == theirs or theirs not in first[1][0].options or ours not in second[1][0].options:
        return None

    def log_odds(records: Sequence[Record]) -> float:
        return fmean(_logprob(record, ours) - _logprob(record, theirs) for record in records)

    shift = log_odds(first[1]) - log_odds(second[1])
    with_maxim = max(first[0], second[0], key=lambda item: bool({*MAXIMS} & {*groups_of(item).get("maxim", ())}))
    return with_maxim, CHANCE if abs(shift) < _ROUNDING else float(shift > 0)


def _logprob(record: Record, option: str) -> float:
    value = (record.logprobs or ())[record.options.index(option)]
    return _UNREPORTED if value is None else value
