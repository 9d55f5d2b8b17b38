"""The processes that share one job under `torchrun` or `accelerate launch`. Usually there is one."""

from __future__ import annotations

import atexit
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from askfirst.errors import InputError

if TYPE_CHECKING:
    import torch

# The others wait while the main process saves, and torch gives up after 10 or 30 minutes. A process that has died is
# noticed by the launcher, not by this limit.
_LONGEST_WAIT = timedelta(days=1)

Input = TypeVar("Input")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Processes:
    """The group of processes, as seen from the one with this `rank`."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: Callable[[], torch.device]) -> Processes:
        """Join the group that the environment describes. Without one, each process would write as the main one."""
        if (size := os.environ.get("WORLD_SIZE") or "1") == "1":
            return cls()
        from accelerate import PartialState
        from torch import distributed

        if not distributed.is_initialized():
            if missing := [name for name in ("RANK", "MASTER_ADDR") if not os.environ.get(name)]:
                raise _no_group(size, f"{missing[0]} is not set")
            atexit.register(_leave)
        try:
            PartialState(cpu=device().type == "cpu")
        except (ValueError, distributed.DistError) as error:
            raise _no_group(size, str(error).strip().split("\n")[0].rstrip(".")) from error
        if not distributed.is_initialized():
            raise _no_group(size, f"none forms on {device().type}, for want of LOCAL_RANK or of a backend")
        _patient_group(distributed.group.WORLD)
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def group(self) -> Any:
        from torch import distributed

        return _patient_group(distributed.group.WORLD)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, items: Sequence[Input]) -> Sequence[Input]:
        return items[self.rank :: self.size]

    def map(self, work: Callable[[Sequence[Input]], list[Value]], items: Sequence[Input]) -> list[Value]:
        """Return `work(items)`, with each process doing its share and all getting the whole."""
        if self.size == 1:
            return work(items)
        from torch import distributed

        shares: list[Any] = [None] * self.size
        distributed.all_gather_object(shares, work(self.shard(items)), group=self.group)
        return [shares[index % self.size][index // self.size] for index in range(len(items))]

    def on_main(self, work: Callable[[], Value], together: Iterable[object] = ()) -> Value:
        """Run `work` in the main process alone. All get its result, or its error.

        It may draw on an iterator whose steps all must take `together`, and need not finish that.
        """
        if self.size == 1:
            return work()
        from torch import distributed

        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except Exception as error:
                outcome[1] = error
        deque(together, maxlen=0)
        distributed.broadcast_object_list(outcome, group=self.group)
        if outcome[1] is not None:
            raise outcome[1]
        result: Value = outcome[0]
        return result

    def all_reduce(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            from torch import distributed

            for pending in [distributed.all_reduce(tensor, group=self.group, async_op=True) for tensor in tensors]:
                pending.wait()

    def broadcast(self, tensor: torch.Tensor, source: int) -> None:
        """Replace the tensor by that of the process with the rank `source`."""
        if self.size > 1:
            from torch import distributed

            distributed.broadcast(tensor, source, group=self.group)

    def any(self, true_here: bool, device: torch.device) -> bool:
        """Whether something is true in any of the processes."""
        if self.size == 1:
            return true_here
        import torch

        self.all_reduce([count := torch.tensor(float(true_here), device=device)])
        return bool(count)


@cache
def _patient_group(world: object) -> Any:
    """All the processes of `world` again, with our time limit, whoever made `world` and with whatever limit."""
    from torch import distributed

    atexit.register(_patient_group.cache_clear)
    return distributed.new_group(timeout=_LONGEST_WAIT)


def _no_group(size: str, cause: str) -> InputError:
    return InputError(
        f"WORLD_SIZE is {size}, but there is no group of processes to join: {cause}. "
        "Start askfirst with torchrun, on cpu or cuda, or unset WORLD_SIZE to run one process."
    )


def _leave() -> None:
    """A group's threads that outlive the interpreter can abort a process that had finished its work."""
    from torch import distributed

    if distributed.is_initialized():
        distributed.destroy_process_group()
