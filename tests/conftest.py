import gc
import json
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from harness.cli import main
from harness.data.downloads import DataUnavailable

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # parallel workers would fight over the cores
for folder in {"HARNESS_DATA_DIR", "HARNESS_REFERENCE_DIR"} & os.environ.keys():
    os.environ[folder] = str(Path(os.environ[folder]).resolve())  # tests change directory

ROOT = Path(__file__).parent.parent
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Cli:
    """Runs the command line in this process, from an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        self.capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *self.capsys.readouterr())

    def ok(self, *arguments):
        outcome = self(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def eval(self, task, model, *arguments):
        return json.loads(self.ok("eval", "--task", task, "--model", model, "--format", "json", *arguments))

    def error(self, *arguments, status=2):
        outcome = self(*arguments)
        assert outcome.status == status, outcome
        assert "Traceback" not in outcome.err
        return outcome.err[outcome.err.rindex("error: ") :]


def records_of(summary):
    with Path(summary["run_dir"], "records.jsonl").open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def out_of_reach(reason):
    """Skip on a developer's machine, but never in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def need_data(*tasks):
    from harness import Settings
    from harness.data.plugins import find_task

    try:
        for task in tasks:
            find_task(task).load(Settings(shots=1))
    except DataUnavailable as error:
        out_of_reach(str(error))


def need_model(name):
    from harness import HarnessError
    from harness.backends.local.checkpoint import Checkpoint

    try:
        assert Checkpoint(name).parameters
    except HarnessError as error:
        out_of_reach(str(error))
    return name


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Unloading a model collects garbage, which need not walk through every library each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(capsys)


@pytest.fixture(scope="session")
def public_data():
    need_data("swordsman", "george-mamidi")


@pytest.fixture(scope="session")
def smol():
    return need_model(SMOL)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny random Llama with a byte-level tokenizer and a chat template."""
    import tiny_models

    return tiny_models.save(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def server(monkeypatch):
    """A scripted OpenAI-compatible server. Set its `script` to decide the responses."""
    from scripted_server import Server

    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("harness.backends.api.session.FIRST_WAIT", 0.002)
    monkeypatch.setattr("harness.backends.api.batches.FIRST_POLL", 0.002)
    with Server() as running:
        yield running


@pytest.fixture
def command(server):
    return ["eval", "--task", "flip", "--model", "openai:m", "--base-url", server.url]


@pytest.fixture
def ask(cli, command):
    return lambda *options: json.loads(cli.ok(*command, "--format", "json", *options))


@pytest.fixture(scope="session")
def reference():
    """Others' published outputs and schemas, which are not part of this project."""
    if "HARNESS_REFERENCE_DIR" not in os.environ:
        out_of_reach("HARNESS_REFERENCE_DIR is not set")
    return Path(os.environ["HARNESS_REFERENCE_DIR"])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        out_of_reach("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, request):
    """A page in headless Chromium, on a phone if its parameter says so. A script error fails the test."""
    phone = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
    context, errors = browser.new_context(**phone if getattr(request, "param", "") == "phone" else {}), []
    context.on("weberror", lambda error: errors.append(error.error))
    yield context.new_page()
    context.close()
    assert not errors
