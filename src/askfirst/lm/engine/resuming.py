"""Keeping unfinished work, so that it can go on after an interruption."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

    from askfirst.lm.engine.shards import Shard

Input = TypeVar("Input")
Ticker = Callable[[int, int], None]
"""A callback that is told how much is done, and of how much."""
_PIECE = 1024


class Checkpoint(Protocol):
    """A place for the state of one training run."""

    def load(self) -> dict[str, Tensor] | None: ...
    def save(self, tensors: Mapping[str, Tensor | Shard]) -> None:
        """Every process calls this, and none returns before the state is safe."""


class Checkpointer:
    """The keeper of a stage's unfinished work. This one keeps nothing; the store has one that writes to a folder."""

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return `compute()`, or what it returned in an earlier attempt. The value must survive JSON."""
        return compute()

    def checkpoint(self, name: str) -> Checkpoint | None:
        return None

    def in_pieces(
        self, name: str, inputs: Sequence[Input], work: Callable[[Sequence[Input], Ticker], list[Any]], progress: Ticker
    ) -> list[Any]:
        """Return `work(inputs, progress)`, remembered a piece at a time."""

        def piece(start: int) -> Any:
            some = inputs[start : start + _PIECE]

            def tick(done: int, total: int) -> None:
                progress(start + done * len(some) // total, len(inputs))

            return self.remember(f"{name} from {start}", lambda: work(some, tick))

        return [value for start in range(0, len(inputs), _PIECE) for value in piece(start)]


def quiet(done: int, total: int) -> None:
    """A ticker that tells nobody."""
