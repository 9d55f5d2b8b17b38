"""Greedy decoding for a server: prompts join the batch between any two steps, and leave once they are answered."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from askfirst.lm.engine.attention import Options
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.cache import Cache, PromptPlan
from askfirst.lm.engine.decoding import CACHE_BYTES, Decoding, choose, decode_plainly
from askfirst.lm.engine.packing import Packed, common_length, pack, upload
from askfirst.lm.engine.sequences import Prompt

_MOST_ROWS = 64
# Prompts are read faster together, so a few wait this many steps for others while the batch is busy.
_PATIENCE = 2


class RollingBatch:
    """The rows under way, and those that wait for room among them."""

    def __init__(self, backbone: Backbone, end: int) -> None:
        self._backbone, self._end = backbone, end
        self._cache = Cache(0, 0, backbone.device)
        self._rows: list[Decoding] = []
        self._waiting: deque[deque[Decoding]] = deque()
        self._steps_waited = 0

    def add(self, prompts: Sequence[Prompt]) -> list[Decoding]:
        """One caller's rows, which later steps will finish. Callers take turns, so a long list holds up no other."""
        rows = [Decoding(prompt, self._end, self._backbone.max_length) for prompt in prompts]
        if rows:
            self._waiting.append(deque(rows))
        return rows

    def step(self) -> int:
        """Give every row under way a token, in the same pass that reads new prompts. Returns the rows in that pass."""
        waits = self._steps_waited < _PATIENCE and 0 < sum(map(len, self._waiting)) < len(self._rows)
        new, self._steps_waited = ([], self._steps_waited + 1) if waits else (self._admitted(), 0)
        if not self._rows and not new:
            return 0
        with self._backbone.inferring():
            if self._backbone.packs:
                return self._step(self._rows, new)
            decode_plainly(self._backbone, new, 1)
            return len(new)

    def _step(self, old: list[Decoding], new: list[Decoding]) -> int:
        backbone, cache, rows = self._backbone, self._cache, old + new
        prompts = pack([row.prompt for row in new])
        plan = PromptPlan(prompts, backbone.device) if new else None
        known = _known_nodes(prompts, old, new)
        fresh = {node: at for at, node in enumerate(n for n in range(len(prompts.tokens)) if n not in known)}
        newest, places = [row.result.tokens[-1] for row in old], [row.cached for row in old]
        both = Packed(newest + [prompts.tokens[n] for n in fresh], places + [prompts.positions[n] for n in fresh], [])
        ends = [*range(len(old)), *(len(old) + fresh[path[-1]] for path in prompts.paths)]
        order, sources = upload([*fresh, *known], backbone.device), upload(list(known.values()), backbone.device)
        side_by_side = _SideBySide(cache, len(old), plan, sources, order.argsort(), order[: len(fresh)])
        # Two clients may send the same prompt, which is then read once.
        distinct = list(dict.fromkeys(ends))
        with backbone.reading(both, distinct, side_by_side) as hidden:
            choose(backbone.head().logits(hidden)[list(map(distinct.index, ends))], rows, 1)
        if old:
            cache.advance()
        if plan:
            cache.append([len(row.prompt) for row in new], plan)
        going = [index for index, row in enumerate(rows) if not row.finished]
        self._rows = [rows[index] for index in cache.keep(going, max((rows[at].cached for at in going), default=0))]
        return len(rows)

    def _admitted(self) -> list[Decoding]:
        """The waiting rows that fit in this pass and in the cache. A model that cannot be packed takes one."""
        new: list[Decoding] = []
        while self._waiting:
            rows = [*self._rows, *new, self._waiting[0][0]]
            size = len(rows) * max(len(row.prompt) + row.room for row in rows) * self._backbone.cache_bytes_per_token
            tokens = sum(len(row.prompt) for row in rows[len(self._rows) :])
            full = len(rows) > (_MOST_ROWS if self._backbone.packs else 1) or size > CACHE_BYTES
            if (full and len(rows) > 1) or (new and tokens > self._backbone.token_budget):
                break
            caller = self._waiting.popleft()
            if not (row := caller.popleft()).finished:
                new.append(row)
            if caller:
                self._waiting.append(caller)
        return new


def _known_nodes(prompts: Packed, old: list[Decoding], new: list[Decoding]) -> dict[int, tuple[int, int]]:
    """The nodes that a row under way has too, as it does a shared question, each with that row and its position."""
    known: dict[int, tuple[int, int]] = {}
    for path, row in zip(prompts.paths, new, strict=True):
        length, source = max(
            ((common_length(row.prompt, one.prompt), at) for at, one in enumerate(old)), default=(0, 0)
        )
        known |= {node: (source, position) for position, node in enumerate(path[:length])}
    # A prompt's last token must be run for its logits.
    ends = {path[-1] for path in prompts.paths}
    return {node: place for node, place in known.items() if node not in ends}


@dataclass(frozen=True)
class _SideBySide:
    """The plan for a row in which one token of each of `count` cached rows comes before the new prompts.

    The prompts' `known` nodes are left out of that row, and read from the cache. `nodes` puts all back in their order,
    and `fresh` picks out those that are in the row.
    """

    cache: Cache
    count: int
    prompts: PromptPlan | None
    known: Tensor
    nodes: Tensor
    fresh: Tensor

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        cut = self.count
        parts = [self.cache.attend(layer, query[:cut], key[:cut], value[:cut], options)] if cut else []
        if self.prompts:
            tensors = [query[cut:], key[cut:], value[cut:]]
            if len(self.known):
                stored = [query.new_zeros(len(self.known), *query.shape[1:]), *self.cache.at(layer, self.known)]
                tensors = [torch.cat(pair)[self.nodes] for pair in zip(tensors, stored, strict=True)]
            output = self.prompts.attend(layer, tensors[0], tensors[1], tensors[2], options)
            parts.append(output[self.fresh])
        return torch.cat(parts)
