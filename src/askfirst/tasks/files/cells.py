"""From a cell's value to its text, as it was typed."""

import datetime
from collections.abc import Mapping
from typing import Any, Self

from askfirst.tasks.files import limits

UNANSWERABLE = "unanswerable"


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
    return str(value)


def cell_text(value: Any) -> str:
    """A cell's text, without the space round it and with every line end as a line feed."""
    if not isinstance(value, str):
        value = _unwrapped(value)
        if isinstance(value, Mapping | list | tuple | set):
            raise CellError("holds a list or an object where text is expected. Make it text, or choose another column.")
    text = value if isinstance(value, str) else scalar_text(value)
    if len(text) > limits.MAX_CELL_CHARACTERS:
        raise CellError(f"has a cell longer than the limit of {limits.MAX_CELL_CHARACTERS:,} characters. Shorten it.")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise CellError("has half of a Unicode character, or bytes that are not text. Remove them.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def cell_answers(value: Any) -> tuple[str, ...]:
    """One answer, a list of acceptable ones, or either of the forms that SQuAD is passed round in."""
    if isinstance(value, str):
        return (text,) if (text := cell_text(value)) else ()
    value = _unwrapped(value)
    if isinstance(value, Mapping) and "text" in value:
        return cell_answers(value["text"]) or ((UNANSWERABLE,) if "answer_start" in value else ())
    items = value if isinstance(value, list | tuple) else [value]
    texts = (cell_text(item.get("text", item) if isinstance(item, Mapping) else item) for item in items)
    return tuple(text for text in texts if text)


def _unwrapped(value: Any) -> Any:
    """NumPy's arrays and numbers as Python's, and pandas' missing value as None."""
    if type(value).__name__ == "NAType":
        return None
    return value.tolist() if hasattr(value, "tolist") else value
