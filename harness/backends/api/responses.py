"""A server's response body -> Outcome."""

import json
from collections.abc import Callable, Sequence
from math import exp, fsum, log
from typing import Any

from harness.backends.thinking import split_reasoning
from harness.core.errors import HarnessError
from harness.core.replies import Failure, Outcome, Scores, Text

_SENTINEL = -9999.0  # OpenAI's "not among the top tokens"


class Malformed(Exception):
    """The body is not a finished completion. Asking again may help."""


def read_response(body: bytes, labels: Sequence[str] | None, redact: Callable[[str], str]) -> Outcome:
    """With `labels`, read their log-probabilities; without, the text."""

    def clean(text: object) -> str | None:
        if isinstance(text, list):  # content parts
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        return None if text is None else redact(str(text).encode(errors="replace").decode())

    try:
        response = json.loads(body)
        choice = response["choices"][0]
        message = choice["message"] if "message" in choice else {"content": choice["text"]}
        finish, usage = choice.get("finish_reason"), _usage(response.get("usage") or {})
        if finish in ("error", "abort", "insufficient_system_resource"):
            raise Malformed(f"the server gave up on the reply ({finish})")
        if message.get("refusal") or finish == "content_filter":
            return Failure("refused", text=clean(message.get("refusal") or message.get("content")), usage=usage)
        thought, text = split_reasoning(clean(message.get("content")) or "")
        reasoning = clean(message.get("reasoning") or message.get("reasoning_content")) or thought
        if labels is None:
            return Text(text, reasoning, cut_off=finish == "length" or text is None, usage=usage)
        if reasoning is not None or "reasoning" in usage:
            raise HarnessError(
                "This model thinks before it answers, so its first token is not the answer. Use --scoring generate, "
                "or switch thinking off with --extra-body (see docs/api-models.md)."
            )
        return Scores(_label_logprobs(_top_tokens(choice), labels), labels, usage=usage)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Malformed("the response was not a completion") from error


def _usage(usage: dict[str, Any]) -> dict[str, int]:
    counts = {"input": usage.get("prompt_tokens"), "output": usage.get("completion_tokens")}
    counts["reasoning"] = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    return {kind: int(count) for kind, count in counts.items() if count}


def _top_tokens(choice: dict[str, Any]) -> list[tuple[str, float]]:
    logprobs = choice.get("logprobs") or {}
    if content := logprobs.get("content"):
        top = [(entry["token"], entry["logprob"]) for entry in content[0].get("top_logprobs") or ()]
    else:
        top = list(((logprobs.get("top_logprobs") or [None])[0] or {}).items())
    if not top:
        raise HarnessError("The server ignores logprobs, so there is nothing to score. Use --scoring generate.")
    return [(token, float(value)) for token, value in top if value is not None and value > _SENTINEL]


def _label_logprobs(top: Sequence[tuple[str, float]], labels: Sequence[str]) -> list[float | None]:
    """The server's tokenizer is out of sight, so "A" and " A" add up, as do "yes" and "Yes"."""
    found = []
    for label in labels:
        forms = {label, label.capitalize(), label.upper()}
        total = fsum(exp(value) for token, value in top if token.strip(" \n▁Ġ") in forms)
        found.append(log(total) if total else None)
    return found
