"""Asks one server: sends, retries, and adapts to its errors, never to the model's name."""

import logging
import random
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from harness.backends.api.endpoint import Endpoint
from harness.backends.api.pacing import Pace
from harness.backends.api.responses import Malformed, read_response
from harness.core.errors import HarnessError, first_line
from harness.core.replies import Failure, Outcome, Sent
from harness.core.requests import Show

log = logging.getLogger(__name__)

FIRST_WAIT, LONGEST_WAIT, LONGEST_RETRY_AFTER = 0.25, 20.0, 300.0
_FAILURES_IN_A_ROW = 8
_SMALLEST_TOKEN_LIMIT = 32
_NO_QUOTA = re.compile(r"insufficient.(quota|balance|credit)|credit balance|billing.hard.limit", re.I)
_BAD_KEY = re.compile(r"api.key.{0,12}(not valid|invalid)|(invalid|incorrect).{0,3}api.key", re.I)
_NO_MODEL = re.compile(r"model.not.(found|exist)|model.{0,120}(does not exist|not found)|(invalid|unknown) model", re.I)
_TOO_LONG = re.compile(r"context.(length|size|window)|prompt is too long|too many tokens|maximum.{0,30}length", re.I)
_FILTERED = re.compile(r"content.(filter|policy|management|exists risk)|invalid_prompt|data_inspection_failed", re.I)


class _Retry(Exception):
    def __init__(self, reason: str, after: float = 0.0) -> None:
        super().__init__(reason)
        self.after = after


class _Resend(Exception):
    """The parameters changed, so this does not count as a retry."""


class Session:
    def __init__(self, endpoint: Endpoint, parameters: Mapping[str, Any], show: Show, may_shrink: bool) -> None:
        self.may_shrink = may_shrink
        self.endpoint, self.settings, self.show = endpoint, endpoint.settings, show
        self.client, self.headers = endpoint.connection
        self.parameters = dict(parameters)
        self.pace = Pace(self.settings.concurrency, self.settings.requests_per_minute)
        self.retries, self.failures_in_a_row, self.reached = 0, 0, False
        self._lock = threading.Lock()

    def ask(self, prompt: Sent, labels: Sequence[str] | None) -> Outcome:
        attempt, timeout = 0, self.settings.timeout
        while True:
            try:
                with self.pace.turn():
                    reply = self._send(prompt, labels, timeout)
                break
            except _Resend:
                continue
            except _Retry as retry:
                reason = self.endpoint.redact(str(retry))
                if isinstance(retry.__cause__, openai.APITimeoutError):
                    timeout *= 2  # a model that is merely slow would otherwise be paid for again and again
                elif not self.reached and attempt >= 4:
                    raise HarnessError(
                        f"Cannot reach {self.endpoint.host} ({reason}). Check --base-url, and that the server is up."
                    ) from None
                if attempt >= self.settings.retries:
                    reply = Failure("failed", f"No answer in {attempt + 1} tries: {reason}.")
                    break
                self.retries += 1
                self.show(f"{self.retries} retries, {int(self.pace.allowed)} at once, last: {reason[:40]}")
                backoff = min(FIRST_WAIT * 2 ** min(attempt, 20), LONGEST_WAIT) * random.uniform(0.5, 1)
                self.pace.stopped.wait(max(backoff, retry.after))
                attempt += 1
        failed = isinstance(reply, Failure) and reply.status == "failed"
        self.failures_in_a_row = self.failures_in_a_row + 1 if failed else 0
        if self.failures_in_a_row >= _FAILURES_IN_A_ROW:
            self.pace.stop()
        return replace(reply, prompt=prompt)

    def _send(self, prompt: Sent, labels: Sequence[str] | None, timeout: float) -> Outcome:
        sent, sent_at = self.parameters, time.monotonic()
        path, field = ("/completions", "prompt") if isinstance(prompt, str) else ("/chat/completions", "messages")
        try:
            # The SDK's typed methods cost more time per request than everything else here.
            options = {"headers": self.headers, "timeout": timeout}
            body = self.client.post(path, cast_to=bytes, body={field: prompt, **sent}, options=options)
            self.reached = True
            reply = read_response(body, labels, self.endpoint.redact)
            self.pace.succeeded()
        except openai.APIStatusError as error:
            self.reached = True
            reply = self._after_rejection(error, sent, sent_at)
        except (openai.APIConnectionError, Malformed) as error:
            cause = error if isinstance(error, Malformed) else error.__cause__ or error
            self.reached |= type(cause).__name__ not in ("ConnectError", "ProxyError")
            raise _Retry(first_line(cause)) from error
        return replace(reply, parameters=sent)

    def _after_rejection(self, error: openai.APIStatusError, sent: Mapping[str, Any], sent_at: float) -> Outcome:
        status, body = error.status_code, self.endpoint.redact(error.response.text)
        said = f"HTTP {status}: {self.endpoint.redact(_message(error.body))[:300]}"
        host, key_name = self.endpoint.host, self.endpoint.key_name
        if status == 402 or _NO_QUOTA.search(body):
            raise _fatal(f"The quota at {host} is used up. Add credit")
        if status == 401 or _BAD_KEY.search(body):  # servers quote part of the key, so their words are left out
            cure = f"Check {key_name}" if self.endpoint.key else "Put it in a variable and name that with --api-key-env"
            raise _fatal(f"{host} wants a valid key (HTTP {status}). {cure}")
        if status in (408, 409, 429) or (status >= 500 and not _NO_MODEL.search(body)):
            after = _retry_after(error.response.headers)
            if after > LONGEST_RETRY_AFTER:
                raise _fatal(f"{host} asks for a pause of {after / 60:.0f} minutes. Wait")
            if status == 429:
                self.pace.rate_limited(sent_at, after)
            raise _Retry(said, after)
        if _FILTERED.search(body):
            return Failure("refused", said)
        if status in (403, 404, 405) or _NO_MODEL.search(body):
            raise _fatal(f"{host} does not serve {sent['model']} to you ({said}). Check the name and --base-url (/v1)")
        self._adapt(sent, body, said)
        return Failure("too_long" if status == 413 or _TOO_LONG.search(body) else "failed", said)

    def _adapt(self, sent: Mapping[str, Any], body: str, said: str) -> None:
        """Raise _Resend if the rejection points at a parameter that can be changed."""
        new, limit = dict(sent), next((name for name in ("max_tokens", "max_completion_tokens") if name in sent), "")
        may_shrink = self.may_shrink and sent.get(limit, 0) > _SMALLEST_TOKEN_LIMIT
        if _TOO_LONG.search(body):
            # Some servers count the room kept for the reply against the context.
            if may_shrink and re.search(r"max_\w*tokens|completion|output", body):
                new[limit] //= 2
        elif limit == "max_tokens" and limit in body and re.search(r"unsupported|not supported", body, re.IGNORECASE):
            new["max_completion_tokens"] = new.pop(limit)
        elif optional := next((name for name in ("temperature", "stop") if name in sent and name in body), None):
            del new[optional]
        elif sent.get("top_logprobs", 0) > 5 and "logprobs" in body:
            new["top_logprobs"] = 5
        elif "logprobs" in sent and "logprobs" in body:
            raise HarnessError(f"The server does not give logprobs ({said}). Use --scoring generate.")
        elif may_shrink and limit in body:
            new[limit] //= 2
        if new == sent:
            return
        with self._lock:
            if self.parameters is sent:
                self.parameters = new
                changes = [
                    f"{name}={new.get(name, 'unset')}" for name in {**sent, **new} if new.get(name) != sent.get(name)
                ]
                log.warning("The server rejected a parameter, so now sending %s.", ", ".join(changes))
        raise _Resend


def _fatal(problem_and_cure: str) -> HarnessError:
    return HarnessError(f"{problem_and_cure}, then repeat the command. Finished answers are kept.")


def _message(body: object) -> str:
    """Servers nest the message differently, and Gemini puts it in a list."""
    if isinstance(body, list) and body:
        return _message(body[0])
    if isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        return _message(inner)
    return " ".join(str(body).encode(errors="replace").decode().split())


def _retry_after(headers: Mapping[str, str]) -> float:
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        return float(headers.get("retry-after", "0"))
    with suppress(ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0
