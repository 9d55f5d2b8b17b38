"""Sheets that `review` wrote. Each row has a cell that says how to read it, so `learn` needs no option."""

import json
import re
from dataclasses import replace
from typing import Any

from askfirst.data.files.table import RecordTable
from askfirst.errors import InputError

HOW_TO_READ = "askfirst"
_OPTIONS = {"name", "question", "context_column", "answer_column", "lists"}
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
"""How a cell begins that a spreadsheet would run."""
_GUARDED = re.compile(f"'(?={FORMULA.pattern})")


class ReviewSheetError(InputError):
    """The file is a review sheet, to be read again with these `options`."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        super().__init__(f"{name} is a review sheet, whose rows were picked. Learn it, and score on other rows.")
        self.options = options


def options_of(table: RecordTable) -> dict[str, Any] | None:
    """How the table says that it is to be read, if it is a review sheet."""
    try:
        options = json.loads(table.values(HOW_TO_READ)[0])
    except (IndexError, TypeError, ValueError):
        return None
    return options if isinstance(options, dict) and "question" in options and options.keys() <= _OPTIONS else None


def unguarded(table: RecordTable) -> RecordTable:
    """The table without the apostrophes that kept a spreadsheet from running its cells."""

    def restored(cell: Any) -> Any:
        return cell[1:] if isinstance(cell, str) and _GUARDED.match(cell) else cell

    rows = ((number, {name: restored(cell) for name, cell in record.items()}) for number, record in table.rows)
    return replace(table, rows=rows)
