"""From the log-probabilities of the strings that were scored to those of the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, fsum, inf, log


@dataclass(frozen=True)
class SpeltLabels:
    continuations: tuple[str, ...]  # each label as it is written
    strings: tuple[str, ...]  # every spelling that is scored
    tokens: tuple[tuple[int, ...], ...]  # of each string
    owners: tuple[int, ...]  # the label of each string
    are_rivals: bool = True  # labels exclude each other as replies. The likelihood of a text is its own

    @cached_property
    def is_plain(self) -> bool:
        return not self.are_rivals or (self.strings == self.continuations and not any(self._extensions))

    def logprobs(self, by_string: Sequence[float]) -> list[float | None]:
        """Spellings add up. Where one string extends another, its probability is taken out of the shorter one's."""
        if self.is_plain:
            return [value if value > -inf else None for value in by_string]
        best = max(by_string)
        weights = [exp(value - best) if value > -inf else 0.0 for value in by_string]
        totals = [0.0] * len(self.continuations)
        for owner, weight, longer in zip(self.owners, weights, self._extensions, strict=True):
            totals[owner] += weight - fsum(weights[place] for place in longer)
        return [best + log(total) if total > 0 else None for total in totals]

    @cached_property
    def _extensions(self) -> list[list[int]]:
        """For each string, those that extend it with no other in between."""
        found: list[list[int]] = [[] for _ in self.tokens]
        for place, tokens in enumerate(self.tokens):
            starts = (tokens[:length] for length in range(len(tokens) - 1, 0, -1))
            if start := next((start for start in starts if start in self.tokens), None):
                found[self.tokens.index(start)].append(place)
        return found
