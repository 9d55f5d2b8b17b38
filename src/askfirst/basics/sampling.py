"""Looking at a part of many rows."""

from collections.abc import Sequence
from typing import TypeVar

_Row = TypeVar("_Row")


def some_of(rows: Sequence[_Row], most: int) -> Sequence[_Row]:
    """At most so many rows, at even steps."""
    return rows[:: -(-len(rows) // most) or 1]
