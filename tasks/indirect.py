"""Wang et al.'s real indirect answers to yes/no questions, in eight languages."""

import csv
import io
import tomllib
from functools import partial
from pathlib import Path

from harness import (
    Benchmark,
    Download,
    Item,
    Settings,
    Task,
    classes,
    confusion_table,
    f1_table,
    phrasebook,
    short_digest,
)

DATA = "https://raw.githubusercontent.com/wang-zijie/yn-question-multilingual/c4d58d94b292e3eae205a5bfe32e67089b11e1e8/data"
HASHES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
FILES = {"bn": "bangla", "es": "spanish", "fa": "persian", "hi": "hindi", "ko": "korean", "ne": "nepali"}
FILES |= {"tr": "turkish", "zh": "chinese"}
# Hindi has "probably yes" and "probably no" too, which the authors' totals count as yes and no.
SPELLINGS = {"yes": "yes y py", "no": "no n pn", "middle": "middle m uk unk unkwn"}
LABELS = {spelling: label for label, spellings in SPELLINGS.items() for spelling in spellings.split()}


def tidy(text: str) -> str:
    return " ".join(text.replace("\x15", "").split())  # the Spanish transcripts keep the marks of their time stamps


def read_items(language: str, split: str) -> list[Item]:
    name, book = f"{FILES[language]}_{split}_dataset.csv", phrasebook(language)
    text = Download(f"indirect/{name}", f"{DATA}/{split}_dataset/{name}", HASHES[name]).text()
    readings, items = {"yes": book.yes, "no": book.no, "middle": book.middle}, []
    for number, row in enumerate(csv.DictReader(io.StringIO(text, newline="")), 1):
        turns = [*(row.get(f"pre_turn_{turn}", "") for turn in range(1, 5)), row["question"]]
        context, label = "\n".join(filter(None, map(tidy, turns))), LABELS[row["label"].strip().lower()]
        items.append(
            Item(
                f"{split}-{number:03}",
                context,
                tidy(row["answer"]) or "…",
                classes(readings, label),
                groups={"label": label},
                cluster=short_digest(context),
            )
        )
    return items


def load(language: str, settings: Settings) -> Benchmark:
    return Benchmark(read_items(language, "test"), shot_pool=read_items(language, "dev") if settings.shots else [])


tasks = [
    Task(
        name=f"indirect-{language}",
        load=partial(load, language),
        description="Is a real indirect answer a yes, a no, or neither?",
        language=language,
        size=480 if language in ("tr", "zh") else 240,
        groups=("label",),
        licence="Apache 2.0",
        source="https://github.com/wang-zijie/yn-question-multilingual",
        citation="Wang et al., Findings of EMNLP 2023",
        suites=("multilingual",),
        analyses=[f1_table, confusion_table],
    )
    for language in FILES
]
