"""Whole-command time and peak memory of every command and of the Python API, on small and large inputs.

python -m bench.commands [start-up] [models] [hosted] [scaling] [analysis]
"""

import argparse
import csv
import json
import random
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.hosted import start_server
from bench.measure import in_new_process, time_command
from harness.core.results import Cell, ColumnKind, Table
from harness.formats.terminal import print_tables

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
JSON = "--format json"


def write_items(path: Path, count: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(5000)]
    with path.open("w", newline="") as file:
        rows = ([" ".join(rng.choices(words, k=size)) for size in (20, 8, 6, 6, 6, 6)] for _ in range(count))
        header = ["context", "utterance", "correct", "literal", "distractor1", "distractor2"]
        csv.writer(file).writerows([header, *rows])


def write_tiny_model(folder: Path) -> None:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", vocab_size=49152, **shape)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)


def start_up(folder: Path) -> Iterator[str]:
    yield from ("--help", "tasks", f"eval --task swordsman --model {SMOL} --dry-run")
    yield "eval --task circa --model openai:gpt-4o --dry-run"


def models(folder: Path) -> Iterator[str]:
    yield from [f"eval --task flip --model {SMOL} {JSON}"] * 2  # the second time, everything is stored
    yield f"eval --task flip --model {SMOL} --scoring likelihood {JSON}"
    yield f"import harness; harness.evaluate('flip', '{SMOL}', scoring='likelihood', output='api')"
    yield f"eval --task flip-explain --model {SMOL} --limit 32 {JSON}"


def hosted(folder: Path) -> Iterator[str]:
    """The server answers at once, so these are the tool's own seconds."""
    url = start_server(latency=0)
    server = f"--model openai:m --base-url {url} --price 1,1"
    for task in ("flip", "imppres"):
        yield from [f"eval --task {task} {server} {JSON}"] * 2
        yield f"import harness; harness.evaluate('{task}', 'openai:m', base_url='{url}', output='api')"
    yield f"eval --task swordsman {server} --max-cost 100 --samples 5 --temperature 1 {JSON}"
    yield f"eval --task flip,swordsman {server} --hide default --hide context --shots 0 --shots 2 --output grid"
    yield "table grid"
    yield f"eval --task flip-explain {server} {JSON}"
    (run,) = (path.relative_to(folder) for path in folder.glob("results/flip-explain/*"))
    yield from (f"judge {run} {server}", f"rate {run}", f"ratings {run}")
    yield f"import harness; harness.evaluate('flip-explain', 'openai:m', judge='openai:other', base_url='{url}')"


def scaling(folder: Path) -> Iterator[str]:
    in_new_process(write_tiny_model, folder / "tiny")
    for model in ("baseline:lexical", "tiny"):
        yield f"eval --task circa --model {model} {JSON}"
    for count in (300, 30_000, 300_000):
        in_new_process(write_items, folder / f"{count}.csv", count)
        yield f"eval --task custom --data {count}.csv --model baseline:longest --output {count} {JSON}"
        if count < 300_000:
            yield f"import harness; harness.evaluate('custom', 'baseline:longest', data='{count}.csv', output='api')"
            yield f"survey --task custom --data {count}.csv --limit 10000"
    yield f"eval --task custom --data 30000.csv --model tiny --scoring likelihood --limit 3000 {JSON}"


def analysis(folder: Path) -> Iterator[str]:
    for task in ("george-mamidi", "swordsman"):
        yield from (f"eval --task {task} --model baseline:lexical {JSON}", f"audit --task {task}")
    yield f"eval --task swordsman --model baseline:longest {JSON}"
    first, second = (path.relative_to(folder) for path in folder.glob("results/swordsman/*"))
    yield from ("leaderboard", f"compare {first} {second}", "report --items", f"export {first}")
    yield from (f"study {name}" for name in ("lexical", "discourse", "modal", "commands"))


def main() -> None:
    groups = {"start-up": start_up, "models": models, "hosted": hosted, "scaling": scaling, "analysis": analysis}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"default: all of {', '.join(groups)}")
    rows: list[list[Cell]] = []
    for group in parser.parse_args().groups or groups:
        with tempfile.TemporaryDirectory() as name:
            for command in groups[group](folder := Path(name)):
                python = command.startswith("import")
                timed = time_command(["-c", command] if python else ["-m", "harness", *shlex.split(command)], folder)
                inference = json.loads(timed.output)["seconds"]["inference"] if command.endswith(JSON) else None
                rows.append([command.removesuffix(JSON)[:90], timed.seconds, inference, timed.memory])
                print(*rows[-1], flush=True)
    columns: dict[str, ColumnKind] = {"command": "text", "seconds": "number", "inference s": "number", "GiB": "number"}
    print_tables([Table("commands", "Whole commands", columns, rows)])


if __name__ == "__main__":
    main()
