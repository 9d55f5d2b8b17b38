"""Where a stage keeps its unfinished work, so that it can go on after an interruption."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from askfirst.engine.training import Checkpoint

Item = TypeVar("Item")
_PIECE = 1024


class Workspace:
    """This one keeps nothing. The store has one that writes to a folder."""

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        """`compute()`, or what it returned in an earlier attempt. The value must survive JSON."""
        return compute()

    def checkpoint(self, name: str) -> Checkpoint | None:
        return None


def in_pieces(
    workspace: Workspace,
    name: str,
    items: Sequence[Item],
    work: Callable[[Sequence[Item], Callable[[int, int], None]], list[Any]],
    progress: Callable[[int, int], None],
) -> list[Any]:
    """`work(items, progress)`, remembered a piece at a time."""

    def piece(start: int) -> Any:
        def compute() -> list[Any]:
            part = items[start : start + _PIECE]
            return work(part, lambda done, total: progress(start + done * len(part) // total, len(items)))

        return workspace.remember(f"{name} from {start}", compute)

    return [value for start in range(0, len(items), _PIECE) for value in piece(start)]
