import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from math import exp

import pytest
from conftest import records_of
from hypothesis import assume, given
from hypothesis import strategies as st
from study_helpers import LONG_WORDS, SHORT_WORDS, choice_rows, write_rows, yes_no_rows

import harness
from harness import Benchmark, InputError, Item, Option, Settings, Task, classes
from harness.data.plugins import find_task
from harness.features.folds import Folds, families

TRAINED = ["majority", "lexical", "tfidf"]
GENERAL = [*TRAINED, "random", "longest", "overlap"]


def evaluate(items, name, folder, **options):
    return harness.evaluate(
        Task(name="made", load=lambda _: Benchmark(items)), f"baseline:{name}", output=folder, **options
    )


def on_rows(cli, rows, name, *arguments):
    return cli.eval("custom", f"baseline:{name}", "--data", write_rows("items.csv", rows), *arguments)


def test_longest_option_on_swordsman(cli, public_data):
    run = cli.eval("swordsman", "baseline:longest")
    assert (run["accuracy"], run["scoring"]) == (pytest.approx(0.52), "baseline")
    assert run["groups"]["maxim"]["quantity"]["n"] == 33


def test_baselines_never_import_torch(tmp_path, public_data):
    models = [part for name in GENERAL for part in ("--model", f"baseline:{name}")]
    script = "import sys; from harness.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    command = ["eval", "--task", "george-mamidi,swordsman", "--limit", "5", "--output", tmp_path, *models]
    assert subprocess.run([sys.executable, "-c", script, *command], capture_output=True).returncode == 0


@pytest.mark.parametrize("name", ["lexical", "tfidf"])
@pytest.mark.parametrize("rows", [yes_no_rows(60), choice_rows(60)], ids=["classes", "choices"])
def test_a_planted_cue_is_learnt(cli, name, rows):
    assert on_rows(cli, rows, name)["accuracy"] == 1


@pytest.mark.parametrize("name", ["lexical", "tfidf"])
def test_a_cue_in_chinese_words_is_learnt(cli, name):
    rng = random.Random(0)
    idioms, plain = ["莫名其妙", "理所当然", "不可思议", "全力以赴"], ["猫", "书", "茶", "雨"]
    rows = [("context", "utterance", "implicature")]
    rows += [(f"第{n}个问题？", "和".join(rng.sample(idioms if n % 2 else plain, 2)), "否是"[n % 2]) for n in range(40)]
    assert on_rows(cli, rows, name)["accuracy"] == 1


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.parametrize(("task", "chance"), [("george-mamidi", 0.5), ("swordsman", 0.25)])
def test_shuffled_labels_fall_to_chance(tmp_path, public_data, task, chance, name):
    rng, items = random.Random(0), []
    for item in find_task(task).load(Settings()).items:
        roles = rng.sample([option.role for option in item.options], len(item.options))
        items.append(replace(item, options=[replace(o, role=r) for o, r in zip(item.options, roles, strict=True)]))
    error = (chance * (1 - chance) / len(items)) ** 0.5
    assert evaluate(items, name, tmp_path).accuracy == pytest.approx(chance, abs=3 * error)


@pytest.mark.parametrize("tie", ["cluster", "text"])
def test_twins_cannot_teach_each_other(tmp_path, tie):
    items = [
        Item(
            f"{number}-{twin}",
            f"Place {twin}" if tie == "cluster" else "Place" + "!" * twin,
            f"word{number}",
            classes(("yes", "no"), "yes" if number % 2 else "no"),
            cluster=str(number) if tie == "cluster" else None,
        )
        for number in range(40)
        for twin in range(3)
    ]
    assert evaluate(items, "tfidf", tmp_path).accuracy == pytest.approx(0.5)


@pytest.mark.parametrize("name", GENERAL)
def test_scores_ignore_kinds_and_the_order_of_items_and_options(tmp_path, name):
    items = find_task("flip").load(Settings()).items
    scrambled = [replace(item, options=[replace(o, kind="") for o in item.options[::-1]]) for item in items[::-1]]
    first, second = ({s.id: s.score for s in evaluate(i, name, tmp_path).scores} for i in (items, scrambled))
    assert first == pytest.approx(second)


def test_majority_is_the_largest_class_and_not_below_chance_when_balanced(cli):
    rows = yes_no_rows(40)
    assert on_rows(cli, rows, "majority")["accuracy"] == 0.5
    assert on_rows(cli, rows + [(f"Extra {n}?", "Sure.", "yes") for n in range(10)], "majority")["accuracy"] == 0.6


def test_overlap_and_longest_share_ties(cli):
    rows = [("context", "utterance", "correct", "literal", "distractor1")]
    rows += [("A red hat.", "It fits.", "red hat", "it fits", "blue sock"), ("Rain.", "Go.", "go", "no", "to")]
    assert on_rows(cli, rows, "overlap")["accuracy"] == pytest.approx((1 / 2 + 1) / 2)
    assert on_rows(cli, rows, "longest")["accuracy"] == pytest.approx((0 + 1 / 3) / 2)


def test_a_pinned_option_can_be_learnt(tmp_path):
    none = Option("None of these", "correct", pinned=True)
    items = [Item(str(n), f"Scene {n}", "Hm.", [Option(f"a{n}"), Option(f"b{n}"), none]) for n in range(10)]
    assert evaluate(items, "majority", tmp_path).accuracy == 1


def test_a_sample_gets_the_answers_of_the_whole_run(cli):
    rng = random.Random(1)
    rows = [("context", "utterance", "implicature")]
    rows += [(f"Q{n}?", " ".join(rng.sample(SHORT_WORDS + LONG_WORDS, 3)), rng.choice("yn")) for n in range(40)]
    sample = records_of(on_rows(cli, rows, "lexical", "--limit", 5, "--output", "sample"))
    whole = {record["item_id"]: record["logprobs"] for record in records_of(on_rows(cli, rows, "lexical"))}
    assert [record["logprobs"] for record in sample] == [whole[record["item_id"]] for record in sample]
    assert sum(map(exp, sample[0]["logprobs"])) == pytest.approx(1)


def test_stored_answers_are_dropped_when_other_items_or_the_seed_change(cli):
    rows = [("context", "utterance", "implicature"), *((f"Q{n}?", "Hm.", "yes" if n else "no") for n in range(10))]
    assert on_rows(cli, rows, "majority")["accuracy"] == 0.9
    assert on_rows(cli, rows + [(f"R{n}?", "Hm.", "no") for n in range(30)], "majority")["accuracy"] == 0.775
    guesses = [[r["prediction"] for r in records_of(on_rows(cli, rows, "random", "--seed", s))] for s in (0, 1)]
    assert guesses[0] != guesses[1]


@pytest.mark.parametrize("name", GENERAL)
def test_two_items_without_a_word(cli, name):
    assert (
        on_rows(cli, [("context", "utterance", "implicature"), ("1?", "...", "yes"), ("?", "!", "no")], name)["n"] == 2
    )


def test_refusals(cli, tmp_path):
    assert "Did you mean 'lexical'" in cli.error("eval", "--task", "flip", "--model", "baseline:lexicl")
    one = write_rows("one.csv", yes_no_rows(1))
    assert "none is left to train on" in cli.error(
        "eval", "--task", "custom", "--data", one, "--model", "baseline:tfidf"
    )
    (tmp_path / "bare.txt").write_text("{utterance}\n{options}\nAnswer:")
    assert "hides a part" in cli.error("eval", "--task", "flip", "--model", "baseline:tfidf", "--prompt", "bare.txt")
    flip = find_task("flip").load(Settings())
    template = harness.Template("why", "{context} {utterance}")
    explain = Task(name="why", load=lambda _: replace(flip, templates=[template]), explain=True)
    with pytest.raises(InputError, match="asks for an explanation"):
        harness.evaluate(explain, "baseline:longest")


@given(
    st.lists(st.tuples(st.integers(0, 25), st.integers(0, 40), st.booleans()), min_size=2, max_size=40),
    st.integers(0, 9),
)
def test_folds_test_each_item_once_and_never_split_a_cluster_or_a_text(drawn, seed):
    items = [
        Item(str(n), "", f"text {text}", classes("ab", "ab"[label]), cluster=f"c{cluster}")
        for n, (cluster, text, label) in enumerate(drawn)
    ]
    assume(len(set(families(items))) > 1)
    splits = Folds.of(items).splits(seed)
    assert sorted(index for _, test in splits for index in test) == list(range(len(items)))
    for train, test in splits:
        assert len(train) and len(test) and len(train) + len(test) == len(items)
        for column in (0, 1):
            assert not {drawn[i][column] for i in train} & {drawn[i][column] for i in test}


@given(st.lists(st.sampled_from("abc"), min_size=5, max_size=60), st.integers(0, 9))
def test_folds_of_single_items_are_stratified(labels, seed):
    splits = Folds([str(n) for n in range(len(labels))], labels).splits(seed)
    for label in set(labels):
        counts = [Counter(labels[index] for index in test)[label] for _, test in splits]
        assert max(counts) - min(counts) <= 1
