"""What comes back from a backend: scores, text or a failure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Fault = Literal["refused", "too_long", "failed"]
Status = Literal["ok", "unparsed", "refused", "truncated", "too_long", "failed"]
Sent = str | Sequence[Mapping[str, Any]]  # a text, or messages


@dataclass(frozen=True, slots=True, kw_only=True)
class _Exchange:
    prompt: Sent | None = None  # what was really sent, if not the request's own text
    parameters: Mapping[str, Any] | None = None
    usage: Mapping[str, int] | None = None


@dataclass(frozen=True, slots=True)
class Scores(_Exchange):
    logprobs: Sequence[float | None]  # one per label; None is "too unlikely to be reported"
    continuations: Sequence[str] | None = None  # the strings that were scored


@dataclass(frozen=True, slots=True)
class Text(_Exchange):
    text: str | None  # None if the model never got past its reasoning
    reasoning: str | None = None
    cut_off: bool = False  # the token limit ended the reply


@dataclass(frozen=True, slots=True)
class Failure(_Exchange):
    status: Fault
    error: str | None = None
    text: str | None = None  # the words of a refusal


Outcome = Scores | Text | Failure


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A reply in flat form, as a backend plugin writes it and as records.jsonl holds it."""

    status: Status = "ok"
    prompt: Sent | None = None
    continuations: Sequence[str] | None = None
    logprobs: Sequence[float | None] | None = None
    text: str | None = None
    reasoning: str | None = None
    cut_off: bool = False
    parameters: Mapping[str, Any] | None = None
    usage: Mapping[str, int] | None = None
    error: str | None = None

    def outcome(self) -> Outcome:
        exchange: dict[str, Any] = {"prompt": self.prompt, "parameters": self.parameters, "usage": self.usage}
        if self.status in ("refused", "too_long", "failed"):
            return Failure(self.status, self.error, self.text, **exchange)
        if self.logprobs is None or not len(self.logprobs):
            return Text(self.text, self.reasoning, self.cut_off, **exchange)
        logprobs = [None if value is None or value == -math.inf else float(value) for value in self.logprobs]
        if not all(value is None or math.isfinite(value) for value in logprobs):
            return Failure("failed", "The backend gave a log-probability that is not a number.", **exchange)
        return Scores(logprobs, self.continuations, **exchange)


def flat(outcome: Outcome) -> dict[str, Any]:
    """The fields of the Reply that has this outcome."""
    fields = {"prompt": outcome.prompt, "parameters": outcome.parameters, "usage": outcome.usage}
    match outcome:
        case Scores():
            return fields | {"status": "ok", "logprobs": outcome.logprobs, "continuations": outcome.continuations}
        case Text():
            written = {"text": outcome.text, "reasoning": outcome.reasoning, "cut_off": outcome.cut_off}
            return fields | {"status": "ok"} | written
        case Failure():
            return fields | {"status": outcome.status, "error": outcome.error, "text": outcome.text}
