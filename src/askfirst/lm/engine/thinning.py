"""A softmax with most of its small entries rounded to zero at random, so that its gradient involves few tokens."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Thinning:
    """One step's rounding. A probability p below `floor` becomes `floor` with chance p / `floor`, and otherwise 0.

    That is unbiased. All positions share one draw for each token, so they keep much the same tokens, and what a
    position keeps does not depend on how the batch is divided among passes or processes.
    """

    floor: float
    log_cutoffs: Tensor

    @classmethod
    def draw(cls, floor: float, vocabulary_size: int, seed: int) -> Self:
        draws = torch.rand(vocabulary_size, generator=torch.Generator().manual_seed(seed))
        return cls(floor, (draws * floor).log_())

    def columns(self, targets: Tensor, *log_shares: Tensor) -> Tensor:
        """The targets, and the tokens that any position keeps, in order."""
        kept = torch.stack([shares.amax(0) for shares in log_shares]).amax(0) > self.log_cutoffs
        return kept.index_fill_(0, targets, True).nonzero()[:, 0]

    def shares(self, log_shares: Tensor, columns: Tensor) -> Tensor:
        chosen = log_shares.index_select(1, columns)
        dropped = chosen <= self.log_cutoffs[columns]
        return chosen.exp_().clamp_(min=self.floor).masked_fill_(dropped, 0)
