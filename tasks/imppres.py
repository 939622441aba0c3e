"""IMPPRES: scalar implicature posed as entailment. The pragmatic label counts as right, the logical one as literal."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from harness import (
    Benchmark,
    Cell,
    Download,
    Item,
    ItemScore,
    Option,
    Role,
    Settings,
    Table,
    Task,
    grouped,
    load_template,
)

FOLDER = (
    "https://raw.githubusercontent.com/facebookresearch/Imppres/fd6e319aaff00df04bd410078239f2fee555fbfa/"
    "dataset/implicature"
)
HASHES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
READINGS = {"entailment": "It is true.", "neutral": "It may be true or false.", "contradiction": "It is false."}
PARADIGM = 12  # consecutive rows made from the same words


def load(settings: Settings) -> Benchmark:
    items = []
    for name, sha256 in HASHES.items():
        trigger = name.removesuffix(".jsonl")
        for number, line in enumerate(Download(f"imppres/{name}", f"{FOLDER}/{name}", sha256).text().splitlines()):
            row = json.loads(line)
            logical, pragmatic, control = row["gold_label_log"], row["gold_label_prag"], row["item_type"] == "control"
            roles: dict[str, Role] = {logical: "literal", pragmatic: "correct"}
            items.append(
                Item(
                    id=f"{trigger}-{number + 1}",
                    context=row["sentence1"],
                    utterance=row["sentence2"],
                    options=[Option(text, roles.get(kind, "distractor"), kind) for kind, text in READINGS.items()],
                    groups={"control": trigger} if control else {"trigger": trigger, "logical label": logical},
                    cluster=f"{trigger}-{number // PARADIGM + 1}",
                    control=control,
                )
            )
    notes = ["The overall score is the share of pragmatic answers on the targets; the controls stand apart."]
    return Benchmark(items, [load_template("imppres")], notes=notes)


def reading_table(scores: Sequence[ItemScore]) -> Table:
    telling = [item for item in scores if not item.control and item.gold not in item.groups["logical label"]]
    rows: list[list[Cell]] = []
    for trigger, items in ({"overall": telling, **grouped(telling)["trigger"]} if telling else {}).items():
        pragmatic = fmean(item.score for item in items)
        logical = fmean(item.chosen.get(item.groups["logical label"][0], 0.0) for item in items)
        rows.append([trigger, len(items), pragmatic, logical, 1 - pragmatic - logical])
    return Table(
        "readings",
        "Readings, on the targets whose two labels differ",
        {"trigger": "text", "n": "count", "pragmatic": "percent", "logical": "percent", "neither": "percent"},
        rows,
    )


task = Task(
    name="imppres",
    load=load,
    description="Scalar implicature as entailment: 4,200 targets, 4,200 controls",
    size=8_400,
    groups=("trigger", "logical label", "control"),
    licence="CC BY-NC 4.0",
    source="https://github.com/facebookresearch/Imppres",
    citation="Jeretic, Warstadt, Bhooshan and Williams 2020",
    analyses=[reading_table],
)
