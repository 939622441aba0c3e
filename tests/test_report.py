"""The HTML report in a real browser, and the figures."""

import math
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import records_of
from playwright.sync_api import expect
from scripted_server import completion
from test_leaderboard import FLIP, HOSTILE, make  # noqa: F401

from harness import Settings, Table
from harness.data.plugins import find_task
from harness.formats.tables import one_line

# ruff: noqa: F811


def visit(page, cli, *arguments):
    cli.ok("report", *arguments)
    page.goto(Path("report.html").resolve().as_uri())


def test_sorting_filtering_and_opening_an_item(cli, make, page):
    make("b-70")
    make("a-31", "--scoring", "generate")
    (make("c-40") / "records.jsonl").unlink()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit(page, cli, "--items")

    names = page.locator(".ranking .name")
    expect(names).to_have_text(["b-70", "c-40", "a-31"])
    for header, order in (("model", "abc"), ("model", "cba"), ("accuracy", "bca"), ("accuracy", "acb")):
        page.locator(".ranking th button", has_text=header).click()
        assert "".join(name[0] for name in names.all_text_contents()) == order
    bar, track = (page.locator(f".ranking tbody tr:last-child .{part}").bounding_box() for part in ("bar", "track"))
    assert bar["width"] / track["width"] == pytest.approx(70 / 96, abs=0.01)
    expect(page.locator("h3")).to_have_text(["Accuracy by maxim", "Correct, literal or distractor", "Position bias"])

    def shows(items):
        expect(page.locator("output")).to_contain_text(f"{len(items)} of 96 items")
        expect(page.locator(".item .id")).to_have_text([item.id for item in items[:25]])

    page.get_by_text("Browse the items").click()
    shows(FLIP)
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".item .id").first).to_have_text(FLIP[25].id)
    page.select_option("[name=outcome]", "wrong")
    shows(FLIP[31:])
    page.select_option("[name=model]", "every")
    shows(FLIP[70:])
    page.select_option("[name=model]", label="c-40")
    page.select_option("[name=outcome]", "literal")
    shows([item for item in FLIP[40:] if item.groups["context"] == "flouting"])
    page.select_option("[name=outcome]", "")
    page.check("[name=disagree]")
    shows(FLIP[31:70])
    item = FLIP[50]
    page.select_option("[name=group]", f"maxim: {item.groups['maxim']}")
    shows([other for other in FLIP[31:70] if other.groups["maxim"] == item.groups["maxim"]])
    page.fill("[name=text]", item.context.splitlines()[0].upper())
    page.locator(".item > summary", has_text=item.id).click()

    expect(page.locator(".passage")).to_contain_text(item.context)
    expect(page.locator(".options .gold")).to_have_text(f"{item.options[item.gold].text} ✓")
    options = [text.removesuffix(" ✓") for text in page.locator(".options li").all_text_contents()]
    best, _, writer = (row.locator(".share").all_text_contents() for row in page.locator(".answers tbody tr").all())
    assert best[options.index(item.options[item.gold].text)] == f"{100 / (1 + 3 * math.exp(-2)):.0f}"
    literal = next(options.index(option.text) for option in item.options if option.role == "literal")
    assert writer[literal] == "100"
    expect(page.locator(".replies .muted")).to_have_text([f"read as option {literal + 1}"] * 4)
    expect(page.locator(".answers")).to_contain_text("no records")
    assert requests == [page.url]


def test_hostile_text_stays_text_and_fits_a_phone_in_the_dark(cli, make, page):
    make(HOSTILE, "--scoring", "generate", task="flip-zh")
    make(HOSTILE, "--limit", 1)
    make("flaky-5")
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit(page, cli, "--items", "--title", HOSTILE)
    section = page.locator("section", has=page.get_by_role("heading", name="flip-zh", exact=True))
    section.get_by_text("Browse the items").click()
    section.locator("[name=outcome]").select_option("unanswered")
    expect(section.locator(".item")).to_have_count(1)
    section.locator(".item > summary").click()
    expect(section.locator(".reply").first).to_have_text(f"{HOSTILE}\n[Asked which answer that was:] {HOSTILE}")
    assert section.locator(".ranking .name").text_content() == page.title() == one_line(HOSTILE)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 28)"


def test_the_default_report_holds_no_benchmark_text_or_paths_but_has_ratings(cli, make, monkeypatch, tmp_path):
    make("m-40", "--scoring", "generate")
    (make("m-41") / "run.json").write_text("{")
    ratings = Table("ratings", "Ratings from 1 to 5", {"maxim": "text", "mean": "number"}, [["overall", 4.25]])
    monkeypatch.setattr("harness.report.page.rating_tables", lambda runs, **_: [ratings])
    cli.ok("report", tmp_path / "results")
    html = Path("report.html").read_text(encoding="utf-8")
    assert not any(item.utterance in html for item in FLIP)
    assert "application/gzip" not in html and str(tmp_path) not in html
    assert all(text in html for text in ("Ratings from 1 to 5", "4.250", "both halves right", "1 damaged"))


def test_figures_keep_names_as_text(cli, make):
    make("$a^$ <b>&amp; 模型-48", "--limit", 24)
    cli.ok("report", "--figures", "figures")
    for chart in ("accuracy", "by-maxim", "choices", "positions"):
        file = Path("figures", f"flip-sample-of-24-{chart}.svg")
        assert "$a^$ <b>&amp; 模型-48" in ElementTree.parse(file).getroot().itertext()
        assert file.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_items_are_quoted_in_their_own_words_whatever_the_prompt(cli, server, page, public_data):
    server.script = lambda _: completion("yes")
    summary = cli.eval("george-mamidi", "openai:m", "--base-url", server.url, "--limit", 3, "--shots", 1)
    ids = {record["item_id"] for record in records_of(summary)}
    items = [item for item in find_task("george-mamidi").load(Settings()).items if item.id in ids]
    visit(page, cli, "--items")
    page.get_by_text("Browse the items").click()
    expect(page.locator(".preview")).to_have_text([f"{item.context}\n{item.utterance}" for item in items])
