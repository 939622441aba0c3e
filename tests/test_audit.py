import re
from pathlib import Path

import pytest
from conftest import records_of
from respondents import Respondent
from scripted_server import completion, prompt_of
from study_helpers import choice_rows, rows_by, tables_of, write_rows, yes_no_rows

PLUGIN = """
from harness import Benchmark, Item, Option, Task

def item(id, number):
    last = Option("None of these", "correct" if number % 4 else "distractor", pinned=True)
    options = [Option(f"a{number}", "distractor" if number % 4 else "correct"), Option(f"b{number}"), last]
    return Item(id, f"Scene {number}", "Hm.", options)

def load(settings):
    pool = [item(f"shot{n}", n) for n in range(38, 44)] if settings.shots else []
    return Benchmark([item(str(n), n) for n in range(40)], shot_pool=pool)

task = Task(name="leaky", load=load)
"""


def audit(cli, task, *arguments):
    table = tables_of(cli, "audit", "--task", task, *arguments)["audit"]
    return rows_by(table, "check"), " ".join(table["notes"])


def test_swordsman_has_a_length_shortcut(cli, public_data):
    rows, notes = audit(cli, "swordsman")
    run = cli.eval("swordsman", "baseline:lexical")
    assert rows["baseline:lexical"]["overall"] == pytest.approx(run["accuracy"])
    assert rows["baseline:lexical"]["manner"] == pytest.approx(run["groups"]["maxim"]["manner"]["accuracy"])
    assert "baseline:longest (52.0%)" in notes.partition("These shortcuts beat chance")[2]


@pytest.mark.parametrize("task", ["flip", "flip-zh"])
def test_no_shortcut_passes_half_on_flip(cli, task):
    shortcuts = [row for row in audit(cli, task)[0].values() if row["p"] is not None]
    assert len(shortcuts) == 11
    assert max(row["95% CI"][1] for row in shortcuts) < 0.5


def test_a_planted_shortcut_is_named_in_the_last_lines(cli):
    out = cli.ok("audit", "--task", "custom", "--data", write_rows("items.csv", choice_rows(30)))
    assert "baseline:longest (100.0%)" in out.strip().splitlines()[-2]
    assert "quality %" in out and "shortest option (" not in out


def test_a_clean_file_gets_a_clean_verdict(cli):
    rows = [("context", "utterance", "implicature"), *((f"Q{n + 10}?", "Hm.", "yn"[n % 2]) for n in range(40))]
    assert audit(cli, "custom", "--data", write_rows("items.csv", rows))[1].endswith("overall, beyond noise.")


def test_label_balance_and_duplicates(cli):
    rows = [
        *yes_no_rows(16),
        ("Tea?", "Please.", "yes"),
        ("tea", "please!", "no"),
        ("A?", "B.", "yes"),
        ("C?", "D.", "yes"),
    ]
    found, notes = audit(cli, "custom", "--data", write_rows("items.csv", rows))
    assert found['always "yes"']["overall"] == 11 / 20
    assert found["items with a duplicate"]["overall"] == 2 / 20
    assert "another right answer: 2" in notes


def test_position_balance_and_overlap_with_shots(cli):
    Path("leaky.py").write_text(PLUGIN)
    rows, notes = audit(cli, "leaky.py")
    assert [rows[f"always position {label}"]["overall"] for label in "ABC"] == [0.125, 0.125, 0.75]
    assert rows["items also among the shots"]["overall"] == 2 / 40
    assert rows["chance"]["overall"] == 0.75
    assert 'best constant answer gets: always "None of these" (75.0%)' in notes


@pytest.mark.parametrize("shots", [0, 2])
def test_a_model_is_asked_without_context_and_with_options_alone(cli, tiny, shots):
    arguments = ("--data", write_rows("items.csv", choice_rows(8)), "--shots", shots, "--limit", 4)
    rows, notes = audit(cli, "custom", "--model", tiny, *arguments)
    assert not list(Path("results").rglob("run.json"))
    assert rows["model"]["overall"] == cli.eval("custom", tiny, *arguments)["accuracy"]
    for name, hidden in (("without context", "context"), ("on options alone", "dialogue")):
        summary = cli.eval("custom", tiny, *arguments, "--hide", hidden)
        assert (rows[f"model {name}"]["overall"], summary["seconds"]["inference"]) == (summary["accuracy"], 0)
        assert re.search(f"The model {name} scores .* could be noise", notes)
        for prompt in (str(record["prompt"]) for record in records_of(summary)):
            assert (prompt.count("Scene"), prompt.count("Well.")) == (0, (shots + 1) * (hidden == "context"))


def test_the_audit_finds_that_a_model_uses_the_context(cli, server):
    wise = Respondent(limit=24)
    server.script = lambda request: wise(request) if prompt_of(request) in wise.requests else completion("A")
    _, notes = audit(cli, "flip", "--model", "openai:m", "--base-url", server.url, "--limit", 24)
    assert re.search("without context scores 75.0 points lower .* so it does use what was hidden", notes)


def test_refusals(cli):
    assert "in every audit" in cli.error("audit", "--task", "flip", "--model", "baseline:longest")
    assert "which flip ignores" in cli.error("audit", "--task", "flip", "--data", "mine.csv")
