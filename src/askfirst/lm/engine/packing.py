"""Token sequences as one row without padding, in which a common prefix appears once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from askfirst.lm.engine.sequences import Tokens


@dataclass(frozen=True)
class Packed:
    """A prefix tree: node `n` holds `tokens[n]`, and `paths[s]` lists the nodes of sequence `s`."""

    tokens: list[int]
    positions: list[int]
    paths: list[list[int]]


def pack(sequences: Sequence[Tokens]) -> Packed:
    packed = Packed([], [], [])
    children: dict[tuple[int, int], int] = {}
    for sequence in sequences:
        node, path = -1, []
        for position, token in enumerate(sequence):
            node = children.setdefault((node, token), len(packed.tokens))
            if node == len(packed.tokens):
                packed.tokens.append(token)
                packed.positions.append(position)
            path.append(node)
        packed.paths.append(path)
    return packed


def within_budget(sequences: Sequence[Tokens], budget: int, *, padded: bool = False) -> Iterator[list[int]]:
    """Group the sequences' indices so that each group takes at most `budget` tokens, or is a single sequence."""
    group: list[int] = []
    used = 0
    # Sorting puts the sequences that share a prefix, or a length, side by side.
    for index in sorted(range(len(sequences)), key=lambda i: (len(sequences[i]) if padded else 0, sequences[i])):
        sequence = sequences[index]
        if padded:
            used = len(sequence) * (len(group) + 1)
        else:
            # A shared token is charged a little, since attention still visits it once for each sequence.
            used += len(sequence) - (common_length(sequences[group[-1]], sequence) * 7 // 8 if group else 0)
        if group and used > budget:
            yield group
            group, used = [], len(sequence)
        group.append(index)
    if group:
        yield group


def common_length(first: Tokens, second: Tokens) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def pad(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """Pad on the right, where causal attention never looks."""
    width = max(map(len, rows))
    return [[*row, *[row[-1]] * (width - len(row))] for row in rows]


def with_rows(tensor: Tensor, spare: int) -> Tensor:
    """The tensor with `spare` more rows, of zeros."""
    return torch.cat([tensor, tensor.new_zeros(spare, *tensor.shape[1:])]) if spare else tensor


def upload(values: object, device: torch.device, dtype: torch.dtype = torch.long) -> Tensor:
    """A tensor on `device`, copied without making the host wait for the device."""
    tensor = torch.tensor(values, dtype=dtype)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
