"""Keys and values for a batch that is being generated, one token per row at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.backends.local.attention import KeysAndValues, Layer, additive, aligned
from harness.backends.local.encoding import Tokens
from harness.backends.local.tree import Layout, shared_length

_GROWTH = 32


def stored_once(first: Tokens, last: Tokens, device: torch.device) -> int:
    """How many leading tokens the sorted prompts from first to last share, short of a whole prompt."""
    if device.type != "cpu":  # a GPU's fused attention cannot take its keys in two parts
        return 0
    return min(shared_length(first, last), len(first) - 1)


class RowCache:
    """The prefix of all prompts is held once, as [heads, tokens, size], and the rest as [rows, heads, columns, size].

    Rows are aligned on the right, so a step fills one column.
    """

    def __init__(self, prompts: Sequence[Tokens], device: torch.device) -> None:
        """The prompts are sorted."""
        self.shared = stored_once(prompts[0], prompts[-1], device)
        lengths = [len(prompt) - self.shared for prompt in prompts]
        self.width = aligned(max(lengths))
        self.starts = self.width - torch.tensor(lengths, device=device)
        self.prefix: KeysAndValues = {}
        self.layers: KeysAndValues = {}
        self._masks: dict[object, Tensor] = {}
        self._filling: tuple[Layout, Tensor] | None = None

    def fill(self, first_row: int, layout: Layout, layer: Layer, key: Tensor, value: Tensor) -> None:
        """Copy the prompts of one tree pass into their rows. The padding repeats slot 0, and is masked."""
        if not self._filling or self._filling[0] is not layout:
            slots = torch.zeros(len(layout.paths), self.width, dtype=torch.int64)
            for row, path in zip(slots, layout.paths, strict=True):
                row[self.shared - len(path) :] = torch.from_numpy(path[self.shared :])
            self._filling = layout, slots.to(key.device)
        if layer.module not in self.layers:
            shape = (len(self.starts), key.shape[1], self.width + _GROWTH)
            self.layers[layer.module] = key.new_zeros(*shape, key.shape[2]), value.new_zeros(*shape, value.shape[2])
            prefix = torch.from_numpy(layout.paths[0][: self.shared])
            self.prefix[layer.module] = key[prefix].transpose(0, 1), value[prefix].transpose(0, 1)
        slots = self._filling[1].to(key.device)
        for stored, new in zip(self.layers[layer.module], (key, value), strict=True):
            stored[first_row : first_row + len(slots), :, : self.width] = new[slots].transpose(1, 2)

    def keep(self, rows: list[int]) -> None:
        self.starts = self.starts[rows]
        unused = int(self.starts.min()) // 16 * 16
        self.starts, self.width = self.starts - unused, self.width - unused
        for module, (key, value) in self.layers.items():
            self.layers[module] = key[rows, :, unused:], value[rows, :, unused:]

    def advance(self) -> Tensor:
        """Make room for one more token, and return its position in each row."""
        self.width += 1
        self._masks.clear()
        for module, (key, value) in self.layers.items():
            if self.width > key.shape[2]:
                more = (0, 0, 0, _GROWTH)
                self.layers[module] = nn.functional.pad(key, more), nn.functional.pad(value, more)
        return self.shared + self.width - 1 - self.starts

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = (stored[:, :, : aligned(self.width)] for stored in self.layers[layer.module])
        keys[:, :, self.width - 1], values[:, :, self.width - 1] = key, value
        if (name := (layer.window, query.device)) not in self._masks:
            self._masks[name] = additive(self._visible(layer.window), query.dtype)[:, None, None].to(query.device)
        grouped = query.unflatten(1, (key.shape[1], -1))  # query heads that share a key head become rows
        if not self.shared:
            return layer.attend(grouped, keys, values, self._masks[name]).flatten(1, 2)
        first_keys, first_values = self.prefix[layer.module]
        scores = torch.cat([torch.einsum("rhqs,hks->rhqk", grouped, first_keys), grouped @ keys.mT], -1)
        weights = layer.weights(scores, self._masks[name], query.shape[-1])
        from_prefix = torch.einsum("rhqk,hks->rhqs", weights[..., : self.shared], first_values)
        return (from_prefix + weights[..., self.shared :] @ values).flatten(1, 2)

    def _visible(self, window: int | None) -> Tensor:
        """By row, which of the prefix's tokens and then of its own columns the newest token sees."""
        columns = torch.arange(-self.shared, aligned(self.width), device=self.starts.device)
        starts = self.starts[:, None]
        back = self.width - 1 - torch.where(columns < 0, columns + starts, columns)
        visible = ((columns < 0) | (columns >= starts)) & (back >= 0)
        return visible & (back < window) if window else visible
