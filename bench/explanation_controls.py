"""How the score that needs no judge treats explanations whose meaning is known.

python -m bench.explanation_controls
"""

import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from harness import Item, Settings
from harness.core.items import Role
from harness.core.results import Cell, ColumnKind, Table
from harness.data.plugins import find_task
from harness.formats.terminal import print_tables
from harness.scoring.similarity import closeness

ROLES = get_args(Role)


def shares(explained: Sequence[tuple[str, Item]]) -> list[float]:
    found = closeness([(text, [option.text for option in item.options]) for text, item in explained])
    roles = Counter(item.options[row.index(max(row))].role for row, (_, item) in zip(found, explained, strict=True))
    return [roles[role] / len(explained) for role in ROLES]


def main() -> None:
    paraphrases = tomllib.loads(Path(__file__).with_name("paraphrases.toml").read_text(encoding="utf-8"))
    rows: list[list[Cell]] = []
    for task in ("flip", "flip-zh", "swordsman"):
        items = [item for item in find_task(task).load(Settings()).items if item.groups.get("context") != "plain"]
        written = [(paraphrases[task][item.unit], item) for item in items if item.unit in paraphrases.get(task, ())]
        negation = "It does not mean this: {} It means: {}" if task == "flip" else "意思不是：{}而是：{}"
        controls = {
            "paraphrase of the correct reading": [(implied, item) for (implied, _), item in written],
            "paraphrase of the literal reading": [(literal, item) for (_, literal), item in written],
            "denies the literal, gives the correct": [(negation.format(*pair[::-1]), item) for pair, item in written],
            "denies the correct, gives the literal": [(negation.format(*pair), item) for pair, item in written],
            "copy of the utterance": [(item.utterance, item) for item in items],
            "copy of the context": [(item.context, item) for item in items],
        }
        rows += [[task, name, len(cases), *shares(cases)] for name, cases in controls.items() if cases]
    columns: dict[str, ColumnKind] = {"task": "text", "explanation": "text", "n": "count"}
    print_tables([Table("controls", "The option found closest", columns | dict.fromkeys(ROLES, "percent"), rows)])


if __name__ == "__main__":
    main()
