"""The frozen sentence encoder that turns texts into vectors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy
from safetensors import SafetensorError

from askfirst.errors import InputError
from askfirst.memory.arrays import Floats
from askfirst.memory.converted import TEST_SENTENCE, converted
from askfirst.memory.hub_files import cannot_load, encoder_revision
from askfirst.memory.remembering_encoder import RememberingEncoder

if TYPE_CHECKING:
    from askfirst.memory.original_encoder import OriginalEncoder


class Placement(NamedTuple):
    """Where an encoder runs, and whether it may run code of its own."""

    device: str
    trust_remote_code: bool = False


class Encoder(RememberingEncoder):
    """A sentence-transformers model. `revision` is its exact commit on the hub, or None for a folder."""

    def __init__(self, name: str, revision: str | None, placement: Placement) -> None:
        self.name, self.revision = name, encoder_revision(name, revision)
        original = cache(partial(_original, name, self.revision, placement))
        fast = converted(name, self.revision, original) if placement.device == "cpu" else None
        super().__init__(fast[0] if fast else original())
        self.test_vector = numpy.array(fast[1] if fast else original().vectors([TEST_SENTENCE])[0], numpy.float32)

    def unknown_share(self, texts: Sequence[str]) -> float:
        """The share of the texts' tokens that the encoder's vocabulary lacks."""
        tokenizer = self.runner.tokenizer
        described = json.loads(tokenizer.to_str())["model"]
        unknown = described.get("unk_id", tokenizer.token_to_id(described.get("unk_token") or ""))
        rows = [row.ids for row in tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]
        return float(sum(row.count(unknown) for row in rows) / max(1, sum(map(len, rows))))


load_encoder = lru_cache(maxsize=1)(Encoder)


@dataclass
class PinnedEncoder:
    """The encoder that a memory keeps for life. It is loaded only when a text has to be read.

    It is the one at `name` and `revision`, and is known by its `test_vector` wherever it has been moved.
    """

    name: str
    revision: str | None
    placement: Placement
    test_vector: Floats
    _loaded: Encoder | None = field(default=None, init=False)

    @classmethod
    def new(cls, name: str, placement: Placement) -> Self:
        encoder = load_encoder(name, None, placement)
        return cls(name, encoder.revision, placement, encoder.test_vector)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_loaded": None}

    def find_at(self, name: str) -> None:
        """Take the encoder from this place from now on."""
        if name != self.name:
            self.name, self.revision, self._loaded = name, None, None

    def load(self) -> Encoder:
        """The encoder that the memory was made with. Any other is refused."""
        if self._loaded is None:
            encoder = load_encoder(self.name, self.revision, self.placement)
            then, now = self.test_vector, encoder.test_vector
            if then.shape != now.shape or numpy.linalg.norm(then - now) > 0.01:
                raise InputError(
                    f"{self.name} is not the encoder that this model's label memory was made with. "
                    "Put the original back, or learn into a new folder."
                )
            self._loaded, self.revision = encoder, encoder.revision
        return self._loaded


def _original(name: str, revision: str | None, placement: Placement) -> "OriginalEncoder":
    from askfirst.memory.original_encoder import OriginalEncoder

    try:
        return OriginalEncoder(name, revision, *placement)
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise cannot_load(name, error) from error
