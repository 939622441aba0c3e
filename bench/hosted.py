"""800 requests to a loopback server that takes 200 ms for each, beside lm-eval at the same concurrency.

python -m bench.hosted
"""

import argparse
import asyncio
import json
import tempfile
import threading
from pathlib import Path

from aiohttp import web

from bench.measure import time_command, write_lm_eval_task
from harness.core.results import Cell, ColumnKind, Table
from harness.formats.terminal import print_tables

LATENCY, REQUESTS = 0.2, 800
LM_EVAL_TASK = {
    "output_type": "generate_until",
    "doc_to_target": "gold",
    "generation_kwargs": {"until": []},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}


def start_server(latency: float = LATENCY) -> str:
    async def complete(request: web.Request) -> web.Response:
        answer = "3" if b"from 1 (worst)" in await request.read() else "B"  # a judge is asked for grades too
        await asyncio.sleep(latency)
        choice = {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"


def compare(url: str, concurrency: int, folder: Path) -> list[Cell]:
    options = f"--task swordsman --model openai:m --base-url {url} --concurrency {concurrency} --format json"
    ours = time_command(["-m", "harness", "eval", *options.split()], folder)
    summary = json.loads(ours.output)
    with (folder / summary["run_dir"] / "records.jsonl").open(encoding="utf-8") as file:
        prompts = [{"prompt": r["prompt"][0]["content"], "gold": r["gold"]} for r in map(json.loads, file)]
    write_lm_eval_task(folder, prompts, LM_EVAL_TASK)
    model = f"model=m,base_url={url}/chat/completions,num_concurrent={concurrency}"
    options = f"--model local-chat-completions --model_args {model} --tasks task.yaml --apply_chat_template"
    theirs = time_command(["-m", "lm_eval", *options.split()], folder)
    assert summary["requests"] == REQUESTS
    assert str(summary["accuracy"]) in theirs.output
    floor, asking = -(-REQUESTS // concurrency) * LATENCY, summary["seconds"]["inference"]
    return [concurrency, floor, asking, asking / floor - 1, ours.seconds, theirs.seconds, ours.seconds / theirs.seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("concurrency", type=int, nargs="*", default=[16, 32, 64])
    url, rows = start_server(), []
    for concurrency in parser.parse_args().concurrency:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(url, concurrency, Path(folder)))
    columns: dict[str, ColumnKind] = {"concurrency": "count", "limit s": "number", "asking s": "number"}
    columns |= {"over the limit": "percent", "command s": "number", "lm-eval s": "number", "of lm-eval": "percent"}
    print_tables([Table("hosted", f"{REQUESTS} requests at {LATENCY * 1000:.0f} ms each", columns, rows)])


if __name__ == "__main__":
    main()
