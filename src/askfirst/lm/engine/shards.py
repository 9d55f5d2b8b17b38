"""A process's rows of a tensor that FSDP has divided. A tensor that is not divided is its own only shard."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from askfirst.lm.engine.processes import Processes


@dataclass(frozen=True)
class Shard:
    """The `values` of the rows from `first` on, of a tensor of this `shape` that the `processes` hold between them."""

    values: Tensor
    shape: tuple[int, ...]
    first: int = 0
    processes: Processes = field(default_factory=Processes)

    @property
    def is_whole(self) -> bool:
        return self.processes.size == 1

    def of(self, whole: Tensor) -> Tensor:
        """This process's rows of another tensor of the whole's shape."""
        return whole if self.is_whole else whole[self.first : self.first + len(self.values)]

    def whole(self) -> Tensor:
        """The whole tensor, for which every process must ask at once."""
        if self.is_whole:
            return self.values
        found = self.values.new_zeros(self.shape)
        self.of(found).copy_(self.values)
        self.processes.all_reduce([found])
        return found

    def own_rows(self, rows: Sequence[int]) -> list[int]:
        """The places in `values` of those of the whole's `rows` that are here."""
        return [row - self.first for row in rows if 0 <= row - self.first < len(self.values)]

    def copy_of(self, rows: Sequence[int]) -> "Shard":
        """This process's part of a new tensor that has only these of the whole's `rows`, which are in order."""
        values, first = self.values[self.own_rows(rows)], bisect_left(rows, self.first)
        return replace(self, values=values, shape=(len(rows), *self.shape[1:]), first=first)


def shard_of(tensor: Tensor) -> Shard:
    """A view, without a gradient. FSDP gives each process as many rows as the first has, while they last."""
    if (mesh := getattr(tensor, "device_mesh", None)) is None:
        return Shard(tensor.detach(), tuple(tensor.shape))
    divided: Any = tensor.detach()
    processes = Processes(mesh.get_local_rank(), mesh.size())
    return Shard(divided.to_local(), tuple(tensor.shape), processes.rank * -(-len(tensor) // processes.size), processes)


@contextmanager
def changed_by(owner: int, weight: Tensor, processes: Processes) -> Iterator[Tensor]:
    """A block that has the whole weight. What the process of rank `owner` makes of it there holds for all."""
    shard = shard_of(weight)
    yield (whole := shard.whole())
    processes.broadcast(whole, owner)
    shard.values.copy_(shard.of(whole))


@contextmanager
def made_whole(*modules: nn.Module) -> Iterator[None]:
    """A block in which the modules have their whole weights. Every process must change them alike."""
    places = [
        (part, name, weight)
        for module in modules
        for part in module.modules()
        for name, weight in part.named_parameters(recurse=False)
        if not shard_of(weight).is_whole
    ]
    wholes = {one: nn.Parameter(shard_of(one).whole()) for one in dict.fromkeys(weight for *_, weight in places)}
    for part, name, weight in places:
        setattr(part, name, wholes[weight])
    with torch.no_grad():
        yield
        for part, name, weight in places:
            setattr(part, name, weight)
            (shard := shard_of(weight)).values.copy_(shard.of(wholes[weight]))
