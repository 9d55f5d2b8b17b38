"""From a cell's value to its text, as it was typed."""

import datetime
import math
from collections.abc import Mapping
from typing import Any, Self

from askfirst.tasks.example import SURROGATE
from askfirst.tasks.files import limits

UNANSWERABLE = "unanswerable"
_LONGEST_TYPED_NUMBER = 12


class CellError(Exception):
    """What is wrong with a cell, and the remedy. The reader adds the file and the row."""


class TypedFloat(float):
    """A JSON number that remembers its spelling, so that the labels 1.0 and 1.00 stay apart."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def scalar_text(value: Any) -> str:
    if isinstance(value, TypedFloat):
        return value.spelling
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or value != value:  # NaN, which stands for a missing value
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return str(_as_typed(value) if isinstance(value, float) else value)


def _as_typed(number: float) -> float:
    """The number without the false digits that a 32-bit float gains when it is widened: 0.1, not 0.10000000149."""
    import numpy

    if number.is_integer() or len(str(number)) <= _LONGEST_TYPED_NUMBER:
        return number
    narrow = numpy.float32(number)
    return float(str(narrow)) if float(narrow) == number else number


def plain(value: Any) -> Any:
    """The value in the types that JSON has."""
    value = unwrapped(value)
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isinf(value):
        return None if math.isnan(value) else _as_typed(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if value is None or isinstance(value, str | int) else scalar_text(value)


def cell_text(value: Any) -> str:
    """A cell's text, without the space round it and with every line end as a line feed."""
    if not isinstance(value, str):
        value = unwrapped(value)
        if isinstance(value, Mapping | list | tuple | set):
            raise CellError("holds a list or an object where text is expected. Make it text, or choose another column.")
    text = value if isinstance(value, str) else scalar_text(value)
    if len(text) > limits.MAX_CELL_CHARACTERS:
        raise CellError(f"has a cell longer than the limit of {limits.MAX_CELL_CHARACTERS:,} characters. Shorten it.")
    if not text.isascii() and SURROGATE.search(text):
        raise CellError("has half of a Unicode character, or bytes that are not text. Remove them.")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def cell_answers(value: Any) -> tuple[str, ...]:
    """One answer, a list of acceptable ones, or either of the forms that SQuAD is passed round in."""
    if isinstance(value, str):
        return (text,) if (text := cell_text(value)) else ()
    value = unwrapped(value)
    if isinstance(value, Mapping) and "text" in value:
        return cell_answers(value["text"]) or ((UNANSWERABLE,) if "answer_start" in value else ())
    items = value if isinstance(value, list | tuple) else [value]
    texts = (cell_text(item.get("text", item) if isinstance(item, Mapping) else item) for item in items)
    return tuple(text for text in texts if text)


def unwrapped(value: Any) -> Any:
    """The arrays and numbers of NumPy and PyTorch as Python's, and pandas' missing value as None."""
    if type(value).__name__ == "NAType":
        return None
    return value.tolist() if hasattr(value, "tolist") else value
