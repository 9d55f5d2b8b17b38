"""What a model expects along sequences that are given to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy
import torch
from numpy.typing import NDArray
from torch import Tensor

from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.packing import pack, pad, within_budget
from askfirst.lm.engine.sequences import TokenProbabilities, Tokens

# Every position's logits are held at once, so a GPU's larger budget does not apply.
_MOST_TOKENS = 1024


@dataclass(frozen=True, eq=False)
class Likeliest:
    """A row of tokens and their probabilities for each place. As Python tuples they would take 15 times the memory."""

    tokens: NDArray[numpy.int32]
    probabilities: NDArray[numpy.float32]

    @classmethod
    def of(cls, log_probs: Tensor, count: int) -> Self:
        best = log_probs.topk(min(count, log_probs.shape[1]))
        return cls(best.indices.int().cpu().numpy(), best.values.exp().float().cpu().numpy())

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, place: int) -> TokenProbabilities:
        return tuple(zip(self.tokens[place].tolist(), self.probabilities[place].tolist(), strict=True))


def log_probabilities(backbone: Backbone, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
    """For each prompt and ending, the ending's log-probability. A packed model reads a shared prompt once."""
    return list(map(sum, token_log_probabilities(backbone, pairs)))


def token_log_probabilities(backbone: Backbone, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[list[float]]:
    """For each prompt and ending, the log-probability of each of the ending's tokens."""
    found: dict[int, list[float]] = {}
    with backbone.inferring():
        for log_probs, places in _log_probs(backbone, pairs):
            found |= {index: log_probs[rows, pairs[index][1]].tolist() for index, rows in places.items()}
    return [found[index] for index in range(len(pairs))]


def typical_probabilities(backbone: Backbone, sequences: Sequence[Tokens]) -> Tensor:
    """The root of each token's summed squared probabilities along the sequences, on the CPU."""
    pairs = [(tokens[:1], tokens[1:]) for tokens in sequences]
    with backbone.inferring():
        squares = [log_probs.mul_(2).exp_().sum(0) for log_probs, _ in _log_probs(backbone, pairs)]
    return torch.stack(squares).sum(0).sqrt().cpu()


def likeliest(backbone: Backbone, pairs: Sequence[tuple[Tokens, Tokens]], count: int) -> list[Likeliest]:
    """For each prompt and ending, the `count` likeliest tokens at every place in the ending."""

    def work(share: Sequence[tuple[Tokens, Tokens]]) -> list[Likeliest]:
        found: dict[int, Likeliest] = {}
        with backbone.inferring():
            for log_probs, places in _log_probs(backbone, share):
                best = Likeliest.of(log_probs, count)
                found |= {at: Likeliest(best.tokens[rows], best.probabilities[rows]) for at, rows in places.items()}
        return [found[index] for index in range(len(share))]

    return backbone.processes.map(work, pairs)


def _log_probs(
    backbone: Backbone, pairs: Sequence[tuple[Tokens, Tokens]]
) -> Iterator[tuple[Tensor, dict[int, list[int]]]]:
    """Rows of log-probabilities, and under some pairs' indices the row for every token of the ending."""
    inputs, head = [(prompt + ending)[:-1] for prompt, ending in pairs], backbone.head() if backbone.packs else None
    for group in within_budget(inputs, min(backbone.token_budget, _MOST_TOKENS), padded=head is None):
        rows, starts = [inputs[index] for index in group], [len(pairs[index][0]) - 1 for index in group]
        if head:
            packed = pack(rows)
            paths = [path[start:] for path, start in zip(packed.paths, starts, strict=True)]
            place = {node: at for at, node in enumerate(dict.fromkeys(node for path in paths for node in path))}
            with backbone.reading(packed, list(place)) as hidden:
                log_probs = head.logits(hidden).log_softmax(-1)
            each = [[place[node] for node in path] for path in paths]
        else:
            logits = backbone.padded_logits(pad(rows))
            wanted = [logits[at, starts[at] : len(row)] for at, row in enumerate(rows)]
            log_probs = torch.cat(wanted).log_softmax(-1)
            each = [list(range(*ends)) for ends in pairwise(accumulate(map(len, wanted), initial=0))]
        yield log_probs, dict(zip(group, each, strict=True))
