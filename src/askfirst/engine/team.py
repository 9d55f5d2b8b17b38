"""The processes that share one job under `torchrun` or `accelerate launch`. Usually there is one."""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

Item = TypeVar("Item")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Team":
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls()
        from accelerate import PartialState

        if not distributed.is_initialized():
            atexit.register(_leave)
        state = PartialState(cpu=device.type == "cpu")
        return cls(state.process_index, state.num_processes)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def divide(self, work: Callable[[Sequence[Item]], list[Value]], items: Sequence[Item]) -> list[Value]:
        """`work(items)`, with each process doing its share and all getting the whole."""
        if self.size == 1:
            return work(items)
        shares: list[Any] = [None] * self.size
        distributed.all_gather_object(shares, work(self.share(items)))
        return [shares[index % self.size][index // self.size] for index in range(len(items))]

    def lead(self, work: Callable[[], Value]) -> Value:
        """Run `work` in the first process alone. All get its result, or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = work()
            except Exception as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise outcome[1]
        result: Value = outcome[0]
        return result

    def add_up(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            for pending in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                pending.wait()


def _leave() -> None:
    """A group's threads that outlive the interpreter can abort a process that had finished its work."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
