"""The rating page and the survey page, in a real browser."""

import csv
import json
from pathlib import Path

import pytest
from respondents import FLIP
from test_explanations import HOSTILE, explain, means, tables  # noqa: F401

BOTH = pytest.mark.parametrize("form", ["rating", "survey"], indirect=True)


@pytest.fixture
def form(cli, request):
    if request.param == "rating":
        run = request.getfixturevalue("explain")("wise")
        return Path(cli.ok("rate", run, "--sample", 4).splitlines()[0]).resolve().as_uri()
    return Path(cli.ok("survey", "--task", "flip", "--limit", 8).strip()).resolve().as_uri()


def sign_in(page, address, name):
    page.goto(address)
    page.fill("#name", name)
    page.keyboard.press("Enter")


def answer(page, key="2"):
    """Finishes the row in view."""
    page.keyboard.type(key * page.locator("fieldset").count())


def saved(page, name="saved.csv"):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(name)
    with Path(name).open(encoding="utf-8-sig") as file:
        return [row[4:] for row in list(csv.reader(file))[1:] if any(row[4:])]


@BOTH
def test_a_second_person_starts_afresh_and_the_first_loses_nothing(page, form):
    sign_in(page, form, "Rater 12")
    answer(page)
    answer(page)
    first = saved(page)
    sign_in(page, form, "Rater 3")
    assert saved(page) == []
    answer(page, "4")
    page.reload()
    page.click("text=Continue as Rater 12")
    assert page.text_content("#status").startswith("3 of")
    assert (saved(page), len(first)) == (first, 2)


@BOTH
def test_an_older_tab_does_not_erase_a_newer_ones_work(page, form):
    sign_in(page, form, "Ana")
    sign_in(newer := page.context.new_page(), form, "ana")
    answer(newer)
    answer(newer)
    page.locator("#status", has_text="Finished: 2").wait_for()
    page.click("#unfinished")
    answer(page)
    assert len(saved(page)) == len(saved(newer)) == 3


@BOTH
@pytest.mark.parametrize("page", ["phone"], indirect=True)
def test_on_a_phone_a_double_tap_answers_once_and_the_next_row_starts_on_screen(page, form):
    sign_in(page, form, "Ana")
    for fieldset in page.locator("fieldset").all()[:-1]:
        fieldset.locator("button").first.tap()
    last = page.locator("fieldset").last.locator("button").last
    last.tap(trial=True)
    box = last.bounding_box()
    page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
    assert page.evaluate("scrollY") == 0
    page.evaluate("document.querySelectorAll('#row button').forEach(button => button.click())")  # wherever it lands
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len(saved(page)) == 1
    assert "not complete" in page.text_content("#notice")


@pytest.mark.parametrize("form", ["rating"], indirect=True)
def test_grades_stay_on_their_row_in_any_order_and_skipped_rows_are_found(page, form):
    sign_in(page, form, "Ana")
    page.keyboard.press("ArrowRight")
    for dimension, grade in ((2, 5), (0, 1), (1, 3)):
        page.locator("fieldset").nth(dimension).locator(f"[value='{grade}']").click()
    assert saved(page) == [["1", "3", "5"]]
    answer(page)
    answer(page)
    assert page.text_content("#status") == "1 of 4. Finished: 3."


def test_ratings_are_blind_and_a_name_survives_another_encoding(cli, explain, page):  # noqa: F811
    runs = explain("hostile"), explain("wise")
    form, _ = cli.ok("rate", *runs, "--sample", 4).splitlines()
    assert not any(
        name in Path(form).read_text(encoding="utf-8").replace("otherwise", "") for name in ("hostile", "wise")
    )
    sign_in(page, Path(form).resolve().as_uri(), "=李, 3")
    for _ in range(8):
        page.keyboard.type("124" if page.text_content("#explanation") == HOSTILE else "524")
    assert (page.title(), "All done" in page.text_content("#notice")) == ("Rate explanations", True)
    saved(page, "mine.csv")
    text = Path("mine.csv").read_text(encoding="utf-8-sig")
    assert '''"'=李, 3"''' in text
    Path("again.csv").write_text(text, encoding="gbk")

    found = tables(cli, "rate", *runs, "--import", "mine.csv", "again.csv")
    assert means(found["ratings"], model="openai:hostile") == [1, 2, 4]
    assert means(found["ratings"], model="openai:wise") == [5, 2, 4]
    assert "rater-agreement" not in found


def test_a_page_speaks_its_tasks_language(cli, page):
    sign_in(page, Path(cli.ok("survey", "--task", "flip-zh").strip()).resolve().as_uri(), "李")
    assert not any(map(str.isascii, filter(str.isalpha, page.inner_text("body"))))


def test_participants_from_prolific_get_their_true_score(cli, page):
    address = Path(cli.ok("survey", "--task", "flip", "--limit", 8).strip()).resolve().as_uri()
    seen = []
    for number in (1, 2):
        page.goto(f"{address}?PROLIFIC_PID=5f{number}&STUDY_ID=9&list={number}")
        assert not page.is_visible("#name")
        page.click("#start")
        for _ in range(6):
            shown, options = page.text_content("#item"), page.locator("#row button").all_text_contents()
            if item := next((item for item in FLIP if item.context in shown), None):
                seen.append((number, item.cluster))
                page.keyboard.type(next(text[0] for text in options if item.options[item.gold].text in text))
            else:
                page.keyboard.type(shown[-2])
        saved(page, f"{number}.csv")
    assert len(set(seen)) == 8  # nobody saw both halves of a pair
    run = json.loads(cli.ok("survey", "--task", "flip", "--import", "1.csv", "2.csv", "--format", "json"))
    assert (run["model"], run["n"], run["accuracy"]) == ("people", 8, 1)
    assert '"5f1"' not in Path(run["run_dir"], "run.json").read_text()
