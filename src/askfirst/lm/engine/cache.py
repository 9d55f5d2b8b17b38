"""The keys and values of a batch that is being decoded. Rows have their own lengths and leave when they finish."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from askfirst.lm.engine.attention import Options, TreePlan, attention, visible_keys
from askfirst.lm.engine.packing import Packed, pad, upload

_GROWTH, _SPARE_ROWS = 16, 4


class PromptPlan(TreePlan):
    """The plan for reading prompts, which keeps each layer's keys and values, one for each node of the tree."""

    def __init__(self, packed: Packed, device: torch.device) -> None:
        super().__init__(packed, device)
        self.paths = upload(pad(packed.paths), device)
        self.seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        self.seen[layer] = (key.contiguous(), value.contiguous())
        return super().attend(layer, query, key, value, options)


class Cache:
    """The plan for one new token a row. `positions` holds each row's length so far."""

    def __init__(self, rows: int, longest: int, device: torch.device) -> None:
        self.positions = torch.zeros(rows, dtype=torch.long, device=device)
        self._longest = longest
        self._room = longest + _GROWTH
        self._layers: dict[nn.Module, list[Tensor]] = {}
        self._step: tuple[Tensor, dict[int | None, Tensor]] | None = None
        """What a step's layers share: the rows' numbers, and a mask for each size of window."""

    def fill(self, rows: Tensor, lengths: Tensor, prompts: PromptPlan) -> None:
        self.positions[rows] = lengths
        for layer, seen in prompts.seen.items():
            if layer not in self._layers:
                self._layers[layer] = [t.new_zeros(len(self.positions), self._room, *t.shape[1:]) for t in seen]
            for stored, nodes in zip(self._layers[layer], seen, strict=True):
                stored[rows, : prompts.paths.shape[1]] = nodes[prompts.paths]

    def append(self, lengths: list[int], prompts: PromptPlan) -> None:
        """Add the prompts as further rows."""
        used, device = len(self.positions), self.positions.device
        rows, self._longest = used + len(lengths), max(self._longest, *lengths)
        if self._longest >= self._room or any(len(keys) < rows for keys, _ in self._layers.values()):
            # Spare rows save copying at every step. A negative padding gives back room that a long row has left.
            more, self._room = self._longest + _GROWTH - self._room, self._longest + _GROWTH
            for pair in self._layers.values():
                pair[:] = [functional.pad(t[:used], (0, 0, 0, 0, 0, more, 0, rows - used + _SPARE_ROWS)) for t in pair]
        self.positions = functional.pad(self.positions, (0, len(lengths)))
        self.fill(torch.arange(used, rows, device=device), upload(lengths, device), prompts)

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        if self._step is None:
            self._step = torch.arange(len(query), device=query.device), {}
        (rows, masks), length = self._step, self._longest + 1
        keys, values = (stored[: len(query), :length] for stored in self._layers[layer])
        keys[rows, self.positions] = key
        values[rows, self.positions] = value
        if (visible := masks.get(options.window)) is None:
            visible = masks[options.window] = visible_keys(self.positions, length, options.window)[:, None, None]
        return attention(query[:, :, None], keys.transpose(1, 2), values.transpose(1, 2), visible, options)[:, :, 0]

    def at(self, layer: nn.Module, places: Tensor) -> list[Tensor]:
        """The keys and the values at these pairs of row and position."""
        return [stored[places[:, 0], places[:, 1]] for stored in self._layers[layer]]

    def advance(self) -> None:
        self._step = None
        self.positions += 1
        self._longest += 1
        if self._longest == self._room:
            self._room += _GROWTH
            for pair in self._layers.values():
                pair[:] = [
                    functional.pad(t[: len(self.positions) + _SPARE_ROWS], (0, 0, 0, 0, 0, _GROWTH)) for t in pair
                ]

    def keep(self, rows: list[int], longest: int) -> list[int]:
        """Keep only `rows`, and return their new order: the last ones move into the gaps, and the rest stay put.

        `longest` is the greatest of their lengths, which the host would otherwise have to wait for.
        """
        kept, late = set(rows), [row for row in rows if row >= len(rows)]
        order = [row if row in kept else late.pop() for row in range(len(rows))]
        if moves := [(gap, row) for gap, row in enumerate(order) if gap != row]:
            gaps, sources = upload(moves, self.positions.device).T
            for pair in self._layers.values():
                for stored in pair:
                    stored.index_copy_(0, gaps, stored.index_select(0, sources))
        self.positions = self.positions[upload(order, self.positions.device)]
        self._longest = longest
        return order
