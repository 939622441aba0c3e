"""The two main benchmarks, flip, and the download cache."""

import hashlib
import threading
import tomllib
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from statistics import fmean, pstdev

import numpy as np
import pytest
from conftest import ROOT, records_of

import harness
from harness import Download, HarnessError, Settings
from harness.core.items import MAXIMS
from harness.data.plugins import find_task


def sizes(summary, group):
    return {value: cell["n"] for value, cell in summary["groups"][group].items()}


def test_swordsman(cli, tiny, public_data):
    summary = cli.eval("swordsman", tiny, "--protocol", "published")
    assert summary["n"] == summary["requests"] == 200
    assert sizes(summary, "maxim") == {"quantity": 33, "quality": 76, "relevance": 71, "manner": 62, "none": 14}
    assert len(sizes(summary, "submaxim")) == 9
    assert (summary["human"], summary["groups"]["maxim"]["quality"]["human"]) == (0.931, 0.863)
    assert len({item.cluster for item in harness.load_run(summary["run_dir"]).scores}) == 194
    assert sum(summary["roles"].values()) == pytest.approx(1)
    assert summary["roles"]["correct"] == pytest.approx(summary["accuracy"])
    assert not summary["backend"]["chat_template"]


def test_swordsman_has_two_shots(cli, tiny, public_data):
    records = records_of(cli.eval("swordsman", tiny, "--shots", 2, "--limit", 1))
    assert [record["prompt"].count("答案：") for record in records] == [3] * 4
    assert "--shots 2 or fewer" in cli.error("eval", "--task", "swordsman", "--model", tiny, "--shots", 3)


def test_george_mamidi(cli, tiny, public_data):
    summary = cli.eval("george-mamidi", tiny)
    assert (summary["n"], summary["requests"], sizes(summary, "label")) == (600, 3600, {"yes": 320, "no": 280})
    assert len(sizes(summary, "type")) == 6
    assert sum(sizes(summary, "type").values()) == 226  # 228 rows match, and two items are listed twice
    by_template = [
        100 * fmean(r["prediction"] == r["gold"] for r in records_of(summary) if r["template"] == name)
        for name in summary["templates"]
    ]
    assert len(by_template) == 6
    assert f"{fmean(by_template):.1f} ± {pstdev(by_template):.1f}" in cli.ok(
        "eval", "--task", "george-mamidi", "--model", tiny
    )


def test_george_mamidi_draws_published_shots_per_item_whatever_the_limit(cli, tiny, public_data):
    settings = ("--protocol", "published", "--shots", 3, "--limit", 4, "--prompt", "template-1")
    pool = find_task("george-mamidi").load(Settings(protocol="published")).shot_pool
    rng = np.random.default_rng(0)
    draws = [rng.choice(range(118), 3, replace=False) for _ in range(600)]
    for record in records_of(cli.eval("george-mamidi", tiny, *settings)):
        places = [record["prompt"].index(pool[index].utterance) for index in draws[int(record["item_id"]) - 1]]
        assert places == sorted(places)
        assert record["continuations"] == [" yes", " no"]


@pytest.mark.parametrize("name", ["flip", "flip-zh"])
def test_flip_is_balanced(name):
    content = tomllib.loads((ROOT / f"tasks/{name}.toml").read_text(encoding="utf-8"))
    pairs = content["pair"]
    assert "CANARY" in content["canary"]
    assert Counter(pair["maxim"] for pair in pairs) == dict.fromkeys(MAXIMS, 12)
    assert len({pair["utterance"] for pair in pairs}) == 48
    assert 16 <= sum(len(pair["flouting"]) >= len(pair["plain"]) for pair in pairs) <= 32


def test_a_model_that_ignores_context_cannot_pass_half_of_flip(cli, tiny, tmp_path):
    (tmp_path / "blind.txt").write_text("{utterance}\n{options}\nAnswer:")
    run = harness.load_run(cli.eval("flip", tiny, "--prompt", "blind.txt")["run_dir"])
    pairs = run.tables["pairs"].set_index("maxim")
    assert run.items.groupby("cluster").score.sum().max() <= 1
    assert pairs["both halves right"].max() == 0
    assert pairs["over-reading"]["overall"] == pytest.approx(run.groups["context"]["flouting"].accuracy)


@pytest.fixture
def hosted(tmp_path, monkeypatch):
    (tmp_path / "file.txt").write_bytes(b"data")
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Download(
            "set/file.txt", f"http://127.0.0.1:{server.server_port}/file.txt", hashlib.sha256(b"data").hexdigest()
        )
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_copy_replaced(hosted, tmp_path):
    assert hosted.read() == b"data"
    (tmp_path / "cache/set/file.txt").write_bytes(b"edited")
    assert hosted.read() == b"data"
    (tmp_path / "file.txt").unlink()
    assert hosted.read() == b"data"


def test_a_corrupt_or_missing_download_says_which_file_to_put_where(hosted, tmp_path):
    (tmp_path / "file.txt").write_bytes(b"something else")
    with pytest.raises(HarnessError, match="corrupt"):
        hosted.read()
    (tmp_path / "file.txt").unlink()
    with pytest.raises(HarnessError, match=f"Save {hosted.url} as {tmp_path}/cache/set/file.txt"):
        hosted.read()
    assert not (tmp_path / "cache/set/file.txt").exists()


def test_swordsman_is_mended_except_under_the_published_protocol(public_data):
    def with_radicals(protocol):
        items = find_task("swordsman").load(Settings(protocol=protocol)).items
        return sum(
            any("\u2e80" <= c <= "\u2fdf" for c in f"{i.context}{i.utterance}{i.speaker}{i.options}") for i in items
        )

    assert (with_radicals("default"), with_radicals("published")) == (0, 115)


@pytest.mark.slow
def test_a_chat_model_puts_most_of_its_probability_on_yes_and_no_in_either_case(cli, smol, public_data):
    summary = cli.eval("george-mamidi", smol, "--limit", 3, "--device", "cpu")
    assert summary["label_mass"] > 0.5
    record = records_of(summary)[0]
    assert record["logprobs"][0] == pytest.approx(
        np.logaddexp.reduce([record["spellings"][s] for s in ("yes", "Yes", "YES")])
    )
