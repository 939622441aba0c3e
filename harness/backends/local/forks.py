"""Shares prefixes on any model with a cache or a recurrent state: a prefix is computed once, and its state copied."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import groupby, pairwise, takewhile
from typing import Any

import torch
from torch import Tensor

from harness.backends.local.encoding import Tokens
from harness.backends.local.kernels import Swaps, only_at, swapped
from harness.backends.local.passes import PaddedPasses, padded
from harness.backends.local.tree import Branch, in_token_order, shared_length

_STATE_NAMES = ("cache", "past_key_values", "cache_params", "state")  # by model, and by release of transformers
_COST_OF_A_PASS = 1 / 16  # as a share of the token budget
_COPIES_PER_TOKEN = 32  # a copy of a prefix's state takes memory too, though far less than computing it would


class ForkedPasses(PaddedPasses):
    name = "forked"

    def __init__(self, model: Any, swaps: Swaps) -> None:
        super().__init__(model, swaps)
        self.forget()

    def forget(self) -> None:
        self._held: list[tuple[Tokens, dict[str, Any]]] = []  # nested prefixes, each with the state after it

    def arranged(self, branches: Sequence[Branch], budget: int) -> list[tuple[int, Branch]]:
        return list(_plan(in_token_order(branches), (), 2 * _COST_OF_A_PASS * budget))

    def logits(self, branches: Sequence[Branch], budget: int) -> tuple[int, Tensor]:
        first, start = branches[0], max(branches[0].forks, default=0)
        alike = takewhile(lambda b: b.forks == first.forks and shared_length(b.tokens, first.tokens) >= start, branches)
        most_rows = max(int(budget / (len(first.tokens) - start + start / _COPIES_PER_TOKEN)), 1)
        rows: list[Tokens] = []
        served: list[tuple[int, Branch]] = []
        for branch in alike:
            # A branch that another merely extends is read from that one's row.
            if not rows or shared_length(rows[-1], branch.tokens[start:]) < len(branch.tokens) - start:
                if len(rows) == most_rows:
                    break
                rows.append(branch.tokens[start:])
            served.append((len(rows) - 1, branch))
        width = max(map(len, rows))
        reads = [row * width + len(b.tokens) - start - back for row, b in served for back in range(b.reads, 0, -1)]
        with self.running():
            state = _copied(self._state_after(first), len(rows), self.device)
            return len(served), self._continue(rows, state, reads).logits[0]

    def reads_all_its_state(self, tokens: Tokens) -> bool:
        """Some models drop a part of their state when given several tokens, which half precision could hide."""
        with self.running():
            state = self._state_after(Branch(tokens, forks=(len(tokens) - 2,)))
            for name in {name for name, _ in _tensors(state)}:
                spoilt = _copied(state, 1, self.device)
                for tensor in (tensor for own, tensor in _tensors(spoilt) if own == name):
                    tensor.fill_(torch.nan)
                if not self._continue([tokens[-2:]], spoilt, [1]).logits.isnan().any():
                    return False
        return bool(state)

    def _state_after(self, branch: Branch) -> dict[str, Any]:
        """At its last fork."""
        self._held = [
            (prefix, state)
            for prefix, state in self._held
            if len(prefix) in branch.forks and shared_length(prefix, branch.tokens) == len(prefix)
        ]
        for fork in branch.forks:
            done, state = (len(self._held[-1][0]), self._held[-1][1]) if self._held else (0, {})
            if fork > done:
                output = self._continue([branch.tokens[done:fork]], _copied(state, 1, self.device), [0], keep=True)
                name = next(name for name in _STATE_NAMES if output.get(name) is not None)
                self._held.append((branch.tokens[:fork], {name: output[name]}))
        return self._held[-1][1] if self._held else {}

    def _continue(self, rows: Sequence[Tokens], state: dict[str, Any], reads: Sequence[int], keep: bool = False) -> Any:
        with swapped(only_at(self.head, torch.tensor(reads))):
            return self.model(input_ids=padded(rows, self.device)[0], use_cache=keep or bool(state), **state)


def _plan(
    group: Sequence[tuple[int, Branch]], forks: tuple[int, ...], least_saving: float
) -> Iterator[tuple[int, Branch]]:
    """Forks wherever that saves enough tokens. The group is sorted. A short prefix is not worth a pass of its own."""
    start, leaves, waiting = max(forks, default=0), [], [group]
    while waiting:
        some = waiting.pop()
        common = shared_length(some[0][1].tokens, some[-1][1].tokens)
        fork = min(common, *(len(branch.tokens) - branch.reads for _, branch in some))
        splits = sum(shared_length(b.tokens, after.tokens) < len(b.tokens) for (_, b), (_, after) in pairwise(some))
        if (fork - start) * splits > least_saving and fork - start > least_saving / 8:
            yield from _plan(some, (*forks, fork), least_saving)
        elif splits:
            waiting += _split_at(some, common)
        else:
            leaves.append(some[::-1])  # each is the start of the one before it
    for chain in sorted(leaves, key=lambda chain: -len(chain[0][1].tokens)):  # so that little of a batch is padding
        yield from ((index, replace(branch, forks=forks)) for index, branch in chain)


def _split_at(group: Sequence[tuple[int, Branch]], place: int) -> list[list[tuple[int, Branch]]]:
    return [list(own) for _, own in groupby(group, lambda pair: pair[1].tokens[place : place + 1].tobytes())]


def _copied(state: dict[str, Any], rows: int, device: torch.device) -> dict[str, Any]:
    """Models update a state in place, so every use gets a copy."""
    index = torch.zeros(rows, dtype=torch.int64, device=device)
    copies = {}
    for name, value in state.items():
        if isinstance(value, list):
            copies[name] = [tensor[index] for tensor in value]
        else:
            copies[name] = cache = deepcopy(value)
            if rows > 1:
                cache.reorder_cache(index)
    return copies


def _tensors(value: object, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """Every stored array of numbers, under the name of the attribute that holds it."""
    if isinstance(value, Tensor):
        if value.is_floating_point() and value.numel():
            yield name, value
    elif isinstance(value, list | tuple | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _tensors(inner, name)
    elif "Cache" in type(value).__name__ or "Layer" in type(value).__name__:
        for attribute, inner in vars(value).items():
            yield from _tensors(inner, attribute)
