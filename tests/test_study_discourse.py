import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from conftest import need_data, records_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score
from study_helpers import resources, rows_by, tables_of, write_rows  # noqa: F401

from harness import Item, Settings
from harness.data.plugins import find_task
from harness.features.discourse.extraction import CROSS, extract
from harness.stats.association import Association
from harness.studies.scoring import Scorer

RELS = ["doc", "unit1_txt", "unit2_txt", "u1_raw", "u2_raw", "dir", "rel_type", "orig_label", "label"]
PDTB = ["Relation", "Section", "FileNumber", "ConnHeadSemClass1", "Arg1_RawText", "Arg2_RawText", "Attribution_RawText"]
SECOND_HALVES = {
    "Comparison.Contrast": "It was not on the list.",
    "Contingency.Cause": "He wants to sell it.",
    "Expansion.Conjunction": "The box is in the hall.",
    "Temporal.Asynchronous": "They left at noon.",
}
# For each feature, a pair of arguments that has it and one that lacks it.
CASES = {
    "Arg1 subject repeated": ("The dog barked.|We fed the dog.", "The dog barked.|We fed the cat."),
    "Arg2 subject repeated": ("We fed the dog.|The dog barked.", "We fed the cat.|The dog barked."),
    "Arg1 predicate repeated": ("Ann sings.|Bob hates to sing.", "The soup is hot.|The tea is cold."),
    "Arg2 predicate repeated": ("We bought a cheap car.|The bus is cheap.", "We bought a car.|The bus is cheap."),
    "Arg1 subject coreferent": ("The dogs barked.|We fed them.", "The dogs barked.|We fed her."),
    "Arg2 subject coreferent": ("We met the teacher.|She smiled.", "We moved the table.|She smiled."),
    "Arg1 predicate coreferent": ("Prices rose.|That surprised us.", "Prices rose.|The shop that we like closed."),
    "Arg2 predicate coreferent": ("Ann bought a car.|Bob purchased a van.", "Ann bought a car.|Bob did the dishes."),
    "negation in Arg1": ("It didn't rain.|We walked.", "It not only rained.|We walked."),
    "negation in Arg2": ("It rained.|Nobody came.", "It rained.|No, we came."),
    "negation in both": ("It never rains.|We have no umbrella.", "It rains.|We have no umbrella."),
    "Arg1 attributed": ("Ann said the shop closed.|We left.", "Ann said a prayer.|We left."),
    "Arg2 attributed": ("We left.|According to Ann, the shop closed.", "We left.|The shop closed."),
    "relation attributed": ('Ann said, "The shop closed.|We left."', 'Ann said, "The shop closed."|We left.'),
    "Arg1 attributed as opinion": ("Ann thinks the shop closed.|We left.", "Ann said the shop closed.|We left."),
    "Arg2 attributed as opinion": ("We left.|Ann believes the shop closed.", "We left.|Ann said the shop closed."),
    "relation attributed as opinion": (
        'Ann argued, "The shop closed.|We left."',
        'Ann said, "The shop closed.|We left."',
    ),
    "subjectivity in Arg1": ("The film was awful.|We left.", "The film was long.|We left."),
    "subjectivity in Arg2": ("It rained.|We should leave.", "It rained.|We left."),
    "subjectivity in both": ("The film was awful.|I hate it.", "The film was awful.|I saw it."),
    "subjects linked": ("The workers left.|They were tired.", "The workers left.|It was late."),
    "Arg1 source is Arg2 subject": (
        "The mayor said the road closed.|She left.",
        "The mayor said the road closed.|They left.",
    ),
    "Arg1 subject is Arg2 source": (
        "The mayor left.|She said the road closed.",
        "The mayor left.|We said the road closed.",
    ),
    "sources linked": ("I said it rained.|I added that it snowed.", "I said it rained.|You added that it snowed."),
    "relation source is Arg1 subject": ('The mayor said, "She left.|We won."', 'The mayor said, "They left.|We won."'),
    "relation source is Arg2 subject": ('The mayor said, "We left.|She won."', 'The mayor said, "We left.|They won."'),
    "intention in Arg1": ("We plan to move.|The rent rose.", "We moved.|The rent rose."),
    "intention in Arg2": ("Ann saves.|She wants a car.", "Ann saves.|She has a car."),
    "intention in both": ("We'll save.|Our goal is a car.", "We save.|Our goal is a car."),
    "parallel subjects": (
        "France won the match.|Germany lost the match.",
        "France won the match.|Germany exports cars.",
    ),
    "narrowing": ("Some stayed at home.|Mary watched television.", "The boys stayed at home.|Mary watched television."),
    f"Arg2 subject coreferent{CROSS}negation in Arg2": (
        "The dogs ate.|They did not sleep.",
        "The dogs ate.|They slept.",
    ),
    f"Arg1 attributed{CROSS}subjectivity in Arg2": (
        "Ann said it rained.|That was awful.",
        "It rained.|That was awful.",
    ),
    f"subjects linked{CROSS}intention in Arg2": ("The boys save.|They want a car.", "The boys save.|I want a car."),
}


def features(pair, **extra):
    return extract([Item("", *pair.split("|"), [], extra=extra)])[0]


def rels_row(first, second, sense="Expansion.Conjunction", doc="d1", direction="1<2", kind="implicit", label=""):
    return [doc, first, second, first, second, direction, kind, sense, label]


def write_rels(rows, header=RELS):
    Path("mine.rels").write_text("".join("\t".join(row) + "\n" for row in (header, *rows)), encoding="utf-8")
    return "mine.rels"


def load(source):
    return find_task("discourse").load(Settings(data=source))


def pdtb_rows():
    return [
        ["Implicit", section, file, sense, f"The firm bought {section} shops on day {file}.", second, ""]
        for section in (0, 2, 20, 21, 22, 23)
        for file in (1, 2)
        for sense, second in SECOND_HALVES.items()
    ]


@pytest.mark.usefixtures("resources")
@pytest.mark.parametrize("name", CASES)
def test_feature(name):
    assert [features(pair)[name] for pair in CASES[name]] == [True, False]


@pytest.mark.usefixtures("resources")
def test_every_plain_feature_has_a_case_and_marked_attributions_count():
    found = features("The shop closed.|They left.", relation_attribution="analysts believe", arg2_attribution="he said")
    assert {name for name in found if CROSS not in name} <= CASES.keys()
    assert found["relation attributed as opinion"] and found["relation source is Arg2 subject"]
    assert found["Arg2 attributed"] and not found["Arg2 attributed as opinion"] and not found["Arg1 attributed"]


def test_the_open_items(cli):
    need_data("discourse")
    golds = Counter(item.options[item.gold].kind for item in load(None).items)
    assert golds == {"expansion": 875, "contingency": 445, "temporal": 220, "comparison": 86}
    run = cli.eval("discourse", "baseline:majority")
    assert (run["n"], run["accuracy"]) == (find_task("discourse").size, pytest.approx(875 / 1626))


def test_a_rels_file(cli):
    rows = [
        rels_row('"Fine," he said', "It <*> rained.", "Temporal.Synchronous", direction="1>2"),
        rels_row("Shown.", "But joined.", kind="explicit"),
        rels_row("___ __", "__ ___"),
        rels_row("Another framework.", "It maps.", "causal-cause", label="causal"),
        rels_row("He said", "it does not.", "attribution-positive", label="attribution"),
    ]
    benchmark = load(write_rels(rows))
    assert [(item.context, item.utterance, item.options[item.gold].kind) for item in benchmark.items] == [
        ("It ... rained.", '"Fine," he said', "temporal"),
        ("Another framework.", "It maps.", "contingency"),
    ]
    assert [note[-2:] for note in benchmark.notes] == ["1."] * 3
    assert (
        "Passage 1: It ... rained."
        in records_of(cli.eval("discourse", "baseline:random", "--data", "mine.rels"))[0]["prompt"]
    )


def test_a_rels_file_saved_by_a_spreadsheet(cli):
    rows = [
        rels_row('"Fine," he said', "It rained."),
        rels_row("A.", "B.", kind="Implicit."),
        rels_row("C.", "D.", kind="?"),
    ]
    clean = load(write_rels(rows))
    assert (len(clean.items), clean.notes) == (2, ["Rows left out because their rel_type is unknown: 1."])
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        assert load(write_rows("saved.rels", [RELS, *rows], delimiter="\t", quoting=quoting)) == clean


def test_an_older_rels_file_says_that_it_may_hold_explicit_relations(cli):
    header = ["doc", "unit1_txt", "unit2_txt", "dir", "orig_label", "label"]
    benchmark = load(write_rels([["d", "It rained .", "We left .", "1<2", "Contingency.Cause", "cause"]], header))
    assert benchmark.items[0].context == "It rained ."
    assert "does not say which relations are implicit" in benchmark.notes[0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (rels_row("A.", "B.", direction="up"), "row 2, column 'dir'"),
        (rels_row("A.", ""), "this cell is empty"),
        (rels_row("___", "___"), "masked: 1"),
        (rels_row("A" * 60_000, "B."), "over the limit"),
        ([*rels_row("A.", "B."), "stray"], "more cells than columns"),
    ],
)
def test_bad_rels_files(cli, row, message):
    assert message in cli.error("study", "discourse", "--data", write_rels([row]))


def test_other_refusals(cli):
    assert "Give a DISRPT" in cli.error("study", "discourse", "--data", write_rows("x.csv", [["a", "b"], [1, 2]]))
    assert "sections 2-20 and 21-22" in cli.error(
        "study", "discourse", "--data", write_rows("x.csv", [PDTB, pdtb_rows()[0]])
    )
    mistyped = write_rows("x.csv", [PDTB, ["Implict", *pdtb_rows()[0][1:]]])
    assert "row 2, column 'Relation'" in cli.error("study", "discourse", "--data", mistyped)
    german = write_rels([rels_row("Es regnete stark.", f"Wir blieben {n} Tage.", doc=f"d{n}") for n in range(4)])
    assert "for English text" in cli.error("study", "discourse", "--data", german)
    assert "--group-by" in cli.error("eval", "--task", "discourse", "--model", "baseline:random", "--group-by", "doc")
    assert "Use --task discourse" in cli.error("eval", "--task", "flip", "--model", "baseline:discourse")


@pytest.mark.usefixtures("resources")
def test_pdtb_follows_the_standard_split(cli):
    data = write_rows("pdtb2.csv", [PDTB, *pdtb_rows(), ["Explicit", 21, 1, "Temporal", "A.", "B.", ""]])
    benchmark = load(data)
    assert {item.cluster[4:6] for item in benchmark.items} == {"21", "22"}
    assert {item.cluster[4:6] for item in benchmark.shot_pool} == {"02", "20"}
    assert rows_by(tables_of(cli, "study", "discourse", "--data", data)["four-way"], "model")["words"]["macro F1"] == 1
    assert cli.eval("discourse", "baseline:discourse", "--data", data)["accuracy"] == 1

    # Wrong labels in the training sections alone must reach the score.
    senses = list(SECOND_HALVES)
    rows = [[*row[:3], senses[senses.index(row[3]) - (row[1] <= 20)], *row[4:]] for row in pdtb_rows()]
    assert cli.eval("discourse", "baseline:discourse", "--data", write_rows(data, [PDTB, *rows]))["accuracy"] == 0


@pytest.mark.usefixtures("resources")
def test_a_cross_that_words_cannot_see_is_found_and_the_baseline_agrees(cli):
    rows = [
        rels_row(f"The {noun} sat in room {n}.", f"{pronoun} {verb} there.", sense, f"d{n}")
        for n in range(12)
        for noun, same in (("boxes", "They"), ("box", "It"))
        for pronoun in ("They", "It")
        for verb in ("never moved", "stayed")
        for sense in ["Comparison" if (pronoun, verb) == (same, "never moved") else "Expansion"]
    ]
    tables = tables_of(cli, "study", "discourse", "--data", write_rels(rows), "--repeats", 1)
    scores, top = rows_by(tables["four-way"], "model"), tables["ranking"]["rows"][0]
    assert scores["+ crossed"]["macro F1"] == 1 > scores["words"]["macro F1"]
    assert (CROSS in top["feature"], top["sign"], top["items"]) == (True, "for", 24)
    assert tables["findings"]["rows"][0]["verdict"] == "holds"
    assert cli.eval("discourse", "baseline:discourse", "--data", "mine.rels")["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.usefixtures("resources")
def test_the_study_and_its_baseline_agree_on_the_open_items(cli):
    need_data("discourse")
    study = rows_by(tables_of(cli, "study", "discourse", "--repeats", 1)["four-way"], "model")["+ crossed"]
    run = cli.eval("discourse", "baseline:discourse")
    assert (run["accuracy"], run["analyses"][0]["rows"][-1][-1]) == pytest.approx(
        (study["accuracy"], study["macro F1"])
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from("abcde")), min_size=1, max_size=30))
def test_f1_equals_scikit_learns(rows):
    labels, said, units = map(np.array, zip(*rows, strict=True))
    found = Scorer(units, 0).confusion(labels, np.eye(4)[said])
    assert found.macro_f1().value == pytest.approx(f1_score(labels, said, average="macro"))
    assert found.f1(1).value == pytest.approx(f1_score(labels == 1, said == 1, zero_division=0))


def test_intervals_resample_whole_clusters():
    labels, said = np.zeros(400, dtype=int), np.eye(2)[np.repeat(np.arange(40) % 2, 10)]
    for size, half in ((1, 1.96 * 0.5 / 400**0.5), (10, 1.96 * 0.5 / 40**0.5)):
        accuracy = Scorer([str(n // size) for n in range(400)], 0).confusion(labels, said).accuracy()
        assert accuracy.ci == pytest.approx((0.5 - half, 0.5 + half), abs=0.015)


@given(st.tuples(*[st.integers(1, 50)] * 4))
def test_chi_square_equals_scipys(counts):
    found = Association(*counts)
    assert found.chi_square == pytest.approx(stats.chi2_contingency(np.reshape(counts, (2, 2)), correction=False)[0])
    assert found.sign == np.sign(round(found.share_with - found.share_without, 12))
