"""An encoder that remembers its recent texts' vectors, since a text is often read for several purposes."""

from collections.abc import Sequence
from hashlib import sha256
from threading import Lock
from typing import TYPE_CHECKING

import numpy

from askfirst.memory.arrays import Floats, Ints
from askfirst.memory.onnx_encoder import OnnxEncoder

if TYPE_CHECKING:
    from askfirst.memory.original_encoder import OriginalEncoder

_REMEMBERED_TEXTS = 10_000


class RememberingEncoder:
    def __init__(self, runner: "OnnxEncoder | OriginalEncoder") -> None:
        self.runner = runner
        self._recent: dict[bytes, Floats] = {}
        self._in_use = Lock()

    def vectors(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each text."""
        # An encoder that adds no tokens of its own would fail on a text with none.
        texts = [text if text.strip() else "?" for text in texts]
        keys = list(map(_key, texts))
        with self._in_use:
            known = self._recent if len(self._recent) < _REMEMBERED_TEXTS else {}
            if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
                known.update(zip(new, self.runner.vectors(list(new.values())), strict=True))
            self._recent = known
        return numpy.stack([known[key] for key in keys])

    def states(self, texts: Sequence[str]) -> list[tuple[Ints, Floats]]:
        """For each text, its tokens' offsets and their vectors at four depths."""
        with self._in_use:
            vectors, states = self.runner.states(texts)
            self._recent = self._recent if len(self._recent) < _REMEMBERED_TEXTS else {}
            self._recent.update(zip(map(_key, texts), vectors, strict=True))
        return states


def _key(text: str) -> bytes:
    """A server must hold on to neither its users' texts nor their size."""
    return sha256(text.encode()).digest()
