"""Answers and values that are pieces of their texts, spelled just as they stand there."""

from collections import Counter
from collections.abc import Sequence

import regex

from askfirst.basics.sampling import some_of
from askfirst.data.words import UNSPACED

_UNIT = regex.compile(rf"\d+|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|\X", regex.V1)
# People who copy by hand drop a letter or change its case in about one row of two hundred.
_SLIPS, _ROWS_TO_JUDGE = 0.02, 5000


def units_of(text: str) -> list[str]:
    """The words, numbers and single signs at whose edges a piece may begin and end."""
    found: list[str] = _UNIT.findall(text)
    return found


def is_piece(value: str, text: str) -> bool:
    return "\0".join(["", *units_of(value), ""]) in "\0".join(["", *units_of(text), ""])


def are_pieces(pairs: Sequence[tuple[str, str]], *, so_far: bool = False) -> bool:
    """Whether each value is a piece of its text, but for slips.

    A value that is missing twice is no slip, but a way to say something, such as "unknown". If all were pieces
    `so_far`, even a small file may have one slip of case or of a word's edge.
    """
    pairs = some_of(pairs, _ROWS_TO_JUDGE)
    absent = Counter(value for value, text in pairs if value.casefold() not in text.casefold())
    if absent.total() > min(len(absent), allowed := _SLIPS * len(pairs)):
        return False
    return sum(not is_piece(value, text) for value, text in pairs) <= allowed + so_far
