"""Scalar implicature: how often people take a weaker word to mean "not the stronger one". Collected by Hu et al."""

import csv
import io
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from harness import Benchmark, Download, Item, Settings, Task, load_template, scale, short_digest

REPOSITORY = (
    "https://raw.githubusercontent.com/jennhu/expectations-over-alternatives/50a7064290a841b81b2608524000b81a33ddc4b0"
)
HASHES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
# Slips in the sentences, which were put together by rule.
MENDS = {"not and.": "not both.", "know.": "know it.", "destroy.": "destroy itself.", "wather": "weather"}
MENDS |= {"apple it,": "apple,"}
# Some sentences occur in two studies, with different rates. A speaker for each study keeps those items apart.
SPEAKERS = {"van-tiel-2016": "Ben", "gotzner-2018": "Ana", "pankratz-2021": "Tom", "ronai-2022": "Eva"}
WORDINGS = 3  # van Tiel et al. had so many sentences for each scale


def rows(name: str, folder: str = "cross-scale/human_data") -> list[dict[str, str]]:
    text = Download(f"scalar/{name}", f"{REPOSITORY}/{folder}/{name}", HASHES[name]).text()
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter="\t" if name.endswith(".tsv") else ","))


def scale_item(study: str, number: int, words: Sequence[str], sentences: Sequence[str], rate: float) -> Item:
    """Each sentence has the form "It is warm, but not hot". A study with only one has it in every wording."""
    fields: dict[str, str] = {}
    for wording in range(WORDINGS):
        inference = sentences[wording % len(sentences)].strip()
        for slip, mended in MENDS.items():
            inference = inference.replace(slip, mended)
        inference, suffix = inference[0].upper() + inference[1:].removesuffix("."), str(wording or "")
        fields |= {f"utterance{suffix}": inference.partition(", but ")[0] + ".", f"inference{suffix}": inference}
    return Item(
        f"{study}-{number:02}",
        "",
        fields.pop("utterance"),
        scale(("no", "yes"), rate),
        SPEAKERS[study],
        groups={"study": study},
        cluster=short_digest(*words),
        extra=fields,
        human=rate,
    )


def scales() -> Iterator[Item]:
    for n, row in enumerate(rows("vt16.csv"), 1):
        sentences = [row[f"nonneutral{wording}_scalar_construction"] for wording in (1, 2, 3)]
        words = row["weak_scalemate"], row["strong_scalemate"]
        yield scale_item("van-tiel-2016", n, words, sentences, float(row["si_nonneutral"]) / 100)
    for n, row in enumerate(rows("g18.csv"), 1):
        words = row["weak_adj"], row["strong_adj"]
        yield scale_item("gotzner-2018", n, words, [row["scalar_construction"]], float(row["si_rate"]))
    for n, row in enumerate(rows("pvt21.csv"), 1):
        words = row["weak_adj"], row["strong_adj"]
        yield scale_item("pankratz-2021", n, words, [row["combo_sentence"]], float(row["SI_rate"]))
    trials = defaultdict(list)
    for trial in rows("rx22_processed_exp1.csv"):
        trials[int(trial["Item"])].append(trial)
    for n, own in sorted(trials.items()):
        words, ratings = (own[0]["Weaker"], own[0]["Stronger"]), [float(trial["Response"]) for trial in own]
        item = scale_item("ronai-2022", n, words, [own[0]["scalar_construction"]], fmean(ratings))
        yield replace(item, ratings=ratings)


def load_scales(settings: Settings) -> Benchmark:
    first = load_template("scalar-diversity")
    others = [
        replace(
            first,
            name=f"{first.name}-{n}",
            question=re.sub(r"\{(utterance|inference)\}", rf"{{\g<1>{n}}}", first.question),
        )
        for n in range(1, WORDINGS)
    ]
    return Benchmark(
        list(scales()), [first, *others], notes=["The studies asked different people, so read each one's row."]
    )


def some_item(id: str, trials: Sequence[dict[str, str]], twins: Sequence[str]) -> Item:
    """The file says only whether "of" follows the "some" that was meant. `twins` are the items alike in that."""
    row, ratings = trials[0], [(int(trial["Rating"]) - 1) / 6 for trial in trials]
    sentence = " ".join(row["Sentence"].split())
    found = list(re.finditer(r"\bsome\b( of\b)?", sentence))
    fitting = [match for match in found if bool(match[1]) == (row["Partitive"] == "yes")] or found
    end = fitting[min(twins.index(id), len(fitting) - 1)].start() + len("some")
    groups = {"partitive": row["Partitive"], "mention": row["Mention"], "role": row["Subjecthood"]}
    return Item(
        id,
        "",
        sentence,
        scale("1234567", fmean(ratings)),
        groups=groups | {"target": "known" if len(fitting) == len(twins) else "guessed"},
        cluster=short_digest(sentence),
        extra={"inference": f"{sentence[:end]}, but not all,{sentence[end:].removeprefix(',')}"},
        human=fmean(ratings),
        ratings=ratings,
    )


def load_some(settings: Settings) -> Benchmark:
    trials = defaultdict(list)
    for trial in rows("some_database.tsv", "within-scale/data/some-all"):
        trials[trial["Item"]].append(trial)
    twins = defaultdict(list)
    for id in sorted(trials, key=lambda id: int(id.partition(":")[2])):  # an id ends in the word's place in its tree
        twins[trials[id][0]["Sentence"], trials[id][0]["Partitive"]].append(id)
    items = [some_item(id, own, twins[own[0]["Sentence"], own[0]["Partitive"]]) for id, own in trials.items()]
    notes = ["People also saw the conversation before each sentence, which the public file lacks."]
    return Benchmark(items, [load_template("scalar-some")], notes=notes)


diversity = Task(
    name="scalar-diversity",
    load=load_scales,
    description='Does "warm" mean "not hot"? Against people\'s rates on many scales',
    size=223,
    groups=("study",),
    licence="none stated",
    source="https://github.com/jennhu/expectations-over-alternatives",
    citation="van Tiel et al. 2016; Gotzner et al. 2018; Pankratz and van Tiel 2021; Ronai and Xiang 2022; "
    "Hu, Levy, Degen and Schuster 2023",
    people="each item has their rate",
    suites=("quick",),
)
some = replace(
    diversity,
    name="scalar-some",
    load=load_some,
    description='Does "some" mean "not all"? Against people\'s ratings of real sentences',
    size=1362,
    groups=("partitive", "mention", "role", "target"),
    citation="Degen 2015; Hu, Levy, Degen and Schuster 2023",
    suites=(),
)
