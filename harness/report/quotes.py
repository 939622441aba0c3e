"""Benchmark text and replies from a run's records, for the outputs where the user asked for them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from harness.core.records import ItemText, Record
from harness.core.results import ItemScore, Run
from harness.runs.store import RECORDS_FILE, read_items, read_records

RecordsByItem = Mapping[str, Sequence[Record]]


def has_records(run: Run) -> bool:
    return (run.path / RECORDS_FILE).is_file()


def records_by_item(run: Run) -> RecordsByItem:
    records: defaultdict[str, list[Record]] = defaultdict(list)
    for record in read_records(run.path):
        records[record.item_id].append(record)
    return dict(records)


def prompt_text(record: Record) -> str:
    if isinstance(record.prompt, str):
        return record.prompt
    return "\n\n".join(message["content"] for message in record.prompt or ())


def quoted_items(runs: Sequence[Run]) -> dict[str, ItemText]:
    """The items that these runs share, by id. Where no run holds their text, the first prompt stands in."""
    for run in runs:
        if items := read_items(run.path):
            return {item.id: item for item in items}
    plainest = min(runs, key=lambda r: (not has_records(r), r.settings["shots"], bool(r.backend.get("chat_template"))))
    return {id: _as_asked(first) for id, (first, *_) in records_by_item(plainest).items()}


def _as_asked(record: Record) -> ItemText:
    gold = record.labels.index(record.gold) if record.gold else None
    return ItemText(id=record.item_id, context=prompt_text(record), options=record.options, gold=gold)


def main_choice(item: ItemScore, by_option: Sequence[float] = ()) -> str:
    """The name of the option that was chosen most of the time. `by_option` has each one's share, if that is known."""
    if item.rate is not None:
        return f"{item.rate:.0%}, people {item.human:.0%}"
    if not item.credits:
        return "not graded"
    shares = {**item.chosen, "no answer": 1 - sum(item.chosen.values())}
    name = max(shares, key=shares.__getitem__)
    # Several options share the name "distractor", so even an even spread gives it the most.
    leads = shares[name] > (0.75 if name == "distractor" else 0.5) + 1e-9
    is_spread = max(by_option, default=0) <= 0.5 < sum(by_option)
    return name if leads and not is_spread else "none stands out"
