"""MultiPragEval: Grice's maxims in four languages, with literal controls."""

import csv
import io
import re
from functools import partial

from harness import Benchmark, Download, Item, Option, Settings, Task, load_template

SUITE = Download(
    "multiprageval/test_suite.csv",
    "https://raw.githubusercontent.com/DojunPark/MultiPragEval/51ffaba82a0bf22eb98fc14520595d53c6fa3937/test_suite.csv",
    "63c705549307e735a972cdde6b2445aed87615f55a8329b647ddc9d8b5a68a19",
)
LANGUAGES = {"en": "English", "de": "German", "ko": "Korean", "zh": "Chinese"}
CLOSING_QUESTION = re.compile(r"\n[^\n]*(?:appropriate meaning|passendste Bedeutung|다음 보기에서|以下选项中)[^\n]*$")


def load(language: str, settings: Settings) -> Benchmark:
    items = []
    for row in csv.DictReader(io.StringIO(SUITE.text())):
        story, *texts = re.split(r"\s*\([A-E]\)\s*", row[LANGUAGES[language].lower()].strip())
        context, _, utterance = CLOSING_QUESTION.sub("", story).strip().rpartition("\n")
        texts[-1] = re.sub(r"(?<=[.。]).+", "", texts[-1])  # one "none of the above" has a stray sentence after it
        options = [
            Option(text, "correct" if letter == row["answer"] else "distractor", pinned=letter == "E")
            for letter, text in zip("ABCDE", texts, strict=True)
        ]
        control = row["type"] == "literal"
        groups = {"control" if control else "maxim": row["type"].replace("relation", "relevance")}
        items.append(Item(row["id"], context.strip(), utterance.strip(), options, groups=groups, control=control))
    notes = ["The overall score covers the maxim items; the literal controls stand apart."]
    return Benchmark(items, [load_template(f"passage-{language}")], notes=notes)


tasks = [
    Task(
        name=f"multiprageval-{language}",
        load=partial(load, language),
        description="MultiPragEval: 240 maxim items, 60 literal controls",
        language=language,
        size=300,
        groups=("maxim", "control"),
        licence="academic and research use",
        source="https://github.com/DojunPark/MultiPragEval",
        citation="Park et al. 2024",
        suites=("multilingual",),
    )
    for language in LANGUAGES
]
