"""Revisions, series of checkpoints, adapters and borrowed tokenizers."""

import gc
import hashlib
import json
import os
import subprocess
import sys
import threading
import weakref
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import peft
import pytest
import tiny_models
import torch
from conftest import ROOT, records_of

import harness
from harness.backends.local import loading

FLIP = ("--task", "flip", "--limit", 2, "--format", "json")


def logprobs(summary):
    return [value for record in records_of(summary) for value in record["logprobs"]]


def in_memory(model):
    return logprobs({"run_dir": harness.evaluate("flip", model, tiny_models.tokenizer(), limit=2).path})


def lora(base, seed):
    model = tiny_models.build()
    model.name_or_path = str(base)
    torch.manual_seed(seed)
    return peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False))


def test_an_adapter_is_scored_on_its_base_and_keyed_on_both(cli):
    base = tiny_models.save(Path("base").resolve())
    (adapted := lora(base, 1)).save_pretrained("tuned")
    first = cli.eval("flip", "tuned", "--limit", 2)
    assert logprobs(first) == pytest.approx(in_memory(adapted), abs=1e-3)
    assert logprobs(first) != pytest.approx(logprobs(cli.eval("flip", base, "--limit", 2)), abs=1e-2)
    lora(base, 2).save_pretrained("tuned")
    second = cli.eval("flip", "tuned", "--limit", 2)
    tiny_models.save(base, tiny_models.build(seed=5))
    assert len({first["run_dir"], second["run_dir"], cli.eval("flip", "tuned", "--limit", 2)["run_dir"]}) == 3

    config = Path("tuned/adapter_config.json")
    config.write_text(config.read_text().replace('"q_proj"', '"k_proj"'))
    assert "missing adapter keys" in cli.error("eval", *FLIP, "--model", "tuned")
    base.rename("moved")
    assert "its base model was not found" in cli.error("eval", *FLIP, "--model", "tuned")


def test_a_series_borrows_a_tokenizer_holds_one_model_at_a_time_and_sorts_by_number(cli, tiny, monkeypatch):
    for step in (1000, 200, 30):
        tiny_models.build(seed=step).save_pretrained(f"run/checkpoint-{step}")
    series = sorted(Path("run").iterdir())
    assert "with --tokenizer" in cli.error("eval", *FLIP, "--model", series[0])
    held, load = [], loading.load_model

    def watched(*arguments):
        gc.collect()
        assert not any(model() for model in held)
        held.append(weakref.ref(model := load(*arguments)))
        return model

    monkeypatch.setattr(loading, "load_model", watched)
    runs = [json.loads(line) for line in cli.ok("eval", *FLIP, "--model", *series, "--tokenizer", tiny).splitlines()]
    assert logprobs(runs[0]) == pytest.approx(in_memory(tiny_models.build(seed=1000)), abs=1e-4)
    Path("a.toml").write_text(f'tasks = "flip"\nlimit = 2\nmodels = "run/checkpoint-*"\ntokenizer = "{tiny}"')
    assert [run.run_dir for run in harness.run("a.toml").runs] == [run["run_dir"] for run in runs]
    assert len(held) == 3
    rows = json.loads(cli.ok("curve", "--x", "step", "--format", "json"))["rows"]
    assert [(row["series"], row["step"]) for row in rows if row["value"] == "overall"] == [
        ("run, logits", n) for n in (30, 200, 1000)
    ]


class Hub(BaseHTTPRequestHandler):
    """Serves hub/OWNER/NAME/REVISION/ as the Hub serves a revision's files."""

    def do_HEAD(self):
        is_listing = self.path.startswith("/api/")
        owner, name, _, revision, *file = [
            *self.path.partition("?")[0].removeprefix("/api/models").split("/")[1:],
            "",
            "",
        ]
        commits = {
            hashlib.sha1(str(path).encode()).hexdigest(): path for path in (self.server.root / owner / name).iterdir()
        }
        commit = next((commit for commit, path in commits.items() if (revision or "main") in (commit, path.name)), None)
        path = commit and commits[commit] / "/".join(filter(None, file))
        if is_listing and commit:
            files = [
                {"type": "file", "path": p.name, "rfilename": p.name, "size": 1, "oid": "0"}
                for p in commits[commit].iterdir()
            ]
            listed = (
                files * path.is_dir()
                if "/tree/" in self.path
                else {"id": f"{owner}/{name}", "sha": commit, "siblings": files}
            )
            content = json.dumps(listed).encode()
        else:
            content = path.read_bytes() if path and path.is_file() else None
        self.send_response(404 if content is None else 200)
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound" if commit else "RevisionNotFound")
        self.send_header("X-Repo-Commit", commit or "")
        self.send_header("ETag", f'"{hashlib.sha256(content or b"").hexdigest()}"')
        self.send_header("Content-Length", len(content or b""))
        self.end_headers()
        if self.command == "GET":
            self.server.fetched.append(self.path)
            self.wfile.write(content or b"")

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


def test_revisions_and_adapters_from_a_hub_leave_the_disk_as_it_was(cli):
    for revision, seed in (("main", 0), ("step8", 8), ("step16", 16)):
        tiny_models.save(Path("hub/lab/tiny", revision), tiny_models.build(seed=seed))
    lora("lab/tiny", 1).save_pretrained("hub/lab/tuned/main", save_embedding_layers=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.root, hub.fetched = Path("hub").resolve(), []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        models = ["lab/tiny@step8", "lab/tiny@step99", "lab/tiny@step16", "lab/tuned"]
        command = ["eval", *map(str, FLIP), "--delete-downloads", "--model", *models]
        # The library reads its address once, so this takes a process of its own. It runs the command twice.
        program = f"from harness.cli import main; main({command}); main({command})"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": "cache",
            "PYTHONPATH": str(ROOT),
        }
        done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
        hub.shutdown()
    runs = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(run["model"], run["step"]) for run in runs] == [(models[0], 8), (models[2], 16), (models[3], None)] * 2, (
        done.stderr
    )
    assert "lab/tiny has no revision step99" in done.stderr
    for run, model in zip(runs, (tiny_models.build(seed=8), tiny_models.build(seed=16), lora("", 1)), strict=False):
        assert logprobs(run) == pytest.approx(in_memory(model), abs=1e-3)
    assert sum(path.endswith("model.safetensors") for path in hub.fetched) == 4  # none for the second command
    assert [path.name for path in Path("cache").rglob("*.safetensors")] == ["model.safetensors"]  # the adapter's base
