"""The tutorial's commands give the output that it shows. Its one participant is a script in a browser."""

import re
import shlex
import shutil
from pathlib import Path

from conftest import ROOT, SMOL, need_model
from test_pages import saved

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def take_survey(page, name):
    page.goto(Path(name).resolve().as_uri() + "?participant=script")
    page.click("#start")
    for _ in range(16 + 2):
        shown = page.text_content("#item")
        page.keyboard.type(shown[-2] if shown[-2].isdigit() else "1")  # an attention check names a number
    saved(page, "answers/script.csv")


def test_the_tutorial_works_to_the_letter(cli, page):
    for model in ("EleutherAI/pythia-70m", "openai-community/gpt2", SMOL):
        need_model(model)
    shutil.copy(ROOT / "examples/items.csv", ".")
    printed = ""
    for kind, block in re.findall(r"```(sh|text)\n(.*?)```", TUTORIAL, re.DOTALL):
        for line in block.replace("\\\n", "").splitlines():
            if kind == "text":
                assert line == "..." or " ".join(line.split()) in " ".join(printed.split())
                continue
            words = [
                found for word in shlex.split(line)[1:] for found in (Path().glob(word) if "*" in word else [word])
            ]
            printed = cli.ok(*words)
            if printed.strip().endswith(".html") and words[0] == "survey":
                take_survey(page, printed.strip())
    assert "people" in cli.ok("table").lower()
