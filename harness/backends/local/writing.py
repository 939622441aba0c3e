"""Chooses each next token and decides when a reply ends. Nothing here comes from the checkpoint's sampling settings."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from harness.backends.local.encoding import Tokens
from harness.core.errors import NOT_A_NUMBER
from harness.core.replies import Failure, Text


@dataclass(frozen=True)
class Decoding:
    max_tokens: int
    temperature: float
    seed: int | None
    stop_at_blank_line: bool


class Writer:
    """The replies of one batch as they grow."""

    def __init__(
        self,
        prompts: Sequence[Tokens],
        limits: Sequence[int],
        draws: Sequence[str],
        decoding: Decoding,
        tokenizer: Any,
        ends: set[int],
    ) -> None:
        self.prompts, self.limits, self.decoding, self.tokenizer, self.ends = prompts, limits, decoding, tokenizer, ends
        self.written: list[list[int]] = [[] for _ in prompts]
        self.replies: dict[int, Text | Failure] = {}
        self.draws = draws
        self.streams = [
            random.Random(f"{decoding.seed or 0}:{draw}:".encode() + prompt.tobytes())
            for prompt, draw in zip(prompts, draws, strict=True)
        ]
        self.breaks_line = cache(lambda token: "\n" in tokenizer.decode([token]))

    def alone(self, row: int) -> "Writer":
        """A fresh start for one row."""
        return Writer(
            [self.prompts[row]], [self.limits[row]], [self.draws[row]], self.decoding, self.tokenizer, self.ends
        )

    def step(self, rows: Sequence[int], logits: Tensor) -> Tensor:
        """Choose a token for each of these rows. Rows that have ended may stay in the batch, and are ignored."""
        best, tokens = logits.max(-1)
        if self.decoding.temperature:
            draws = torch.tensor([[self.streams[row].random()] for row in rows], device=logits.device)
            cumulative = (logits.float() / self.decoding.temperature).softmax(-1).cumsum(-1)
            tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0].clamp(max=logits.shape[-1] - 1)
        for row, token in zip(rows, tokens.where(best.isfinite(), -1).tolist(), strict=True):
            if row not in self.replies:
                self._append(row, token)
        return tokens

    def _append(self, row: int, token: int) -> None:
        written = self.written[row]
        if token < 0:
            self.replies[row] = Failure("failed", NOT_A_NUMBER)
        elif token in self.ends:
            self._finish(row, self.tokenizer.decode(written))
        else:
            written.append(token)
            may_stop = self.decoding.stop_at_blank_line and self.breaks_line(token)
            if may_stop and "\n\n" in (text := self.tokenizer.decode(written).lstrip()):
                self._finish(row, text.partition("\n\n")[0])
            elif len(written) >= self.limits[row]:
                self._finish(row, self.tokenizer.decode(written), cut_off=True)

    def _finish(self, row: int, text: str, cut_off: bool = False) -> None:
        usage = {"input": len(self.prompts[row]), "output": len(self.written[row])}
        self.replies[row] = Text(text, cut_off=cut_off, usage=usage, parameters=asdict(self.decoding))
