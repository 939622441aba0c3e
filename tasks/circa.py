"""Circa: indirect answers to polar questions, in ten everyday situations."""

from functools import cache

from harness import (
    Benchmark,
    Download,
    Item,
    Settings,
    Task,
    classes,
    confusion_table,
    f1_table,
    load_template,
    short_digest,
)

DATA = Download(
    "circa/circa-data.tsv",
    "https://raw.githubusercontent.com/google-research-datasets/circa/02ad965518ab2fbd8bb24463d312ebb03bac5368/"
    "circa-data.tsv",
    "98454df6b716dd7ff5f83a3db298849f05414688e81c2ee21b8e5a548ed897aa",
)
READINGS = {"yes": "Yes", "no": "No", "conditional": "Yes, but only on some condition", "middle": "Neither yes nor no"}
LABELS = {
    "Yes": "yes",
    "No": "no",
    "Yes, subject to some conditions": "conditional",
    "In the middle, neither yes nor no": "middle",
}
JUDGEMENTS = LABELS | {"Probably yes / sometimes yes": "yes", "Probably no": "no"}
JUDGEMENTS |= {"I am not sure how X will interpret Y’s answer": "middle"}
# A word that marks each situation, and its short name.
SITUATIONS = {"flat": "buying a flat", "travelled": "a visit", "music": "music", "job": "changing jobs"}
SITUATIONS |= {"weekends": "weekends", "colleagues": "leaving work", "books": "books", "food": "food"}
SITUATIONS |= {"childhood": "old neighbours", "moved": "new neighbours"}


@cache
def answers(judgements: str) -> dict[str, int]:
    """Five people's, merged into four classes as for the gold label. The file does not say who gave which."""
    merged = (JUDGEMENTS.get(judgement) for judgement in judgements.split("#"))
    return {str(person): list(READINGS).index(name) for person, name in enumerate(merged) if name}


def load(settings: Settings) -> Benchmark:
    options = {label: classes(READINGS, name) for label, name in LABELS.items()}
    items = []
    for line in DATA.text().rstrip("\n").split("\n")[1:]:  # the file has no quoting
        id, situation, question, _, answer, judgements, _, label = map(str.strip, line.split("\t"))
        if label in LABELS:
            groups = {"situation": next(name for word, name in SITUATIONS.items() if word in situation)}
            context = f'{situation}\nX asks: "{question}"'
            item = Item(
                id, context, answer, options[label], "Y", groups, short_digest(context), answers=answers(judgements)
            )
            items.append(item)
    return Benchmark(items, [load_template("circa")])


task = Task(
    name="circa",
    load=load,
    description="Is an indirect answer a yes, a no, a conditional yes or neither?",
    size=32_993,
    groups=("situation",),
    licence="CC BY 4.0",
    source="https://github.com/google-research-datasets/circa",
    citation="Louis, Roth and Radlinski 2020",
    analyses=[f1_table, confusion_table],
)
