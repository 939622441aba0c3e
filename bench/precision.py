"""How often bfloat16 gives the float32 answer, here and in lm-eval. It takes the options of bench.inference.

python -m bench.precision --model random-7b --device cuda
"""

from dataclasses import replace

from bench.inference import agreement, load, parse_options, run_harness, run_lm_eval
from harness.core.results import Cell, Table
from harness.formats.terminal import print_tables

ITEMS = {"swordsman": 60, "george-mamidi": 200}


def main() -> None:
    options, subject = parse_options(__doc__)
    half = replace(subject, dtype="bfloat16")
    trials = {}
    for task, items in ITEMS.items():
        ours, records = run_harness(half, task, {"limit": round(items * options.scale)})
        trials[task] = {"harness": ours, "lm-eval": run_lm_eval(half, records, 8)}
    load(half)[0].float()  # the very same weights, which a second load of a random model would not give
    rows: list[list[Cell]] = []
    for task, items in ITEMS.items():
        exact, records = run_harness(half, task, {"limit": round(items * options.scale)})
        rows += [
            [task, len(records), tool, *agreement(t.answers, exact.answers, records)]
            for tool, t in trials[task].items()
        ]
    title = f"{subject.model} on {subject.device}: bfloat16 against float32"
    print_tables(
        [
            Table(
                "precision",
                title,
                {
                    "task": "text",
                    "requests": "count",
                    "tool": "text",
                    "same answer": "percent",
                    "largest gap": "number",
                },
                rows,
            )
        ]
    )


if __name__ == "__main__":
    main()
