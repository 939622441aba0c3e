"""Implied NLI: is a statement implied by a passage, stated in it, left open, or contradicted?"""

import csv
import io

from harness import Benchmark, Download, Item, Settings, Task, classes, confusion_table, load_template

REPOSITORY = "https://raw.githubusercontent.com/google-deepmind/inli/5fe253e3cc1686dbb256d23ced4684cfe2750d63"
TEST, VALIDATION, ANSWERS = (
    Download(f"inli/{name}", f"{REPOSITORY}/{path}", sha256)
    for name, path, sha256 in (
        ("test.csv", "INLI%20Data/test.csv", "28153a6f601ccaacf70e1f091c35548a7d72cf196b9462e0fe44ca1062131cf2"),
        ("val.csv", "INLI%20Data/val.csv", "fa13b6603e2a99c6c16e8d770fa35d259f3fb7f4be31e3a41d69e7a71196458b"),
        (
            "few-shot-results.xlsx",
            "Resources/Few-shot%20LLM%20Results.xlsx",
            "0b9e2a8994ddc8922424321c4447bf67c01e0b7b84bcb5f75a67dd1d0f35f1ff",
        ),
    )
)
READINGS = {
    "implied": "The passage implies it, without saying it.",
    "explicit": "The passage says it, perhaps in other words.",
    "neutral": "The passage leaves it open.",
    "contradicted": "The passage contradicts it.",
}
COLUMNS = dict(zip(READINGS, ("implied_entailment", "explicit_entailment", "neutral", "contradiction"), strict=True))
RELEASED_NAMES = dict(zip(("Implicature", "Explicature", "Neutral", "Contradiction"), READINGS, strict=True))


def read_items(file: Download, prefix: str) -> list[Item]:
    options = {kind: classes(READINGS, kind) for kind in READINGS}
    return [
        Item(
            f"{prefix}{number:04}-{kind}",
            row["premise"].strip(),
            row[column].strip(),
            options[kind],
            groups={"class": kind, "source": row["dataset"]},
            cluster=f"{prefix}{number:04}",
        )
        for number, row in enumerate(csv.DictReader(io.StringIO(file.text(), newline="")))
        for kind, column in COLUMNS.items()
    ]


def load(settings: Settings) -> Benchmark:
    ANSWERS.read()  # into the cache, for the leaderboard, which downloads nothing
    pool = read_items(VALIDATION, "val-") if settings.shots else []
    return Benchmark(read_items(TEST, ""), [load_template("inli")], shot_pool=pool)


def released() -> dict[str, dict[str, str]]:
    """A sheet for each model. ERROR, and anything else that is not a class, is a failure."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(ANSWERS.read()))
    sheets = {model: book.get_sheet_by_name(model, load_merged_cells=False) for model in book.sheet_names}
    ids = {(item.context, item.utterance, item.groups["class"]): item.id for item in read_items(TEST, "")}
    return {
        model: {
            ids[str(passage).strip(), str(statement).strip(), RELEASED_NAMES[str(label)]]: RELEASED_NAMES[str(answer)]
            for _, passage, statement, label, answer in sheet.to_python()[1:]
            if answer in RELEASED_NAMES
        }
        for model, sheet in sheets.items()
    }


task = Task(
    name="inli",
    load=load,
    description="Is a statement implied, explicit, neutral or contradicted?",
    size=4000,
    groups=("class", "source"),
    licence="CC BY-SA 4.0",
    source="https://github.com/google-deepmind/inli",
    citation="Implied NLI, Google DeepMind 2025",
    released=released,
    analyses=[confusion_table],
)
