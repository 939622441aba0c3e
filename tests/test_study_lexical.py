import sys
from dataclasses import replace
from math import isnan, log10
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from study_helpers import choice_rows, read_rows, resources, rows_by, tables_of, write_rows, yes_no_rows  # noqa: F401

from harness import HarnessError
from harness.features.resources import WORDNET
from harness.features.surface import SURFACE_INDICES, mtld, surface_indices, untagged, vocd
from harness.features.words import frequencies
from harness.studies.lexical.indices import INDICES, index_matrix
from harness.studies.lexical.selection import Sample
from harness.studies.lexical.significance import Disagreements, Outcomes


def surface(text, language="en"):
    return dict(zip(SURFACE_INDICES, surface_indices(untagged(text, language), language), strict=True))


def indices(*turns):
    return dict(zip(INDICES, index_matrix([turns])[0], strict=True))


@pytest.mark.parametrize(("yes", "no", "chi_square", "p"), [(178, 176, 19.440, 0.868), (173, 191, 27.307, 0.133)])
def test_the_papers_statistics_from_its_counts(yes, no, chi_square, p):
    outcomes = Outcomes(yes, 300, no, 300)
    assert (round(outcomes.against_chance()[0], 3), round(outcomes.yes_against_no()[1], 3)) == (chi_square, p)


def test_the_papers_comparison_from_its_counts():
    counts = Disagreements(54, 38, 49, 53, 600)
    assert [round(value, 3) for value in (counts.paired()[1], *counts.contingency())] == [0.473, 2.206, 0.138]


@pytest.mark.filterwarnings("ignore:Precision loss")
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=6, max_size=40))
def test_statistics_from_counts_equal_those_from_items(rows):
    first, second, yes = np.array(rows, dtype=int).T
    if (found := Outcomes.count(first, yes).yes_against_no())[0] is not None:
        assert found == pytest.approx(tuple(stats.ttest_ind(first[yes == 1], first[yes == 0])), abs=1e-9)
    if (found := Disagreements.count(first, second, yes).paired())[0] is not None:
        assert found == pytest.approx(tuple(stats.ttest_rel(first, second)), abs=1e-9)


def test_length_diversity_and_frequency():
    found = surface("The banana fell. The cat didn't!")
    known = frequencies("en")
    assert (found["DESWLlt"], found["LDTTRa"], found["LDTTRc"]) == (4, 5 / 6, 1)
    assert found["DESWLltd"] == pytest.approx(np.std([3, 6, 4, 3, 3, 5], ddof=1))
    assert found["WRDFRQmc"] == pytest.approx((log10(1e6 * known["banana"]) + log10(1e6 * known["cat"])) / 2)
    assert (surface("banana cat")["DESWLsy"], surface("banana cat")["DESWLsyd"]) == (2, pytest.approx(2**0.5))
    assert surface("我们喜欢图书馆。", "zh")["DESWLsy"] == pytest.approx(7 / 3)
    assert all(map(isnan, surface("...").values()))


def test_mtld_and_vocd():
    assert (mtld(list("aaaaaa")), mtld(list("abcd"))) == (2, 4)
    assert isnan(vocd(list("abab")))
    words, rng = [str(n % 40) for n in range(100)], np.random.default_rng(0)
    ratio = np.mean([len(set(rng.choice(words, 42, replace=False))) / 42 for _ in range(500)])
    assert vocd(words) == pytest.approx(42 * ratio**2 / (2 * (1 - ratio)), rel=0.05)


@pytest.mark.usefixtures("resources")
def test_indices_that_need_tags_norms_and_wordnet():
    concrete, abstract = indices("The apple."), indices("The theory.")
    for name in ("WRDCNCc", "WRDIMGc", "WRDMEAc", "WRDFAMc", "WRDHYPn"):
        assert concrete[name] > abstract[name]
    assert concrete["WRDAOAc"] < abstract["WRDAOAc"]
    assert (concrete["WRDPOLc"], concrete["WRDHYPnv"]) == (2, concrete["WRDHYPn"])
    assert isnan(concrete["WRDHYPv"])
    assert indices("She whispered.")["WRDHYPv"] > indices("She moved.")["WRDHYPv"]
    assert indices("I saw a dog", "They saw the dogs")["LDTTRc"] == 0.5


def test_nested_selection_stays_at_chance_on_noise_where_the_papers_does_not():
    paper, nested = [], []
    for seed in range(5):
        features = np.random.default_rng(seed).normal(size=(80, 15))
        sample = Sample(features, np.arange(80) % 2, [str(n) for n in range(80)])
        paper.append(sample.select(sample.splits(seed, 0)).correct.mean(axis=1).max())
        nested.append(sample.select_nested(seed, 0)[0].mean())
    assert np.mean(paper) > 0.58
    assert np.mean(nested) == pytest.approx(0.5, abs=0.07)


@pytest.mark.usefixtures("resources")
def test_the_study_on_the_authors_items(cli, public_data, reference):
    tables = tables_of(cli, "study", "lexical", "--repeats", 1)
    folds = rows_by(tables["folds"], "condition", "procedure", "fold")
    total = folds["reply alone", "paper's", "total"]
    assert total["TP"] == sum(folds["reply alone", "paper's", fold]["TP"] for fold in "1234")
    assert total["sensitivity"] == total["TP"] / 300
    assert total["accuracy"] == max(row["accuracy so far"] for row in tables["ranking-reply-alone"]["rows"])
    assert round(folds["reply alone", "published", "total"]["chi-square"], 3) == 27.307
    assert round(rows_by(tables["conditions"], "procedure")["published"]["chi-square"], 3) == 2.206
    matrix = read_rows("results/studies/lexical/features.csv")
    assert (len(matrix), list(matrix[0])) == (1200, ["id", "condition", "label", *INDICES])
    assert {row["id"] for row in matrix} == set((reference / "lexical-items.txt").read_text().split())
    assert len(tables["samples"]["rows"]) == 4
    assert Path("results/studies/lexical/coefficients.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("resources")
def test_the_study_on_a_users_file(cli):
    rows = [("Q", "A", "implicature"), *yes_no_rows(41)[1:]]
    arguments = ("--data", write_rows("mine.csv", rows), "--columns", "context=Q,utterance=A", "--repeats", 1)
    table = tables_of(cli, "study", "lexical", *arguments)["accuracy"]
    assert rows_by(table, "condition", "procedure")["reply alone", "nested"]["accuracy"] > 0.9
    assert "40 of the 41 items" in " ".join(table["notes"])
    assert len(read_rows("results/studies/lexical-mine/features.csv")) == 80


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (choice_rows(20), "needs yes/no items"),
        (yes_no_rows(9), "not 4 yes and 5 no"),
        ([("context", "utterance", "implicature"), ("你去吗？", "我很忙。", "否")], "baseline:lexical"),
        (
            [
                ("context", "utterance", "implicature"),
                *((f"Is it {n % 3}?", *row[1:]) for n, row in enumerate(yes_no_rows(20)[1:])),
            ],
            "4 different",
        ),
    ],
)
def test_files_that_the_study_cannot_use(cli, rows, message):
    assert message in cli.error("study", "lexical", "--data", write_rows("mine.csv", rows))


def test_bad_options(cli):
    assert "--repeats must be" in cli.error("study", "lexical", "--repeats", 0)
    assert "Add --data" in cli.error("study", "lexical", "--columns", "context=Q")


@pytest.mark.usefixtures("resources")
def test_a_resource_is_installed_by_the_first_route_that_works(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.features.resources.user_data_path", lambda name: tmp_path)
    absent, failing = [["no-such-program"]], [[sys.executable, "-c", "exit('offline')"]]
    working = [[sys.executable, "-c", "import os; os.makedirs('a/b'); open('a/b/data.noun', 'w')"]]
    with pytest.raises(HarnessError, match=r"offline.*copy the folder"):
        replace(WORDNET, routes=[absent, failing]).install()
    with pytest.raises(HarnessError, match="Run: harness study setup"):
        WORDNET.path()
    replace(WORDNET, routes=[absent, failing, working]).install()
    assert sorted(tmp_path.rglob("*")) == [WORDNET.path(), WORDNET.path() / "data.noun"]
