"""Researchers' files as they are. Those in tests/files are model-written, and each stands for a kind of fault."""

import json
import re
import shlex
from pathlib import Path
from string import ascii_uppercase

import pytest
from conftest import ROOT, records_of
from hypothesis import given, settings
from hypothesis import strategies as st
from test_custom_data import delimited, load

import harness
from harness import InputError, Reply, short_digest

FILES = ROOT / "tests/files"
EXAM = ["It went badly.", "She liked it.", "She missed it."]


def golds(benchmark):
    return [item.options[item.gold].text for item in benchmark.items]


def run(cli, name, *options):
    return cli.eval("custom", "baseline:random", "--data", FILES / name, *options)


def refusal(cli, path, *options):
    return cli.error("eval", "--task", "custom", "--model", "baseline:random", "--data", path, *options)


def preview(cli, path, *options):
    command = ("eval", "--task", "custom", "--model", "baseline:random", "--dry-run", "--format", "json")
    return json.loads(cli.ok(*command, "--data", path, *options))


def advised(cli, error):
    """Runs the command that an error shows."""
    return json.loads(cli.ok(*shlex.split(re.search(r"^  harness (.*)", error, re.M)[1]), "--format", "json"))


@pytest.mark.parametrize(
    ("name", "columns", "right"),
    [
        ("hf.json", {}, EXAM),
        ("hf.json", {"utterance": "question", "correct": "answer"}, EXAM),
        ("letter-key.csv", {}, ["It went badly.", "Bad."]),
        ("letter-key.csv", {"options": "A+B+C", "answer": "correct"}, ["It went badly.", "Bad."]),
        ("options-in-a-cell.csv", {}, ["The weather is bad.", "It went badly."]),
        ("key-names-a-column.csv", {"answer": "meant"}, ["The weather is bad.", "Please shut it."]),
        ("target-scores.json", {}, ["no", "yes"]),
        ("spanish.csv", {}, ["sí", "no"]),
        ("quote.tsv", {}, ["yes", "no", "no", "yes"]),
        ("unnamed-columns.csv", {}, ["It went badly.", "The weather is bad."]),
        ("enc-big5.csv", {}, ["他考得不好。", "天氣很糟糕。"]),
        ("enc-cp1251.csv", {}, ["Экзамен прошёл плохо.", "Погода плохая."]),
        ("enc-shift_jis.csv", {}, ["試験は駄目だった。", "天気が悪い。"]),
    ],
)
def test_the_right_answers_are_found(name, columns, right):
    assert golds(load(FILES / name, columns=columns)) == right


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("short-row.csv", "row 3: fewer cells"),
        ("comma-shift.csv", "row 2, column 'correct': a comma"),
        ("formats.xlsx", "cell C3 is a number or date"),
        ("formula-uncached.xlsx", "cell E2 is a formula"),
        ("yn.csv", "'No-one knows' is not one of the classes"),
        ("yn.csv", "'Yes - or no' is not one of the classes"),
        ("yn.csv", "'No. 1 choice' is not one of the classes"),
    ],
)
def test_doubtful_rows_are_named(cli, name, message):
    assert message in refusal(cli, FILES / name)


@pytest.mark.parametrize(
    ("name", "columns", "first"),
    [
        ("letter-key.csv", "correct=correct,distractor1=B,distractor2=C", "It went badly."),
        ("hf.json", "utterance=question,correct=answer,distractor1=choices", "It went badly."),
        ("key-names-a-column.csv", "correct=meant,literal=reading_1", "The weather is bad."),
        ("key-names-a-column.csv", "context=context", "The weather is bad."),
        ("options-in-a-cell.csv", "correct=key,literal=choices", "The weather is bad."),
    ],
)
def test_a_misread_file_stops_with_the_command_that_reads_it(cli, name, columns, first):
    plan = advised(cli, refusal(cli, FILES / name, "--columns", columns))
    assert plan["data"]["examples"][0]["right answer"] == first


def test_codes_need_labels(cli):
    columns = ("--columns", "context=question,utterance=reply,implicature=code")
    for options in (columns, ()):
        assert "--labels 1=CLASS,2=CLASS,3=CLASS" in refusal(cli, FILES / "coded-labels.tsv", *options)
    summary = run(cli, "coded-labels.tsv", *columns, "--labels", "1=yes,2=no,3=middle")
    assert {name: cell["n"] for name, cell in summary["groups"]["label"].items()} == {"yes": 1, "no": 1, "middle": 1}
    assert "'3' is not one of" in refusal(cli, FILES / "coded-labels.tsv", *columns, "--labels", "1=yes,2=no")


@pytest.mark.parametrize("name", ["enc-gbk-mostly-english.csv", "enc-mixed.csv", "enc-big5.csv"])
def test_an_encoding_other_than_unicode_is_named(cli, name):
    said = cli("eval", "--task", "custom", "--model", "baseline:random", "--data", FILES / name).err
    assert re.search(r'was read as \S+, which gives ".+"\..*--encoding', said)


def test_the_encoding_can_be_set(cli):
    assert "张伟 asks" in preview(cli, FILES / "enc-gbk-mostly-english.csv", "--encoding", "gbk")["prompt"]
    assert "Unknown encoding" in refusal(cli, FILES / "spanish.csv", "--encoding", "klingon")
    assert "is not text in ascii" in refusal(cli, FILES / "spanish.csv", "--encoding", "ascii")


def test_what_the_model_is_shown(cli):
    assert "A: Coming?\nB: Where?\n" in preview(cli, FILES / "turns.json")["prompt"]
    assert (
        'says: "Lovely day."\n' in preview(cli, FILES / "key-names-a-column.csv", "--columns", "answer=meant")["prompt"]
    )
    assert (
        'only.\n\nThe speaker says: "u0"\nWhat does the speaker mean?'
        in preview(cli, FILES / "nocontext.csv")["prompt"]
    )
    assert preview(cli, FILES / "japanese.csv")["prompt"].startswith("次の文章")


def test_control_tokens_in_a_file_stay_text(cli, smol, monkeypatch):
    from harness.backends.local.engine import Engine

    seen, logprobs = [], Engine.logprobs
    monkeypatch.setattr(Engine, "logprobs", lambda self, queries: seen.extend(queries) or logprobs(self, queries))
    cli.eval("custom", smol, "--data", FILES / "special.csv")
    assert list(seen[-1].context).count(1) == 3  # <|im_start|> opens the system's, the user's and the model's turn


def test_options_that_speak_of_positions_keep_theirs(cli):
    records = records_of(run(cli, "position-options.csv", "--orders", "all"))
    none, both = (
        [r["options"] for r in records if text in r["options"]] for text in ("None of the above", "Both A and B")
    )
    assert [options[-1] for options in none] == ["None of the above"] * 6
    assert both == [["The weather is bad.", "The weather is good.", "Both A and B", "He has a day off."]]


def test_a_placeholder_makes_no_cluster(cli):
    low, high = cli.eval("custom", "baseline:longest", "--data", FILES / "nocontext.csv")["ci"]
    assert 0.73 < low < 0.8 < high < 0.86


def test_workbooks_are_read_as_they_look(tmp_path):
    merged = load(FILES / "merged-maxim.xlsx")
    assert [item.groups["maxim"] for item in merged.items] == [["quality"]] * 3 + [["manner"]] * 3
    import openpyxl

    book = openpyxl.load_workbook(FILES / "formats.xlsx")
    book.active.delete_rows(3, 3)
    book.save(tmp_path / "percent.xlsx")
    assert [option.text for option in load(tmp_path / "percent.xlsx").items[0].options] == ["50%", "100%", "5%"]


def keyed(keys, options=EXAM):
    return json.dumps([{"question": f"Why {n}?", "choices": options, "answer": key} for n, key in enumerate(keys)])


def test_where_counting_starts_is_never_guessed(tmp_path):
    path = tmp_path / "a.json"
    assert golds(load(path, keyed([1, 3]))) == golds(load(path, keyed([0, 2]))) == EXAM[::2]
    for keys in ([1, 2], [0, 1, 3]):
        with pytest.raises(InputError, match=r"--labels 0=A,1=B,2=C.*--labels 1=A,2=B,3=C"):
            load(path, keyed(keys))
    assert golds(load(path, keyed([1, 2]), labels={"1": "A", "2": "B", "3": "C"})) == EXAM[:2]
    assert golds(load(path, keyed([5, 7], ["7", "5", "6"]))) == ["5", "7"]
    with pytest.raises(InputError, match="from 0 or from 1"):
        load(path, keyed([1, 2, 3], ["3", "1", "2"]))


def test_any_set_of_classes(tmp_path):
    names = ["Yes", "No", "Yes, on one condition", "In the middle"]
    rows = [[f"Question {n}?", f"Reply {n}.", names[n % 4]] for n in range(12)]
    for header in (["question", "answer", "label"], ["context", "utterance", "implicature"]):
        benchmark = load(tmp_path / "a.csv", delimited([header, *rows]))
        assert golds(benchmark) == [row[2] for row in rows]
        assert (benchmark.items[0].context, benchmark.items[0].utterance) == ("Question 0?", "Reply 0.")
    with pytest.raises(InputError, match=r"'in the midle' is not one of"):
        load(tmp_path / "a.csv", delimited([["question", "answer", "label"], *rows, ["Q?", "R.", "in the midle"]]))


def test_plainly_misread_files_are_never_scored(cli):
    rows = [[f"Is it number {n}?", f"Go and see {n}.", "no"] for n in range(6)]
    Path("a.csv").write_text(delimited([["context", "utterance", "implicature"], *rows]))
    assert "'no' in every row" in refusal(cli, "a.csv")
    assert "to both context and utterance" in refusal(cli, "a.csv", "--columns", "context=context,utterance=context")
    Path("a.csv").write_text(delimited([["Frage", "utterance", "implicature"], *rows, ["Tea now?", "Do.", "yes"]]))
    assert advised(cli, refusal(cli, "a.csv"))["data"]["columns"][0] == {"field": "context", "your column": "Frage"}
    assert "Is it" not in preview(cli, "a.csv", "--columns", "context=none")["prompt"]
    assert "rows of yn.csv cannot be used" in refusal(cli, FILES / "yn.csv", "--skip-bad-rows")


def test_all_bad_rows_are_reported_at_once_and_can_be_skipped(cli):
    good = [[f"Story {n}.", "Well.", "meant", "said", "manner"] for n in range(4)]
    bad = [
        ["A.", "", "meant", "said", ""],
        ["B.", "Well.", "meant", "quality", ""],
        ["C.", "Well.", "meant", "said", "x"],
    ]
    Path("a.csv").write_text(delimited([["context", "utterance", "correct", "literal", "maxim"], *bad, *good]))
    assert re.findall(r"row (\d), column '(\w+)'", refusal(cli, "a.csv")) == [
        ("2", "utterance"), ("3", "literal"), ("4", "maxim")
    ]  # fmt: skip
    summary = cli.eval("custom", "baseline:random", "--data", "a.csv", "--skip-bad-rows")
    assert summary["n"] == 4
    assert "Bad rows that were skipped: 3 (row 2, 3, 4)." in summary["notes"]


def test_an_explanation_task_needs_only_a_reference(tmp_path):
    from tasks.custom.loading import load_custom

    for column in ("correct", "reference", "explanation", "implicature"):
        (path := tmp_path / "a.csv").write_text(f"context,utterance,{column}\nIt pours.,Lovely day.,It is nasty out.\n")
        assert golds(load_custom(harness.Settings(data=path), explain=True)) == ["It is nasty out."]


def layouts(items):
    """The same items in each kind of file. An item is context, utterance, options and the gold's place."""

    def table(names, cells):
        return delimited([["context", "utterance", *names], *([c, u, *cells(o, g)] for c, u, o, g in items)])

    def objects(entry):
        return json.dumps([{"context": c, "utterance": u} | entry(o, g) for c, u, o, g in items], ensure_ascii=False)

    def marked(form, marks, between):
        return lambda o, g: [between.join(form.format(*pair) for pair in zip(marks, o, strict=False)), marks[g]]

    names = ["option_1", "option_2", "option_3"]
    yield "csv", table(["correct", "distractor1", "distractor2"], lambda o, g: [o[g], *o[:g], *o[g + 1 :]])
    yield "csv", table([*"ABC", "answer"], lambda o, g: [*o, f"({'abc'[g]})"])
    yield "csv", table([*names, "key"], lambda o, g: [*o, names[g]])
    yield "csv", table([*names, "answer"], lambda o, g: [*o, o[g]])
    yield "csv", table(["options", "answer"], marked("{}. {}", ascii_uppercase, "\n"))
    yield "csv", table(["options", "answer"], marked("({}) {}", "123", " "))
    yield "csv", table(["choices", "label"], lambda o, g: [repr(o), g + 1])
    yield "csv", table(["choices", "label"], lambda o, g: [f"[{' '.join(map(repr, o))}]", float(g)])
    yield "json", objects(lambda o, g: {"choices": o, "answer": g})
    yield "json", objects(lambda o, g: {"choices": {"text": o, "label": [*"ABC"]}, "answerKey": "ABC"[g]})
    yield "json", objects(lambda o, g: {"target_scores": {text: float(text == o[g]) for text in o}})
    yield (
        "json",
        objects(lambda o, g: {"multiple_choice_targets": o, "multiple_choice_scores": [int(t == o[g]) for t in o]}),
    )


class Capricious:
    """Any difference in a prompt changes its answer."""

    name, scoring = "capricious", "generate"

    def identity(self, job):
        return {}

    def load(self):
        pass

    def answer(self, job, requests, show):
        return enumerate(Reply(text=r.labels[int(short_digest(r.prompt), 16) % len(r.labels)]) for r in requests)


WORDS = {
    "cp1252": ["the café", "Zoë said", "it’s late", "she is", "rain, again", 'a "fine" day'],
    "gb18030": ["今天晚上", "我们一起", "去吃火锅", "天气很好", "他说，不行", "明天开会"],
    "big5": ["今天晚上", "我們一起", "去吃火鍋", "天氣很好", "他說，不行", "明天開會"],
    "euc-kr": ["오늘 밤에", "우리는 같이", "밥을 먹는다", "날씨가 좋다", "그는 말했다", "내일 회의"],
    "cp1251": ["сегодня вечером", "мы вместе", "идём в кино", "погода хорошая", "он сказал, нет", "завтра утром"],
}


@pytest.mark.parametrize("encoding", WORDS)
@settings(max_examples=2)
@given(rng=st.randoms(use_true_random=True))
def test_the_same_items_score_the_same_in_every_layout_and_encoding(tmp_path_factory, encoding, rng):
    def sentences(count):
        return [
            " ".join([first, *rng.sample(WORDS[encoding], 2)]) + "." for first in rng.sample(WORDS[encoding], count)
        ]

    items, folder, results = [(*sentences(2), sentences(3), n % 3) for n in range(6)], tmp_path_factory.mktemp("t"), []
    for number, (ending, text) in enumerate(layouts(items)):
        saved_as = [encoding, "utf-16", "utf-8"][number % 3]
        (path := folder / f"{number}.{ending}").write_bytes(text.encode(saved_as))
        named = saved_as if saved_as == "cp1252" else None  # a few accents cannot tell it from its neighbours
        result = harness.evaluate("custom", Capricious(), data=path, encoding=named, output=folder / str(number))
        results.append([(item.id, item.credits) for item in result.scores])
    assert results == [results[0]] * 12
    assert golds(load(path)) == [options[gold] for *_, options, gold in items]
