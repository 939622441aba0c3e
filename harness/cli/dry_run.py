"""--dry-run: what a command would ask, and what that would cost."""

import json
from typing import TYPE_CHECKING

from harness.core.requests import rough_tokens
from harness.formats.tables import dollars, printable

if TYPE_CHECKING:
    from harness.runs.evaluation import Evaluation

DRY_RUN_HELP = "show the first prompt, the requests that are not yet stored, and their price"


def print_plan(evaluation: "Evaluation", style: str) -> None:
    job, pending, prompt = evaluation.job, evaluation.pending(), evaluation.preview()
    items, tokens = len(job.items), sum(rough_tokens(request.prompt) for request in pending)
    server = evaluation.server
    cost = server.price_range(job, pending) if server else None
    if style == "json":
        sizes = {"items": items, "all_requests": len(job.requests), "requests": len(pending)}
        estimates = {"estimated_input_tokens": tokens, "estimated_cost": cost}
        print(json.dumps({"task": job.task.name, "model": evaluation.name, **sizes, **estimates, "prompt": prompt}))
        return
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
    print(printable("\n".join([*lines, f"The first prompt:\n\n{prompt}\n"])))
