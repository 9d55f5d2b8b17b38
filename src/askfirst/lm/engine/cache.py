"""The keys and values of a batch that is being decoded. Rows have their own lengths and leave when they finish."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from askfirst.lm.engine.attention import Options, TreePlan, attention, visible_keys
from askfirst.lm.engine.packing import Packed, pad, upload

_GROWTH, _SPARE_ROWS = 16, 4


def cache_dtype(working: torch.dtype, device: torch.device) -> torch.dtype:
    """On a CPU, one token's attention is over three times as fast in fp32 as in half precision."""
    return torch.float32 if device.type == "cpu" else working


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

    def __init__(self, device: torch.device) -> None:
        self.positions = torch.zeros(0, dtype=torch.long, device=device)
        self._longest = self._room = 0
        self._layers: dict[nn.Module, list[Tensor]] = {}
        self._step: tuple[Tensor, dict[int | None, Tensor]] | None = None
        """What a step's layers share: the rows' numbers, and a mask for each size of window."""

    def extend(self, lengths: list[int]) -> None:
        """Add rows for prompts of these lengths, which `fill` then writes."""
        used = len(self.positions)
        rows, self._longest = used + len(lengths), max(self._longest, *lengths)
        if self._longest >= self._room or any(len(keys) < rows for keys, _ in self._layers.values()):
            # Spare rows save copying at every step. A negative padding gives back room that a long row has left.
            more, self._room = self._longest + _GROWTH - self._room, self._longest + _GROWTH
            for pair in self._layers.values():
                pair[:] = [functional.pad(t[:used], (0, 0, 0, 0, 0, more, 0, rows - used + _SPARE_ROWS)) for t in pair]
        self.positions = torch.cat([self.positions, upload(lengths, self.positions.device)])

    def fill(self, rows: list[int], prompts: PromptPlan) -> None:
        places = upload(rows, self.positions.device)
        for layer, seen in prompts.seen.items():
            if layer not in self._layers:
                self._layers[layer] = [
                    t.new_zeros(len(self.positions), self._room, *t.shape[1:], dtype=cache_dtype(t.dtype, t.device))
                    for t in seen
                ]
            for stored, nodes in zip(self._layers[layer], seen, strict=True):
                stored[places, : prompts.paths.shape[1]] = nodes.to(stored.dtype)[prompts.paths]

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        if self._step is None:
            self._step = torch.arange(len(query), device=query.device), {}
        (rows, masks), length = self._step, self._longest + 1
        keys, values = (stored[: len(query), :length] for stored in self._layers[layer])
        keys[rows, self.positions] = key.to(keys.dtype)
        values[rows, self.positions] = value.to(keys.dtype)
        if (visible := masks.get(options.window)) is None:
            visible = masks[options.window] = visible_keys(self.positions, length, options.window)[:, None, None]
        with torch.autocast("cpu", enabled=False):
            queries = query[:, :, None].to(keys.dtype)
            found = attention(queries, keys.transpose(1, 2), values.transpose(1, 2), visible, options)
        return found[:, :, 0].to(query.dtype)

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


class MixedPlan:
    """The plan for a row in which one token of each cached row comes before new prompts.

    The prompts' `known` nodes are left out of that row, and read from the cache, each at its row and position there.
    """

    def __init__(self, cache: Cache, prompts: PromptPlan, fresh: list[int], known: dict[int, tuple[int, int]]) -> None:
        order = upload([*fresh, *known], cache.positions.device)
        self._cache, self._prompts, self._nodes, self._fresh = cache, prompts, order.argsort(), order[: len(fresh)]
        self._known = upload(list(known.values()), order.device).view(-1, 2)

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        cut = len(self._cache.positions)
        of_cached = self._cache.attend(layer, query[:cut], key[:cut], value[:cut], options)
        stored = [query.new_zeros(len(self._known), *query.shape[1:]), *self._cache.at(layer, self._known)]
        pairs = zip((query, key, value), stored, strict=True)
        query, key, value = (torch.cat([fresh[cut:], known.to(fresh.dtype)])[self._nodes] for fresh, known in pairs)
        return torch.cat([of_cached, self._prompts.attend(layer, query, key, value, options)[self._fresh]])
