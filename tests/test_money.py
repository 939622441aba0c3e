"""Prices, the spending cap, stopping early, and the Batch API through the real SDK."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from respondents import Respondent
from scripted_server import Response, completion, error, prompt_of

from harness.backends.api.pacing import Pace
from harness.backends.api.workers import in_parallel

PRICE = ("--price", "1000,5000")  # so that a reply of 10 and 2 tokens costs 2 cents


@pytest.fixture
def knower(server):
    server.script = respondent = Respondent()
    return respondent


def test_a_dry_run_counts_and_prices_only_what_is_not_stored(cli, command, ask, server):
    before = ask("--dry-run", *PRICE)
    assert not server.requests and not Path("results").exists()
    ask("--limit", 24)
    after, in_batch = ask("--dry-run", *PRICE), ask("--dry-run", "--batch", *PRICE)
    assert (before["requests"], after["requests"], after["all_requests"]) == (384, 288, 384)
    tokens = after["estimated_input_tokens"]
    assert after["estimated_cost"] == pytest.approx([tokens / 1000 + 288 * 0.005, tokens / 500 + 288 * 4096 * 0.005])
    assert in_batch["estimated_cost"] == pytest.approx([cost / 2 for cost in after["estimated_cost"]])
    assert ask("--dry-run", "--limit", 24, *PRICE)["estimated_cost"] == [0, 0]
    assert "Give it with --price" in cli.ok(*command, "--dry-run")


def test_a_known_model_has_its_list_price_and_cached_tokens_cost_less(cli, server):
    options = ("--base-url", server.url, "--limit", 1)
    assert "OpenAI's list price" in cli.ok("eval", "--task", "flip", "--model", "openai:gpt-4o", *options, "--dry-run")
    server.script = lambda _: completion("A")
    plain = cli.eval("flip", "openai:gpt-4o", *options)["cost"]
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 8}}
    server.script = lambda _: Response(completion("A").body | {"usage": usage})
    assert 0 < cli.eval("flip", "openai:gpt-4o", *options, "--output", "cached")["cost"] < plain


def test_tables_show_the_cost_with_follow_ups_and_second_tries(cli, command, ask, server):
    replies = iter(["", "A or B, but rather A", "A", "A", "A", "A"])
    server.script = lambda _: completion(next(replies))
    assert ask("--limit", 1, "--concurrency", 1, *PRICE)["cost"] == pytest.approx(0.12)
    assert "Cost: $0.12" in cli.ok(*command, "--limit", 1)
    assert "$0.12" in cli.ok("leaderboard")


@pytest.mark.parametrize("route", [[], ["--batch"]], ids=["direct", "batch"])
def test_the_cap_stops_a_run_that_then_resumes(cli, command, ask, server, knower, route):
    server.script = lambda request: completion(knower.writes(prompt_of(request)), tokens=(150, 10))
    options = ("--limit", 6, "--max-tokens", 10, *PRICE, *route)
    outcome = cli(*command, "--format", "json", *options, "--max-cost", 1.05)
    stopped = json.loads(outcome.out)
    assert (outcome.status, stopped["complete"], stopped["cost"]) == (1, False, pytest.approx(1))
    assert "Stopped at --max-cost" in outcome.err
    assert ask(*options, "--max-cost", 10)["accuracy"] == 1
    assert len(server.requests) + len(server.batch_api.requests) == 24


def test_the_cap_is_for_the_whole_command_and_needs_a_price(cli, command, server):
    assert "--price" in cli.error(*command, "--max-cost", 1)
    assert "two amounts" in cli.error(*command, "--price", "1")
    server.script = lambda _: completion("A", tokens=(150, 10))
    cli.error(*command, "--model", "openai:other", "--limit", 1, "--max-cost", 1.05, *PRICE, status=1)
    assert len(server.requests) == 5


def test_a_model_that_is_always_cut_off_stops_the_run_early(cli, command, server):
    server.script = lambda request: completion(None, "length", tokens=(10, request["max_tokens"]))
    assert "--max-tokens" in cli.error(*command, status=1)
    assert sum(request["max_tokens"] for request in server.requests) == 16 * 4096 + 2 * (16_384 + 32_768)
    server.requests.clear()
    assert "--max-tokens" in cli.error(*command, "--max-tokens", 50, status=1)
    assert len(server.requests) == 16


@pytest.mark.parametrize(
    ("response", "scoring", "cure"),
    [
        (completion("lorem ipsum"), "generate", "--chat-template"),
        (completion("Okay", "length", {"Okay": -0.001, "A": -15}), "logits", "--scoring generate"),
    ],
)
def test_unreadable_replies_stop_the_run_early_and_are_not_kept(cli, command, ask, server, response, scoring, cure):
    server.script = lambda _: response
    assert cure in cli.error(*command, "--scoring", scoring, status=1)
    assert len(server.requests) <= 32
    server.script = Respondent(scoring=scoring)
    assert ask("--scoring", scoring, "--limit", 96)["accuracy"] == 1


def test_a_batch_costs_half_and_its_answers_serve_the_direct_route(ask, server, knower):
    summary = ask("--limit", 6, "--batch", *PRICE)
    assert (summary["accuracy"], summary["cost"]) == (1, pytest.approx(0.24))
    assert ask("--limit", 6)["run_dir"] == summary["run_dir"]
    assert (len(server.requests), len(server.batch_api.batches)) == (0, 1)
    assert not list(Path().rglob(".batches/*/*.json"))


def test_expired_requests_go_into_the_next_batch(cli, command, ask, server, knower):
    server.batch_api.expire_after = 6
    assert json.loads(cli(*command, "--format", "json", "--limit", 6, "--batch").out)["counts"]["failed"] == 6
    assert ask("--limit", 6, "--batch")["accuracy"] == 1
    assert len(server.batch_api.requests) == 24


def test_a_batch_is_split_until_the_server_queues_it_and_its_parameters_adapt(ask, server, knower):
    server.batch_api.most_queued = 6
    server.script = lambda r: error(400, "Unsupported parameter: 'max_tokens'") if "max_tokens" in r else knower(r)
    assert ask("--limit", 6, "--batch")["accuracy"] == 1


def test_a_lost_confirmation_does_not_buy_a_second_batch(ask, server, knower):
    server.batch_api.after_create = lambda _: Response(None)
    assert ask("--limit", 6, "--batch")["accuracy"] == 1
    assert len(server.batch_api.batches) == 1


@pytest.mark.parametrize(
    ("stop", "confirmed", "then"),
    [(signal.SIGINT, True, ["--batch"]), (signal.SIGKILL, True, []), (signal.SIGKILL, False, ["--batch"])],
)
def test_a_stop_never_buys_a_batch_twice(command, ask, server, knower, stop, confirmed, then):
    api, reached = server.batch_api, threading.Event()
    if confirmed:
        api.is_running = lambda: reached.set() or True
    else:
        api.after_create = lambda _: reached.set() or time.sleep(5) or Response(None)
    process = subprocess.Popen(
        [sys.executable, "-m", "harness", *command, "--limit", "6", "--batch"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert reached.wait(60)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate()[1]
    api.is_running = lambda: False
    assert ask("--limit", 2, *then)["accuracy"] == ask("--limit", 6, *then)["accuracy"] == 1
    assert (len(api.batches), len(server.requests)) == (1, 0)


def test_paid_replies_never_pile_up_ahead_of_their_storing():
    asked, ahead = [], []
    for stored, _ in enumerate(in_parallel(asked.append, 200, Pace(4, None))):
        time.sleep(0.001)
        ahead.append(len(asked) - stored)
    assert len(ahead) == 200
    assert max(ahead) <= 8
