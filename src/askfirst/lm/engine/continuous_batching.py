"""Continuous batching for a server: which waiting prompts join the decoder at each step."""

from collections import deque
from collections.abc import Sequence

from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.decoding import CACHE_BYTES, Decoder, Decoding
from askfirst.lm.engine.sequences import Prompt

_MOST_ROWS = 64
# Prompts are read faster together, so a few wait this many steps for others while the batch is busy.
_PATIENCE = 2


class ContinuousBatch:
    """The rows under way, and those that wait for room among them."""

    def __init__(self, backbone: Backbone, end: int) -> None:
        self._backbone, self._end, self._decoder = backbone, end, Decoder(backbone)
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
        waits = self._steps_waited < _PATIENCE and 0 < sum(map(len, self._waiting)) < len(self._decoder.rows)
        new, self._steps_waited = ([], self._steps_waited + 1) if waits else (self._admitted(), 0)
        if size := len(self._decoder.rows) + len(new):
            with self._backbone.inferring():
                self._decoder.step(new)
        return size

    def _admitted(self) -> list[Decoding]:
        """The waiting rows that fit in this pass and in the cache. A model that cannot be packed takes one."""
        new: list[Decoding] = []
        while self._waiting:
            rows = [*self._decoder.rows, *new, self._waiting[0][0]]
            size = len(rows) * max(len(row.prompt) + row.room for row in rows) * self._backbone.cache_bytes_per_token
            tokens = sum(len(row.prompt) for row in rows[len(self._decoder.rows) :])
            full = len(rows) > (_MOST_ROWS if self._backbone.packs else 1) or size > CACHE_BYTES
            if (full and len(rows) > 1) or (new and tokens > self._backbone.token_budget):
                break
            caller = self._waiting.popleft()
            if not (row := caller.popleft()).finished:
                new.append(row)
            if caller:
                self._waiting.append(caller)
        return new
