"""Runs and ratings written by earlier releases open whole. The grades of "test-rater" are made up."""

import json
import shutil
from dataclasses import dataclass
from math import isnan
from pathlib import Path

import pytest
from conftest import ROOT, records_of

import harness
from harness.backends.local import loading
from harness.core import fingerprints
from harness.core.items import Item, Option, Template
from harness.core.records import Case
from harness.prompts import planning

SAMPLE = ("--limit", 2, "--device", "cpu")
RELEASES = pytest.mark.parametrize("released", sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.name)


@RELEASES
def test_a_released_format_opens_whole(cli, released):
    shutil.copytree(released, "results")
    for file in Path("results").rglob("run.json"):
        stored, run = json.loads(file.read_bytes()), harness.load_run(file)
        assert (run.accuracy, run.settings) == (stored["accuracy"], stored["settings"])
        scores = [(item.id, None if isnan(item.score) else item.score) for item in run.scores]
        assert scores == [(item["id"], item.get("score")) for item in stored["scores"]]
        assert len(run.records) == stored["requests"]
    (explained,) = Path("results/flip-explain").iterdir()
    rows = json.loads(cli.ok("ratings", explained, "--format", "json").splitlines()[0])["rows"]
    assert {row["rated by"] for row in rows} == {"people", "model judge google/flan-t5-small"}
    assert rows[0]["mean"] == 2.5
    assert "flip-explain" in cli.ok("leaderboard")
    assert harness.load_run(explained).choice_task == "flip"
    record = records_of({"run_dir": explained})[0]
    assert record["case"]["context"] in cli.ok("export", explained, "--items")
    cli.ok("report", "--items")


@RELEASES
def test_a_released_runs_answers_and_ratings_serve_todays_command(cli, smol, released, monkeypatch):
    shutil.copytree(released, "results")
    (chosen,), (explained,) = (list(Path("results", task).iterdir()) for task in ("flip", "flip-explain"))
    before, ratings = harness.load_run(chosen), cli.ok("ratings", explained)
    # Releases may draw different samples, so these are the very items of the stored runs.
    ids = {item.id for item in before.scores}
    monkeypatch.setattr(planning, "sample", lambda items, *_: [item for item in items if item.id in ids])
    with monkeypatch.context() as patch:
        patch.setattr(loading, "load_model", None)
        assert cli.eval("flip", smol, *SAMPLE)["run_dir"] == str(chosen)
        assert cli.eval("flip-explain", smol, *SAMPLE, "--max-tokens", 24)["run_dir"] == str(explained)
    assert cli.ok("ratings", explained) == ratings

    lines = (released / chosen.relative_to("results") / "records.jsonl").read_bytes().splitlines(keepends=True)
    (chosen / "records.jsonl").write_bytes(b"".join(lines[:5]))
    assert "Reusing 5 stored answers; 3 to ask" in cli("eval", "--task", "flip", "--model", smol, *SAMPLE).err
    assert [item.credits for item in harness.load_run(chosen).scores] == [item.credits for item in before.scores]


@RELEASES
def test_a_released_run_pairs_with_a_fresh_one(cli, released):
    shutil.copytree(released, "results")
    (stored,) = Path("results/flip").iterdir()
    fresh = cli.eval("flip", "baseline:longest")["run_dir"]
    assert json.loads(cli.ok("compare", stored, fresh, "--format", "json"))["n"] == 2


def as_format_1(run_dir, **changes):
    file = Path(run_dir, "run.json")
    run = {
        name: value
        for name, value in json.loads(file.read_bytes()).items()
        if name not in ("source", "wording", "balanced")
    }
    for item in run["scores"]:
        item |= {"content": None, "chance": changes.get("chance", item["chance"])}
    file.write_text(json.dumps(run | changes | {"format_version": 1}))


def test_format_1_gets_todays_chance_level_and_pairs_across_wordings(cli, public_data):
    george = cli.eval("george-mamidi", "baseline:random")
    as_format_1(george["run_dir"], chance=0.5)
    migrated = harness.load_run(george["run_dir"])
    assert (migrated.chance, migrated.balanced) == pytest.approx((320 / 600, george["balanced"]))
    old = cli.eval("swordsman", "baseline:random", "--limit", 50)["run_dir"]
    as_format_1(old)
    out = cli.ok("compare", old, cli.eval("swordsman", "baseline:longest")["run_dir"])
    assert all(words in out for words in ("first wording", "mended characters", "differ in wording"))


def test_fingerprints_keep_their_released_bytes_when_a_type_gains_a_field():
    @dataclass(frozen=True, slots=True)
    class WiderOption(Option):
        new: bool = False

    options = [WiderOption("yes", "correct", "y"), WiderOption("no", pinned=True)]
    item = Item("1", "c", "u", options, "s", {"maxim": "manner"}, "k", extra={"x": "y"}, features={"new": 1})
    assert [
        fingerprints.content_id("c", "u", options),
        fingerprints.items_fingerprint([item]),
        fingerprints.groups_fingerprint([item]),
        fingerprints.case_fingerprint(Case("c", "s", "u", "r", "e")),
        fingerprints.templates_fingerprint([Template("t", "q", "i")]),
    ] == ["a6ec6877bdbe", "a8de11707349", "c9419a1f6990", "b8dad4962603", "72736fa9aae8"]


def test_the_committed_runs_open(cli):
    outcome = cli("leaderboard", ROOT / "results")
    assert (outcome.status, outcome.err) == (0, "")
    assert "HuggingFaceTB/SmolLM2-360M-Instruct" in outcome.out
