from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from conftest import need_data
from hypothesis import given
from hypothesis import strategies as st
from study_helpers import read_rows, resources, rows_by, tables_of  # noqa: F401

import harness
from harness import Benchmark, Item, Settings, Task, classes
from harness.data.plugins import find_task
from harness.features.modal.attributes import ATTRIBUTES, FAMILIES, Use, formal_context, read_uses
from harness.features.modal.model import by_rules
from harness.features.modal.rules import LEAST_SUPPORT, unique_rules

# For each attribute, a sentence that has it and one that lacks it.
CASES = {
    "perfect": ("She must have left early.", "She must have a ticket."),
    "progressive": ("He must be sleeping now.", "He must stop smoking."),
    "passive": ("The form must be signed by Friday.", "She must have signed the form."),
    "negated": ("You mustn't touch it.", "You must touch it, not me."),
    "existential subject": ("There must be a reason.", "He must be there."),
    "first person": ("We smiled and must leave.", "They must leave us."),
    "second person": ("You must be tired.", "He must like you."),
    "third person": ("The train must be late.", "There must be a train."),
    "authority invoked": ("By law, drivers must stop.", "By now, drivers must know."),
    "act asked of the hearer": ("You must sign here.", "You must feel tired."),
    "act taken on by the speaker": ("I must call the office.", "I must have called the office."),
    "goal or condition": ("To pass, students must study.", "Students must learn to study."),
    "about feelings": ("You must be proud.", "You must be tall."),
    "about public affairs": ("The government must act.", "The boy must act."),
    "about work and money": ("The company must grow.", "The tree must grow."),
    "about science and health": ("The patient must rest.", "The horse must rest."),
    "about family and friends": ("Your sister must know.", "Your plumber must know."),
}


@pytest.mark.usefixtures("resources")
@pytest.mark.parametrize("name", CASES)
def test_attribute(name):
    uses = read_uses([Item("", text, "must", []) for text in CASES[name]])
    assert [name in use.attributes for use in uses] == [True, False]


def test_mutual_information_leaves_out_the_use_itself_and_uses_outside_the_reference():
    assert {*CASES, *FAMILIES["semantic"]} == {*ATTRIBUTES}
    fillers = (
        [("must", "law", "go")] * 2 + [("can", "dog", "go")] * 4 + [("must", "dog", "obey")] * 2 + [("must", "elf", "")]
    )
    uses = [Use(*filler, frozenset()) for filler in fillers]

    def attributes(row, reference):
        return {ATTRIBUTES[column] for column in np.flatnonzero(formal_context(uses, np.array(reference))[row])}

    assert attributes(0, range(9)) == {"subject PMI > 0", "verb PMI ≤ 0"}
    assert attributes(6, range(9)) == {"subject PMI ≤ 0", "verb PMI > 0"}
    assert attributes(8, range(9)) == set()
    assert attributes(0, range(2, 9)) == {"verb PMI ≤ 0"}


@given(st.lists(st.tuples(st.tuples(*[st.booleans()] * 5), st.integers(0, 1)), min_size=10, max_size=40))
def test_rules_are_exactly_the_minimal_unique_sets(rows):
    context, senses = map(np.array, zip(*rows, strict=True))
    found = {(rule.attributes, rule.sense, rule.support) for rule in unique_rules(context, senses)}
    extents = {s: senses[context[:, s].all(axis=1)] for size in range(1, 6) for s in combinations(range(5), size)}
    unique = {s: uses for s, uses in extents.items() if len(uses) >= LEAST_SUPPORT and len(set(uses)) == 1}
    assert found == {(s, uses[0], len(uses)) for s, uses in unique.items() if not any({*t} < {*s} for t in unique)}


def test_the_best_supported_rule_decides_and_the_majority_stands_in():
    context = np.array([[1, 0]] * 3 + [[0, 1]] * 4 + [[0, 0]] * 3 + [[1, 0], [1, 1], [0, 0]], dtype=bool)
    labels = np.array([0] * 3 + [1] * 4 + [0] * 3 + [1, 1, 1])
    probabilities, covered = by_rules(context, labels, (np.arange(10), np.arange(10, 13)), 2)
    assert (probabilities.argmax(axis=1).tolist(), covered.tolist()) == ([0, 1, 0], [True, True, False])


@pytest.mark.usefixtures("resources")
def test_the_baseline_keeps_rules_apart_by_verb(tmp_path):
    senses = ("deontic", "epistemic")
    items = [
        Item(
            f"{modal}{n}-{perfect}", f"She {modal} {verb} room {n}.", modal, classes(senses, senses[perfect ^ flipped])
        )
        for flipped, modal in enumerate(("must", "should"))
        for perfect, verb in enumerate(("not clean", "have cleaned"))
        for n in range(10)
    ]
    assert (
        harness.evaluate(
            Task(name="modal", load=lambda _: Benchmark(items)), "baseline:modal", output=tmp_path
        ).accuracy
        == 1
    )


def test_the_items():
    need_data("modal")
    items = find_task("modal").load(Settings()).items
    must = Counter((item.groups["corpus"], item.options[item.gold].kind) for item in items if item.utterance == "must")
    assert len(items) == find_task("modal").size
    assert [must["MoVerb", sense] for sense in ("epistemic", "deontic", "dynamic")] == [479, 35, 6]
    assert (must["MASC", "epistemic"], must["MASC", "deontic"]) == (29, 115)


@pytest.mark.usefixtures("resources")
@pytest.mark.slow
def test_the_study(cli):
    need_data("modal")
    tables = tables_of(cli, "study", "modal", "--repeats", 1)
    context = read_rows("results/studies/modal/context.csv")
    assert len(context) == 658 and tables["rules"]["rows"]
    for rule in tables["rules"]["rows"]:
        uses = (row for row in context if rule["corpus"] in ("both", row["corpus"]))
        senses = [row["sense"] for row in uses if all(row[name] == "1" for name in rule["if"].split(" & "))]
        assert senses == [rule["then"]] * rule["support"]
    assert rows_by(tables["held-out"], "corpus", "model")["MASC", "majority class"]["accuracy"] == pytest.approx(
        115 / 144
    )
    assert rows_by(tables["findings"], "attribute", "corpus")["perfect", "MASC"]["verdict"] == "holds"
    assert Path("results/studies/modal/lattice.png").read_bytes().startswith(b"\x89PNG")
