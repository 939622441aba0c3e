"""--dry-run: what a command would ask, and what that would cost."""

import json
from collections import Counter
from typing import TYPE_CHECKING

from harness.core.requests import Job, rough_tokens
from harness.core.results import Cell, Table
from harness.formats.tables import dollars, printable, to_dicts

if TYPE_CHECKING:
    from harness.runs.evaluation import Evaluation

_EXAMPLES, _WIDTH = 4, 40
DRY_RUN_HELP = "show the first prompt, the requests that are not yet stored, and their price"


def print_plan(evaluation: "Evaluation", style: str) -> None:
    job, pending, prompt = evaluation.job, evaluation.pending(), evaluation.preview()
    items, tokens = len(job.items), sum(rough_tokens(request.prompt) for request in pending)
    server = evaluation.server
    cost = server.price_range(job, pending) if server else None
    if style == "json":
        sizes = {"items": items, "all_requests": len(job.requests), "requests": len(pending)}
        estimates = {"estimated_input_tokens": tokens, "estimated_cost": cost}
        read = {"language": job.language, "notes": job.notes, "data": {t.name: to_dicts(t) for t in _as_read(job)}}
        names = {"task": job.task.name, "model": evaluation.name}
        print(json.dumps({**names, **sizes, **estimates, **read, "prompt": prompt}))
        return
    from harness.formats.terminal import print_tables

    print_tables(_as_read(job))
    of_all = f" still to ask of {len(job.requests):,}" * (len(pending) < len(job.requests))
    lines = [
        f"{job.task.name} on {evaluation.name}: {items:,} items, {len(pending):,} requests{of_all}, "
        f"roughly {tokens:,} input tokens."
    ]
    if server and server.prices and cost:
        lines.append(
            f"At {server.prices.source}, that costs from {dollars(cost[0])} with short replies to {dollars(cost[1])} "
            "if each fills its token limit. Second tries come on top."
        )
    elif server:
        lines.append("The price of this model is not known. Give it with --price IN,OUT.")
    print(printable("\n".join([*lines, *job.notes, f"The first prompt:\n\n{prompt}\n"])))


def _as_read(job: Job) -> list[Table]:
    """How a user's table was understood."""
    from harness.scoring.chance import offered_by_all
    from harness.scoring.groups import grouped

    items, columns = job.benchmark.items, job.benchmark.columns
    if not columns:
        return []
    golds = Counter(item.options[item.gold].text for item in items)
    classes = offered_by_all(items)
    counts: list[list[Cell]] = [["class", text, golds[text]] for text in classes if golds.keys() <= classes.keys()]
    counts += [["maxim", maxim, len(own)] for maxim, own in grouped(items).get("maxim", {}).items()]
    examples: list[list[Cell]] = [
        [
            *(_short(text) for text in (item.context, " ".join([item.utterance, *item.extra.values()]))),
            _short(item.options[item.gold].text),
            " | ".join(_short(option.text) for option in item.options if option.role != "correct"),
        ]
        for item in items[:: max(len(items) // _EXAMPLES, 1)][:_EXAMPLES]
    ]
    parts = ("context", "utterance or question", "right answer", "other options")
    tables = [
        Table("columns", "How the columns were taken", {"field": "text", "your column": "text"}, [*columns.items()]),
        Table("counts", "Counts", {"by": "text", "value": "text", "items": "count"}, counts),
        Table("examples", "A few items", dict.fromkeys(parts, "text"), examples),
    ]
    return [table for table in tables if table.rows]


def _short(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"
