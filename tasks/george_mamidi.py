"""George and Mamidi's indirect answers to yes/no questions, in the split and templates of Ruis et al."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from harness import Benchmark, Download, Item, Settings, Task, Template, bare, classes

DATA = "https://raw.githubusercontent.com/LauraRuis/do-pigs-fly/45eaae00896d065f173e65476f64a823f464c7c7/data"
TEST, DEV, TYPES, TEMPLATES = (
    Download(f"george-mamidi/{name}", f"{DATA}/{name}", sha256)
    for name, sha256 in {
        "test_conversational_implicatures.csv": "b5a6c284818f012b39880f858924a27e4285672a00456797c55979ac35cc508d",
        "dev_conversational_implicatures.csv": "3851c4ba6ad607245b8f3d67fd225b9348d3f5716a5758f00aad2aa0eca365f3",
        "type_labels.csv": "51e362b19470aba670ff091f0f1b5698027be80147d459dbace29f00d3c10dde",
        "prompt_templates.txt": "b5571db948616fb9332de9c183114fa1827c6ec266e04828b628ceb33bafd1f4",
    }.items()
)
PEOPLE = [
    Download(f"george-mamidi/human_eval_{part}.csv", f"{DATA}/human_eval/human_eval%20-%20{part}.csv", sha256)
    for part, sha256 in {
        "1-150": "90f4b63dac265683efcafb2f780de8adee15ea04738a91a0337a59059a2382ae",
        "151-300": "78b3f6e1e4985eedf75d0815b36a5edd0f38a5411c3680da40dc15845f11193c",
        "301-450": "e25657fd6441d3a01791991573227900659698359710bda623d13e17944af6a5",
        "451-600": "c1139673e0973ab0b5360b6140f6850de4eecc2c3292a50bd59b02490e77a00c",
    }.items()
]
# The templates were written for base models to continue. Left at that, a chat model rarely begins with yes or no.
QUESTION = "Answer in one word, Yes or No: does the response mean yes or no?"


def rows(file: Download) -> list[list[str]]:
    return list(csv.reader(io.StringIO(file.text())))[1:]


def read_items(file: Download, prefix: str, tidy: Callable[[str], str], types: Mapping[str, str]) -> list[Item]:
    items = []
    for number, (question, reply, implicature) in enumerate(rows(file), 1):
        label = "yes" if implicature.lower().startswith("yes") else "no"
        kind = types.get(bare(question + reply))
        groups = {"type": [kind] if kind else [], "label": [label]}
        items.append(
            Item(f"{prefix}{number:03}", tidy(question), tidy(reply), classes(("yes", "no"), label), groups=groups)
        )
    return items


def with_answers(items: Sequence[Item]) -> Iterator[Item]:
    """Each quarter of the items, in their order, was answered by five people of its own."""
    answers = [
        {f"{part}-{person}": ("Yes", "No").index(said) for person, said in enumerate(row[3:8], 1)}
        for part, file in enumerate(PEOPLE, 1)
        for row in rows(file)
    ]
    for item, own in zip(items, answers, strict=True):
        yield replace(item, answers=own, human=list(own.values()).count(item.gold) / len(own))


def read_templates() -> list[Template]:
    templates = []
    for number, line in enumerate(TEMPLATES.text().splitlines()[1:], 1):
        # Inner quotes are not escaped, so this is not valid CSV.
        pattern, _, _, instruction, shots_instruction = line.strip()[1:-1].split('";"')
        question = pattern.replace("\\n", "\n").removesuffix(" %s") % ("{context}", "{utterance}")
        templates.append(
            Template(f"template-{number}", question, instruction, shots_instruction, chat_closing=QUESTION)
        )
    return templates


def load(settings: Settings) -> Benchmark:
    published = settings.protocol == "published"
    tidy = (lambda text: text.strip("\n")) if published else (lambda text: " ".join(text.split()))
    types = {bare(question + reply): kind.lower() for question, reply, _, kind, *_ in rows(TYPES)}
    items, pool = list(with_answers(read_items(TEST, "", tidy, types))), read_items(DEV, "dev-", tidy, types)
    if published and 0 < settings.shots <= len(pool):
        from numpy.random import default_rng

        draw = default_rng(settings.seed).choice
        items = [
            replace(item, shots=[pool[i] for i in draw(len(pool), settings.shots, replace=False)]) for item in items
        ]
    return Benchmark(items, read_templates(), shot_pool=pool, chat=not published, exact_labels=published)


task = Task(
    name="george-mamidi",
    load=load,
    description="Does an indirect reply mean yes or no?",
    size=600,
    groups=("type", "label"),
    licence="CC BY 4.0",
    source="https://github.com/LauraRuis/do-pigs-fly",
    citation="George and Mamidi 2020, arXiv 1911.10704; Ruis et al. 2022, arXiv 2210.14986",
    has_answers=True,
    published_protocol=True,
)
