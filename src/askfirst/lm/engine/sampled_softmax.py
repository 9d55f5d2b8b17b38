"""Sampled softmax: a few thousand candidate tokens stand in for the whole vocabulary in a training step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.likelihood import typical_probabilities
from askfirst.lm.engine.sequences import Tokens, Weighted

_TOKENS_TO_READ = 1024
_UNIFORM_WEIGHT = 0.1


@dataclass(frozen=True)
class Draw:
    """One step's `tokens`, in order. Adding `offsets` to their logits makes each count for those that were left out."""

    tokens: Tensor
    offsets: Tensor


@dataclass(frozen=True)
class Candidates:
    """Draws `size` tokens for each step: all its targets, and others by their `importance`.

    This is priority sampling (Duffield, Lund and Thorup 2007), so the softmax's normaliser is estimated without bias.
    """

    size: int
    importance: Tensor

    @classmethod
    def of(cls, backbone: Backbone, sequences: Sequence[Tokens], size: int) -> Self:
        """A token matters if the model expects it now, or will once it has learned these shuffled `sequences`."""
        counts = torch.tensor([token for tokens in sequences for token in tokens]).bincount(
            minlength=backbone.vocabulary_size
        )
        some = sequences[: 1 + _TOKENS_TO_READ * len(sequences) // int(counts.sum())]
        expected = typical_probabilities(backbone, some)
        return cls(size, expected / expected.sum() + counts / counts.sum() + _UNIFORM_WEIGHT / len(counts))

    def draw(self, batch: Sequence[Weighted], seed: int) -> Draw | None:
        """None if the step needs so much of the vocabulary that it may as well have it all."""
        targets = list({token for sequence in batch for token in sequence.targets()})
        size = self.size * (1 + 2 * len(targets) // self.size)
        if size >= len(self.importance):
            return None
        importance = self.importance.index_fill(0, torch.tensor(targets), torch.inf)
        uniform = 1 - torch.rand(len(importance), generator=torch.Generator().manual_seed(seed))
        priorities, tokens = (importance / uniform).topk(size + 1)
        tokens = tokens[:-1].sort().values
        return Draw(tokens, (priorities[-1] / importance[tokens]).clamp_(min=1).log_())


def columns_of(tokens: Tensor, listed: Tensor | None) -> Tensor:
    """Where the tokens stand among logits of the `listed` ones, or of all."""
    return tokens if listed is None else torch.searchsorted(listed, tokens)
