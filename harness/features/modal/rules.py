"""Attributes, and minimal sets of them, that occur with one sense only."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from harness.features.folds import Indices
from harness.features.models import Floats
from harness.stats.association import Flags

LEAST_SUPPORT = 3  # almost any one use has a set of attributes that no other has


@dataclass(frozen=True)
class Rule:
    attributes: tuple[int, ...]
    sense: int
    support: int


def unique_rules(context: Flags, senses: Indices) -> list[Rule]:
    """All of them, best supported first. A set is tried only if each smaller one occurs with several senses."""
    extents = [_bits(column) for column in context.T]
    by_sense = {int(sense): _bits(senses == sense) for sense in np.unique(senses)}
    rules = []
    mixed: dict[tuple[int, ...], int] = {(): (1 << len(senses)) - 1}
    while mixed:
        smaller, mixed = mixed, {}
        for known, known_extent in smaller.items():
            for added in range(known[-1] + 1 if known else 0, len(extents)):
                attributes, extent = (*known, added), known_extent & extents[added]
                if extent.bit_count() < LEAST_SUPPORT:
                    continue
                if not all(subset in smaller for subset in combinations(attributes, len(known))):
                    continue
                sense = next((sense for sense, uses in by_sense.items() if not extent & ~uses), None)
                if sense is None:
                    mixed[attributes] = extent
                else:
                    rules.append(Rule(attributes, sense, extent.bit_count()))
    return sorted(rules, key=lambda rule: (-rule.support, len(rule.attributes), rule.attributes))


def best_support(rules: Sequence[Rule], context: Flags, senses: int) -> Floats:
    """For each use and sense, the support of the best rule that applies, or 0."""
    support = np.zeros((len(context), senses))
    for rule in rules:
        applies = context[:, rule.attributes].all(axis=1)
        support[:, rule.sense] = np.maximum(support[:, rule.sense], applies * rule.support)
    return support


def _bits(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
