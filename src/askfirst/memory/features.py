"""Random Fourier features of an encoder's vectors, with which a linear classifier can draw curved borders."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from askfirst.errors import InputError
from askfirst.memory.encoder import Encoder, Placement, load_encoder

_WIDTH, _FREQUENCY = 2048, 0.5
_AT_ONCE = 512
_TEST_SENTENCE = "The same encoder gives this sentence the same vector."


@dataclass
class Features:
    """The features that a memory keeps for life. Their encoder is loaded only when a text has to be read.

    It is the one at `name` and `revision`, and is known by its `test_vector` wherever it has been moved.
    """

    name: str
    revision: str | None
    placement: Placement
    test_vector: Tensor
    frequencies: Tensor
    phases: Tensor
    _encoder: Encoder | None = field(default=None, init=False)

    @classmethod
    def new(cls, name: str, placement: Placement) -> Self:
        encoder, rng = load_encoder(name, None, placement), torch.Generator().manual_seed(0)
        [vector] = encoder.vectors([_TEST_SENTENCE])
        frequencies = torch.randn(len(vector), _WIDTH, generator=rng) * _FREQUENCY
        phases = torch.rand(_WIDTH, generator=rng) * 2 * math.pi
        return cls(name, encoder.revision, placement, vector.clone(), frequencies, phases)

    @property
    def width(self) -> int:
        return len(self.phases)

    def find_at(self, name: str) -> None:
        """Take the encoder from this place from now on."""
        if name != self.name:
            self.name, self.revision, self._encoder = name, None, None

    def encoder(self) -> Encoder:
        """The encoder that the features were made with. Any other is refused."""
        if self._encoder is None:
            encoder = load_encoder(self.name, self.revision, self.placement)
            then, [now] = self.test_vector, encoder.vectors([_TEST_SENTENCE])
            if then.shape != now.shape or (then - now).norm() > 0.01:
                raise InputError(
                    f"{self.name} is not the encoder that this model's label memory was made with. "
                    "Put the original back, or learn into a new folder."
                )
            self._encoder, self.revision = encoder, encoder.revision
        return self._encoder

    def of(self, texts: Sequence[str]) -> Iterator[Tensor]:
        """The features of the texts, a few hundred at a time."""
        for start in range(0, len(texts), _AT_ONCE):
            vectors = self.encoder().vectors(texts[start : start + _AT_ONCE])
            yield torch.addmm(self.phases, vectors, self.frequencies).cos_().mul_(math.sqrt(2 / self.width))
