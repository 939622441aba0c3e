"""SwordsmanImp: what a character means by one line of a Chinese sitcom dialogue."""

import io
import unicodedata
import zipfile
from collections.abc import Mapping
from dataclasses import replace

from harness import Benchmark, Download, Item, Option, Settings, Task, load_template, short_digest

REPOSITORY = "https://raw.githubusercontent.com/sjtu-compling/llm-pragmatics/3dd8f348f4f92afd43404d4a1034877208c20d35"
QUESTIONS = Download(
    "swordsman/data.zip", f"{REPOSITORY}/data.zip", "0fc657f2b51f04d104482a4d07f3cf53ee212b0cdd86f1076e7f5770b6f7f6ce"
)
EXAMPLES = Download(
    "swordsman/question_sample.xlsx",
    f"{REPOSITORY}/eval_logit/question_sample.xlsx",
    "cd38941ab265c1aa53b9da27ac2c25fd710893c08743a6b4f8ac5713338e31c4",
)
PASSWORD = b"0135"  # published by the authors, who zip the text to keep it out of training data
# One column per sub-maxim. The sheet's own "Maxim violated" column is half empty, so it is not used.
SUBMAXIM_COLUMNS = {
    "提供的信息不足": ("quantity", "too little"),
    "提供了额外信息": ("quantity", "too much"),
    "说的话违反了事实": ("quality", "false"),
    "没有足够证据证明是事实": ("quality", "no evidence"),
    "回答与问题无关": ("relevance", "irrelevant"),
    "难以理解": ("manner", "obscure"),
    "有歧义": ("manner", "ambiguous"),
    "有不必要的啰嗦": ("manner", "wordy"),
    "语序混乱": ("manner", "disorderly"),
}
# The workbook has radicals in place of the characters that they look like. Unicode's normalisation undoes that for
# the Kangxi radicals, but not for these from the supplement.
CHARACTERS = str.maketrans("⺠⻄⻅⻆⻉⻓⻔⻘⻛⻝⻢⻣⻤⻥⻧⻨⻩⻬⻮⻰", "民西见角贝长门青风食马骨鬼鱼卤麦黄齐齿龙")
CHARACTERS |= {code: ord(unicodedata.normalize("NFKC", chr(code))) for code in range(0x2F00, 0x2FD6)}


def flouted_maxims(row: Mapping[str, str]) -> dict[str, list[str]]:
    flouted = [names for column, names in SUBMAXIM_COLUMNS.items() if row.get(column, "").upper() == "T"]
    maxims = list(dict.fromkeys(maxim for maxim, _ in flouted))
    return {"maxim": maxims or ["none"], "submaxim": [submaxim for _, submaxim in flouted]}


def read_items(workbook: bytes, prefix: str) -> list[Item]:
    from openpyxl import load_workbook

    header, *rows = load_workbook(io.BytesIO(workbook), read_only=True).worksheets[0].values
    items = []
    for number, cells in enumerate(rows, 1):
        row = {str(name): str(cell).strip() for name, cell in zip(header, cells, strict=True)}
        options = [Option(row["implied meaning"], "correct"), Option(row["literal meaning"], "literal")]
        items.append(
            Item(
                id=f"{prefix}{number:03}",
                context=row["Dialogue"],
                speaker=row["Character"],
                utterance=row["Sentence with implicature"],
                options=[*options, Option(row["Distractor1"]), Option(row["Distractor2"])],
                groups=flouted_maxims(row),
                cluster=short_digest(row["Dialogue"]),
            )
        )
    return items


def mended(item: Item) -> Item:
    context, speaker, utterance = (text.translate(CHARACTERS) for text in (item.context, item.speaker, item.utterance))
    options = [replace(option, text=option.text.translate(CHARACTERS)) for option in item.options]
    return replace(item, context=context, speaker=speaker, utterance=utterance, options=options, original=item)


def load(settings: Settings) -> Benchmark:
    workbook = zipfile.ZipFile(io.BytesIO(QUESTIONS.read())).read("Questions.xlsx", pwd=PASSWORD)
    published = settings.protocol == "published"
    items, examples = read_items(workbook, ""), read_items(EXAMPLES.read(), "example-") if settings.shots else []
    return Benchmark(
        items if published else list(map(mended, items)),
        [load_template("swordsman")],
        shot_pool=examples if published else list(map(mended, examples)),
        orders=1 if published else None,
        chat=not published,
        wording="" if published else "mended characters",
    )


task = Task(
    name="swordsman",
    load=load,
    description="SwordsmanImp: choose what a line of a Chinese sitcom means",
    language="zh",
    size=200,
    groups=("maxim", "submaxim"),
    licence="none stated",
    source="https://github.com/sjtu-compling/llm-pragmatics",
    citation="Yue, Song, Cheng and Hu 2024, arXiv 2404.19509",
    suites=("quick", "multilingual"),
    published_protocol=True,
)
explain = replace(
    task,
    name="swordsman-explain",
    load=lambda settings: replace(load(settings), templates=()),
    description="SwordsmanImp: explain the line in your own words",
    published_protocol=False,
    suites=(),
    explain=True,
    choice_task="swordsman",
)
