"""The probabilities of a batch's answers, which the loss finds on its way and early stopping goes by."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from askfirst.lm.engine.packing import upload
from askfirst.lm.engine.sampled_softmax import columns_of
from askfirst.lm.engine.sequences import Weighted


class AnswerProbabilities:
    """The probabilities that a batch's watched answers had. `totals` is their sum and their number."""

    def __init__(self, device: torch.device) -> None:
        self.totals = torch.zeros(2, device=device)

    @contextmanager
    def watching(
        self, sequences: Sequence[Weighted], paths: Sequence[Sequence[int]]
    ) -> Iterator[Callable[[Sequence[int], Tensor, Tensor | None], None]]:
        """Yield the function that is shown some nodes, their log-probabilities, and the tokens that those are of."""
        device, watched = self.totals.device, [pair for pair in zip(sequences, paths, strict=True) if pair[0].watched]
        sums, places = torch.zeros(len(watched), device=device), defaultdict[int, list[tuple[int, int]]](list)
        for number, (sequence, path) in enumerate(watched):
            for at in range(len(sequence.tokens) - sequence.watched, len(sequence.tokens)):
                places[path[at - 1]].append((number, sequence.tokens[at]))

        def see(nodes: Sequence[int], log_probs: Tensor, tokens: Tensor | None) -> None:
            if found := [(row, *place) for row, node in enumerate(nodes) for place in places[node]]:
                rows, numbers, answers = upload(found, device).T.contiguous()
                sums.index_add_(0, numbers, log_probs[rows, columns_of(answers, tokens)])

        yield see
        self.totals += torch.stack([sums.exp().sum(), torch.ones_like(sums).sum()])
