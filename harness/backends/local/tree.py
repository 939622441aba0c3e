"""Lays sorted token sequences out as a prefix tree, one forward pass at a time.

Sorting puts the tree's nodes in depth-first order, so a pass is one row of tokens in which every distinct prefix
appears once. All it needs from earlier passes is the keys and values of the sequence that came just before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.backends.local.encoding import Tokens

Slots = NDArray[np.int64]
NO_TOKENS: Tokens = np.empty(0, dtype=np.int32)
_READ_COST = 4  # a position whose logits are read takes a vocabulary's worth of memory


@dataclass(frozen=True, slots=True)
class Branch:
    tokens: Tokens
    reads: int = 1  # logits are wanted at this many final positions
    source: Tokens | None = None  # the input of an encoder-decoder model
    forks: tuple[int, ...] = ()  # for forked passes: the lengths of the prefixes whose state it starts from


@dataclass(frozen=True)
class Layout:
    """Slots number the `carried` tokens of the previous sequence first, then this pass's own."""

    carried: int
    tokens: Tokens
    positions: Slots  # by slot
    ends: Slots  # by slot: a slot's descendants are those after it and before its end
    paths: list[Slots]  # by branch: its slots from the root
    reads: Slots  # indices into `tokens`

    def ancestors(self, slot: int) -> Slots:
        return np.flatnonzero(self.ends[:slot] > slot)


def in_token_order(branches: Sequence[Branch]) -> list[tuple[int, Branch]]:
    """With their indices. Branches that share a prefix come together."""
    return sorted(enumerate(branches), key=lambda pair: pair[1].tokens.tobytes())


def shared_length(first: Tokens, second: Tokens) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


def lay_out(branches: Sequence[Branch], previous: Tokens, budget: int) -> Layout:
    """Lay out as many of the leading branches as fit the token budget, and at least one."""
    carried = shared_length(previous, branches[0].tokens)
    path, slots, cost = np.arange(carried), carried, 0
    tokens, positions, reads = [], [path], []
    paths: list[Slots] = []
    closed: list[tuple[Slots, int]] = []
    for branch in branches:
        length, first_read = len(branch.tokens), len(branch.tokens) - branch.reads
        shared = shared_length(previous, branch.tokens)
        if shared > first_read and path[first_read] < carried:
            shared = first_read  # a carried token has keys and values, but no logits
        cost += length - shared + _READ_COST * branch.reads
        if paths and cost > budget:
            break
        closed.append((path[shared:], slots))
        path = np.concatenate([path[:shared], np.arange(slots, slots + length - shared)])
        slots += length - shared
        tokens.append(branch.tokens[shared:])
        positions.append(np.arange(shared, length))
        paths.append(path)
        reads.append(path[first_read:] - carried)
        previous = branch.tokens
    ends = np.full(slots, slots)
    for left_behind, end in closed:
        ends[left_behind] = end
    return Layout(carried, np.concatenate(tokens), np.concatenate(positions), ends, paths, np.concatenate(reads))
