"""The processes that share one job under `torchrun` or `accelerate launch`. Usually there is one."""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

Input = TypeVar("Input")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Processes:
    """The group of processes, as seen from the one with this `rank`."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Processes":
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls()
        from accelerate import PartialState

        if not distributed.is_initialized():
            atexit.register(_leave)
        state = PartialState(cpu=device.type == "cpu")
        return cls(state.process_index, state.num_processes)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, items: Sequence[Input]) -> Sequence[Input]:
        return items[self.rank :: self.size]

    def map(self, work: Callable[[Sequence[Input]], list[Value]], items: Sequence[Input]) -> list[Value]:
        """Return `work(items)`, with each process doing its share and all getting the whole."""
        if self.size == 1:
            return work(items)
        shares: list[Any] = [None] * self.size
        distributed.all_gather_object(shares, work(self.shard(items)))
        return [shares[index % self.size][index // self.size] for index in range(len(items))]

    def on_main(self, work: Callable[[], Value]) -> Value:
        """Run `work` in the main process alone. All get its result, or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except Exception as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise outcome[1]
        result: Value = outcome[0]
        return result

    def all_reduce(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            for pending in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                pending.wait()


def _leave() -> None:
    """A group's threads that outlive the interpreter can abort a process that had finished its work."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
