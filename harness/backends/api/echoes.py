"""Likelihoods from a server that echoes a prompt's own log-probabilities, as vLLM and SGLang do."""

from collections.abc import Sequence
from math import fsum
from os.path import commonprefix
from typing import Any

from harness.backends.api.responses import Malformed
from harness.core.errors import HarnessError
from harness.core.replies import Scores


def no_echo(detail: str = "") -> HarnessError:
    return HarnessError(
        f"The server does not score the tokens of a prompt{detail}, which --scoring likelihood needs. "
        "Use vLLM or SGLang, run the model locally, or choose another --scoring."
    )


def texts_to_echo(prompt: str, continuations: Sequence[str]) -> list[str]:
    """The prompt alone comes first: its tokens show where a continuation begins, which servers' offsets do not."""
    return [prompt, *(prompt + continuation for continuation in continuations)]


def read_echoes(body: Any, prompt: str, continuations: Sequence[str], generated: int) -> Scores:
    """`generated` is the number of tokens that the server was asked to add to each text."""
    texts = texts_to_echo(prompt, continuations)
    try:
        choices = sorted(body["choices"], key=lambda choice: choice["index"])
        echoed = [choice.get("logprobs") or {} for choice in choices]
        is_echo = [text.strip() in choice["text"] for text, choice in zip(texts, choices, strict=False)]
        if choices and not (all(is_echo) and all(own.get("tokens") for own in echoed)):
            raise no_echo()
        if len(choices) != len(texts) or any(choice.get("finish_reason") in ("abort", "error") for choice in choices):
            raise Malformed("the server gave up on some of the options")
        tokens = [own["tokens"][: len(own["tokens"]) - generated] for own in echoed]
        start = len(commonprefix(tokens))
        values = [own["token_logprobs"][start : len(kept)] for own, kept in zip(echoed[1:], tokens[1:], strict=True)]
        if not all(own and all(-9999 < value <= 1e-3 for value in own) for own in values):
            raise Malformed("its log-probabilities were not such")
        return Scores(list(map(fsum, values)), continuations)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Malformed("the response was not a completion") from error
