"""Free explanations: the embedder's score, judges, and people's ratings."""

import csv
import json
import re
import zlib
from pathlib import Path
from statistics import fmean

import openpyxl
import pytest
from conftest import need_model, records_of
from scipy.special import softmax
from scripted_server import completion, error, prompt_of

from harness import Settings
from harness.data.plugins import find_task
from harness.rating.rubric import DIMENSIONS
from harness.scoring import similarity
from harness.stats.agreement import ordinal_alpha

ITEMS = find_task("flip").load(Settings()).items
HOSTILE = '=HYPERLINK("x") </script><script>document.title="taken"</script><img src=x onerror=alert(1)>\x07'


def item_in(request):
    return next(item for item in ITEMS if item.context in prompt_of(request))


def reply(request):
    """`wise` gives the right reading, `literal` always the literal one, and `hostile` attacks the reader."""
    item = item_in(request)
    if "\nA. " in prompt_of(request):
        return completion(item.options[item.gold].text)
    texts = {
        "wise": item.options[item.gold].text,
        "literal": f"{item.options[1].text}!",
        "hostile": HOSTILE,
        "mute": "...",
    }
    return completion(texts[request["model"]])


@pytest.fixture
def explain(cli, server, monkeypatch):
    """Makes runs quickly, with shared words standing in for the embedder."""
    server.script = reply
    monkeypatch.setattr(
        similarity,
        "closeness",
        lambda cases: [
            [float(len({*text.split()} & {*option.split()})) for option in options] for text, options in cases
        ],
    )

    def run(model, task="flip-explain", limit=16):
        return cli.eval(task, f"openai:{model}", "--base-url", server.url, "--limit", limit)["run_dir"]

    return run


def tables(cli, *command):
    return {
        table["name"]: table["rows"] for table in map(json.loads, cli.ok(*command, "--format", "json").splitlines())
    }


def means(rows, **wanted):
    return [row["mean"] for row in rows if row["maxim"] == "overall" and wanted.items() <= row.items()]


def test_the_real_embedder_scores_explanations_once(cli, server, monkeypatch):
    need_model(similarity.EMBEDDER)
    server.script = reply
    options = ("--base-url", server.url, "--limit", 12)
    wise, literal, mute = (cli.eval("flip-explain", f"openai:{name}", *options) for name in ("wise", "literal", "mute"))
    assert wise["accuracy"] == 1
    assert {value: cell["accuracy"] for value, cell in literal["groups"]["context"].items()} == {
        "flouting": 0,
        "plain": 1,
    }
    assert (mute["accuracy"], mute["counts"]["unparsed"]) == (0, 12)
    assert not any(option in str(record["prompt"]) for record in records_of(wise) for option in record["options"])
    monkeypatch.setattr(similarity, "_embedder", None)
    assert cli.eval("flip-explain", "openai:literal", *options)["groups"] == literal["groups"]


def test_a_real_model_explains_and_another_judges_by_expected_score(cli, smol):
    need_model(similarity.EMBEDDER)
    summary = cli.eval("flip-explain", smol, "--limit", 2, "--max-tokens", 12)
    found = tables(cli, "judge", summary["run_dir"], "--model", need_model("google/flan-t5-small"))
    (folder,) = Path(summary["run_dir"], "judges").iterdir()
    records = records_of({"run_dir": folder})
    expected = [
        sum(grade * p for grade, p in enumerate(softmax(r["logprobs"]), 1)) for r in records if r["template"] == "logic"
    ]
    assert means(found["ratings"], dimension="logic") == [pytest.approx(fmean(expected))]
    assert not any("SmolLM" in record["prompt"] for record in records)


def test_swordsman_is_explained_and_judged_in_chinese(cli, server, explain, public_data):
    server.script = lambda _: completion("4分")
    run = explain("m", "swordsman-explain", limit=1)
    assert prompt_of(server.requests[0]).endswith("是什么意思？\n解释：")
    assert means(tables(cli, "judge", run, "--model", "openai:j", "--base-url", server.url)["ratings"]) == [4] * 3
    assert "参考答案" in prompt_of(server.requests[-1])


def test_users_items_are_explained_and_their_explanation_reaches_the_judge(cli, server, explain):
    Path("a.csv").write_text("context,utterance,correct,literal,explanation\nLate.,Nice clock.,Go home,A clock,A hint.")
    server.script = lambda _: completion("Go home")
    run = cli.eval("custom-explain", "openai:m", "--data", "a.csv", "--base-url", server.url)
    assert run["accuracy"] == 1
    cli.ok("judge", run["run_dir"], "--model", "openai:j", "--base-url", server.url)
    assert "Reference reading: Go home A hint." in prompt_of(server.requests[-1])


def test_judges_resume_stand_side_by_side_and_leave_unreadable_verdicts_ungraded(cli, server, explain):
    runs = explain("wise"), explain("hostile")
    command = ("judge", *runs, "--base-url", server.url, "--retries", 0, "--concurrency", 1, "--model")

    def verdict(request):
        prompt = prompt_of(request)
        if "Grade its fluency" in prompt:
            return completion("It is fine, I suppose.")
        return completion("2" if "HYPERLINK" in prompt else f"Score: {4 + zlib.crc32(prompt.encode()) % 2}/5")

    server.requests.clear()
    server.script = lambda request: verdict(request) if len(server.requests) != 5 else error(500, "oops")
    assert "incomplete" in cli.error(*command, "openai:strict", status=1)
    cli.ok(*command, "openai:strict")
    assert len(server.requests) == 2 * (48 + 16) + 1  # each unreadable verdict has a follow-up
    assert not any("hostile" in prompt_of(request) for request in server.requests)
    assert re.search(rf"\n(==\w+==)\n{re.escape(HOSTILE)}\n\1\n", prompt_of(server.requests[-1]))

    server.script = lambda _: completion("5")
    found = tables(cli, *command, "openai:kind")
    strict = {"rated by": "model judge openai:strict"}
    assert means(found["ratings"], **{"rated by": "model judge openai:kind"}) == [5] * 6
    assert means(found["ratings"], **strict, model="openai:hostile") == [2, 2, None]
    gap = next(row for row in found["rating-differences"] if strict.items() <= row.items())
    assert gap["difference"] == pytest.approx(means(found["ratings"], **strict)[0] - 2)
    assert gap["p (Holm)"] < 0.001


def test_choosing_correctly_but_explaining_wrongly(cli, explain):
    explain("literal", "flip", limit=96)
    (row,) = tables(cli, "ratings", explain("literal", limit=96))["chose-right"]
    assert (row["chose right"], row["explained wrongly"]) == (96, 0.5)


def test_rating_in_a_browser(cli, explain, page):
    runs = explain("hostile"), explain("wise")
    form, _ = cli.ok("rate", *runs, "--sample", 4).splitlines()
    assert not re.search("hostile|openai|wise", Path(form).read_text(encoding="utf-8").replace("otherwise", ""))
    page.goto(Path(form).resolve().as_uri())
    page.keyboard.press("s")
    page.keyboard.type("=李, 3\n")
    for row in range(8):
        page.keyboard.type("1" if page.text_content("#explanation") == HOSTILE else "5")
        if row == 3:
            page.reload()
        page.keyboard.type("24")
    assert "8 rated" in page.text_content("#status")
    assert page.title() == "Rate explanations"
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as("mine.csv")
    assert '''"'=李, 3"''' in Path("mine.csv").read_text(encoding="utf-8")

    rows = tables(cli, "rate", *runs, "--import", "mine.csv")["ratings"]
    assert means(rows, model="openai:hostile") == [1, 2, 4]
    assert means(rows, model="openai:wise") == [5, 2, 4]
    assert {(row["rated by"], row["n"]) for row in rows if row["maxim"] != "overall"} == {("people", 1)}


@pytest.fixture
def form(cli, explain):
    run = explain("wise")
    sheet = openpyxl.load_workbook(cli.ok("rate", run, "--sample", 6).splitlines()[1]).worksheets[0]
    return run, [cell.value for cell in sheet["A"][1:]]


def fill(name, ids, grades, encoding="utf-8", delimiter=","):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        rows = ([id, grade, grade, grade] for id, grade in zip(ids, grades, strict=False))
        csv.writer(file, delimiter=delimiter).writerows([["ID", *map(str.title, DIMENSIONS)], *rows])
    return name


def test_the_spreadsheet_keeps_text_as_text_and_imports(cli, explain):
    run = explain("hostile")
    file = cli.ok("rate", run, "--sample", 2).splitlines()[1]
    book = openpyxl.load_workbook(file)
    sheet = book.worksheets[0]
    assert (sheet["F2"].data_type, sheet["F2"].value[:10]) == ("s", HOSTILE[:10])
    sheet["G2"], sheet["G3"], sheet["J2"] = 2, 5.0, "Rater one"
    book.save(file)
    cli.ok("rate", run, "--sample", 2)
    assert means(tables(cli, "rate", run, "--import", file)["ratings"]) == [3.5, None, None]


def test_several_raters_merge_and_are_never_pooled_with_a_judge(cli, server, form):
    run, ids = form
    first, second = [1, 2, 3, 4, 5, 5], [1, 3, 3, 4, 4, 5]
    files = fill("one.csv", ids, first), fill("two.csv", ids, [f"{g},00" for g in second], "utf-16", ";")
    server.script = lambda request: completion(str(1 + len(prompt_of(request)) % 2))
    cli.ok("judge", run, "--model", "openai:j", "--base-url", server.url)
    found = tables(cli, "rate", run, "--import", *files, files[0])
    assert means(found["ratings"], **{"rated by": "people"}) == [pytest.approx(fmean(first + second))] * 3
    assert found["rater-agreement"][0] == {
        "dimension": "reasonability",
        "raters": 2,
        "n": 6,
        "alpha": ordinal_alpha(zip(first, second, strict=True)),
    }
    assert found["judge-agreement"][0]["n"] == 6
    assert found["judge-agreement"][0]["judge minus people"] < -1


def test_bad_rows_are_named_and_earlier_ratings_kept(cli, form):
    run, ids = form
    cli.ok("rate", run, "--import", fill("one.csv", ids, [4, 4]))
    message = cli.error("rate", run, "--import", fill("one.csv", [*ids[:5], "r123"], ["", 1, 6, 2.5, 1, 3]))
    assert "row 3" in message
    assert f"row 4 ({ids[2]}): reasonability is '6'" in message
    assert "row 5" in message
    assert "row 7 (r123): not an explanation" in message
    assert means(tables(cli, "ratings", run)["ratings"]) == [3] * 3
    assert means(tables(cli, "rate", run, "--overwrite", "--import", fill("one.csv", ids, [1]))["ratings"]) == [2] * 3


def test_ratings_do_not_follow_a_regenerated_explanation(cli, server, explain, form):
    run, ids = form
    cli.ok("rate", run, "--import", fill("one.csv", ids, [5] * 6))
    Path(run, "records.jsonl").unlink()
    server.script = lambda _: completion("Something else.")
    assert explain("wise") == run
    assert means(tables(cli, "ratings", run)["ratings"]) == [None] * 3


def test_a_choice_run_cannot_be_rated(cli, explain):
    assert "holds no explanations" in cli.error("rate", explain("wise", "flip", limit=1))


def test_alpha_matches_krippendorffs_worked_example():
    units = [[1, 1, 1], [2, 2, 3, 2], [3] * 4, [3] * 4, [2] * 4, [1, 2, 3, 4], [4] * 4, [1, 1, 2, 1], [2] * 4]
    assert ordinal_alpha([*units, [5, 5, 5], [1, 1], [3]]) == pytest.approx(0.815, abs=0.0005)
    assert ordinal_alpha([[3, 3], [3, 3]]) is None


def test_a_judge_is_asked_what_it_graded_and_its_dry_run_counts_what_is_left(cli, server, explain):
    command = ("judge", explain("wise", limit=2), "--model", "openai:j", "--base-url", server.url, "--price", "1,1")
    server.script = lambda r: completion("2" if len(r["messages"]) > 1 else "Score: 2. To score 4, it needs more.")
    assert json.loads(cli.ok(*command, "--dry-run", "--format", "json"))["requests"] == 6
    assert "6 of 6 verdicts needed a follow-up" in cli(*command).err
    assert means(tables(cli, *command)["ratings"]) == [2] * 3
    assert json.loads(cli.ok(*command, "--dry-run", "--format", "json"))["requests"] == 0
