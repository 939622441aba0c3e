"""Whole-command time and peak memory of every command and of the Python API, on small and large inputs.

python -m bench.commands [start-up] [models] [scaling] [analysis]
"""

import argparse
import csv
import json
import random
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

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


def models(folder: Path) -> Iterator[str]:
    for model in (
        SMOL,
        SMOL,
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "openai-community/gpt2-medium",
        "google/flan-t5-base",
    ):
        yield f"eval --task flip --model {model} {JSON}"  # the second time, everything is stored
    yield f"import harness; harness.evaluate('flip', '{SMOL}', output='api')"
    yield f"eval --task flip-explain --model {SMOL} --limit 32 {JSON}"
    (run,) = (path.relative_to(folder) for path in folder.glob("results/flip-explain/*"))
    yield from (f"judge {run} --model {SMOL}", f"rate {run}", f"ratings {run}")


def scaling(folder: Path) -> Iterator[str]:
    in_new_process(write_tiny_model, folder / "tiny")
    for model in ("baseline:lexical", "tiny"):
        for limit in ("--limit 8248", ""):
            yield f"eval --task circa --model {model} {limit} --output circa{len(limit)} {JSON}"
    for count in (30_000, 300_000):
        in_new_process(write_items, folder / f"{count}.csv", count)
        yield f"eval --task custom --data {count}.csv --model baseline:longest --output {count} {JSON}"


def analysis(folder: Path) -> Iterator[str]:
    for task in ("george-mamidi", "swordsman"):
        yield from (f"eval --task {task} --model baseline:lexical {JSON}", f"audit --task {task}")
    yield f"eval --task swordsman --model baseline:longest {JSON}"
    first, second = (path.relative_to(folder) for path in folder.glob("results/swordsman/*"))
    yield from ("leaderboard", f"compare {first} {second}", "report --items", f"export {first}")
    yield from (f"study {name}" for name in ("lexical", "discourse", "modal", "commands"))


def main() -> None:
    groups = {"start-up": start_up, "models": models, "scaling": scaling, "analysis": analysis}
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
