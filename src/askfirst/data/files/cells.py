"""From a cell's value to its text, as it was typed."""

import ast
import datetime
import json
import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from askfirst.data.example import SURROGATE
from askfirst.data.files import limits

UNANSWERABLE = "unanswerable"
_LONGEST_TYPED_NUMBER = 12
_DATE, _NUMBER = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"-?\d{1,12}(\.\d\d?)?")
_DATE_FORMS = (
    *("{0:%d/%m/%Y}", "{0:%m/%d/%Y}", "{1}/{2}/{0:%Y}", "{2}/{1}/{0:%Y}", "{0:%d.%m.%Y}", "{1}.{2}.{0:%Y}"),
    *("{1} {0:%B %Y}", "{1} {0:%b %Y}", "{0:%B} {1}, {0:%Y}", "{0:%b} {1}, {0:%Y}", "{1} {0:%B}", "{0:%B} {1}"),
)


class CellError(Exception):
    """What is wrong with a cell, and the remedy. The reader adds the file, the row and the column."""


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
    if value is None or value != value:  # such as pandas' NaT, which stands for a missing time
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
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isinf(value):
        return _as_typed(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if value is None or isinstance(value, str | int) else scalar_text(value)


def cell_text(value: Any) -> str:
    """A cell's text, without the space round it and with every line end as a line feed."""
    if not isinstance(value, str):
        value = unwrapped(value)
        if isinstance(value, Mapping):
            raise CellError(
                "holds an object where text is expected. Choose another column, or export one text to a column "
                "(from Label Studio, as JSON-MIN or CSV)."
            )
        if isinstance(value, list):
            raise CellError(
                "holds a list where text is expected. Give each text a row of its own, with its answer; "
                "or join the parts of one text; or choose another column."
            )
    text = value if isinstance(value, str) else scalar_text(value)
    if len(text) > limits.MAX_CELL_CHARACTERS:
        raise CellError(f"has a cell longer than the limit of {limits.MAX_CELL_CHARACTERS:,} characters. Shorten it.")
    if not text.isascii() and SURROGATE.search(text):
        raise CellError("has half of a Unicode character, or bytes that are not text. Remove them.")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def ways_to_write(cell: str) -> list[str]:
    """A cell, and if it is a date or a number, which a spreadsheet stores in its own form, how a text may have it."""
    with suppress(ValueError):
        if _DATE.fullmatch(cell):
            day = datetime.date.fromisoformat(cell)
            return [cell, *(form.format(day, day.day, day.month) for form in _DATE_FORMS)]
        if _NUMBER.fullmatch(cell):
            number = float(cell)
            return [cell, *(f"{number:{form}f}" for form in (",.2", ".2", *[",.0", ".0"] * number.is_integer()))]
    return [cell]


def nested(value: Any) -> Any:
    """A cell's value, where text that spells a list, in JSON or as Python prints it, is that list."""
    if not isinstance(value, str) or not (text := value.strip()).startswith("["):
        return unwrapped(value)
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        with warnings.catch_warnings(action="ignore"):
            printed = ast.literal_eval(text)
        # NumPy prints ['a' 'b'], which Python would take for ['ab'].
        if "".join(repr(printed).split()) == "".join(text.split()):
            return unwrapped(printed)
    return value


def unwrapped(value: Any) -> Any:
    """An array, tuple or set as a list, a number of NumPy or PyTorch as Python's, and a missing value as None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if type(value).__name__ == "NAType" or (isinstance(value, float) and math.isnan(value)):
        return None
    return list(value) if isinstance(value, tuple | set | frozenset) else value
