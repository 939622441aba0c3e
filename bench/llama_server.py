"""Inference time beside llama-server, on the same prompts and float32 weights.

python -m bench.llama_server swordsman george-5-shots    # with llama-server on the PATH, or in HARNESS_LLAMA_SERVER
"""

import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from urllib.request import Request, urlopen

import torch

from bench.inference import WORKLOADS, parse_options, run_harness
from bench.measure import in_new_process
from harness.core.records import Record
from harness.core.results import Cell, ColumnKind, Table
from harness.formats.terminal import print_tables


def serving(weights: Path) -> AbstractContextManager[str]:
    # One slot, since requests in sorted order then always find the longest shared prefix in its cache.
    options = f"--flash-attn on --parallel 1 --ctx-size 8192 --threads {torch.get_num_threads()}".split()
    program = os.environ.get("HARNESS_LLAMA_SERVER", "llama-server")
    start: Callable[..., AbstractContextManager[str]] = import_module("tests.server_process").serving
    return start(weights.parent, program, "--model", weights, *options)


def ask(url: str, records: Sequence[Record]) -> tuple[float, float]:
    """The seconds taken, and the share of requests in which it chooses the same label."""
    same, started = 0, time.perf_counter()
    for record in sorted(records, key=lambda record: str(record.prompt)):
        body = {"prompt": record.prompt, "n_predict": 1, "n_probs": 20, "temperature": 0, "cache_prompt": True}
        with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as response:
            top = json.load(response)["completion_probabilities"][0]["top_logprobs"]
        labels = {label.lower(): label for label in record.labels}
        same += (
            next(filter(None, (labels.get(entry["token"].strip().lower()) for entry in top)), None) == record.prediction
        )
    return time.perf_counter() - started, same / len(records)


def main() -> None:
    options, subject = parse_options(__doc__)
    rows: list[list[Cell]] = []
    with tempfile.TemporaryDirectory() as folder:
        import_module("tests.gguf_model").write_gguf(subject.model, weights := Path(folder, "model.gguf"))
        for name in options.workloads or ("swordsman", "george-5-shots"):
            workload = WORKLOADS[name]
            settings = workload.options | {"limit": round(workload.cpu_items * options.scale), "seed": options.seed}
            ours, records = in_new_process(run_harness, subject, workload.task, settings)
            with serving(weights) as url:
                seconds, same = ask(url.replace("/v1", "/completion"), records)
            rows.append([name, len(records), ours.seconds, seconds, seconds / ours.seconds, same])
    columns: dict[str, ColumnKind] = {"workload": "text", "requests": "count"}
    columns |= {"harness s": "number", "llama-server s": "number", "ratio": "number", "same answer": "percent"}
    print_tables([Table("llama-server", subject.model, columns, rows)])


if __name__ == "__main__":
    main()
