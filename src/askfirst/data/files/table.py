"""Numbered records with named columns: what every format is read into."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from askfirst.data.files.cells import unwrapped
from askfirst.data.files.chats import speakers
from askfirst.errors import InputError

Record = dict[str, Any]
_SAMPLE_RECORDS = 1000


@dataclass
class RecordTable:
    """A file as numbered records, whose numbers count its `unit`. Reading `rows`, once, may add to `notes`."""

    name: str
    columns: list[str]
    rows: Iterator[tuple[int, Record]]
    notes: list[str]
    unit: str = "row"
    # Whether the columns' names are the first row of a grid, and whether that row looks like data.
    has_header: bool = False
    doubtful_header: bool = False

    def __post_init__(self) -> None:
        first = list(islice(self.rows, _SAMPLE_RECORDS))
        self.sample = [record for _, record in first]
        self.rows = chain(first, self.rows)

    def values(self, column: str) -> list[Any]:
        """What a column holds in the first records, leaving out missing values and empty text."""
        found = (unwrapped(record.get(column)) for record in self.sample)
        return [value for value in found if value is not None and value != ""]

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"


def no_rows(name: str) -> InputError:
    return InputError(f"{name} is empty: it has no rows of data. Give a file with one example in each row.")


def table_of_records(
    name: str, numbered: Iterable[tuple[int, Any]], notes: list[str], unit: str = "row"
) -> RecordTable:
    """A table whose columns are the keys of its first thousand records, which need not all have the same."""

    def checked() -> Iterator[tuple[int, Record]]:
        for number, record in numbered:
            if isinstance(record, list) and speakers(record):
                record = {"messages": record}
            if not isinstance(record, Mapping):
                raise InputError(
                    f'{name}, {unit} {number}, has no named fields. Write each as {{"text": ..., "label": ...}}.'
                )
            yield number, {str(key): value for key, value in record.items()}

    table = RecordTable(name, [], checked(), notes, unit)
    if not table.sample:
        raise no_rows(name)
    table.columns = list(dict.fromkeys(key for record in table.sample for key in record))
    return table


class Tally:
    """Counts rows by what happened to them, remembering the first few of each kind."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._first: dict[str, list[int]] = {}

    def add(self, what: str, number: int) -> None:
        self._counts[what] = self._counts.get(what, 0) + 1
        if self._counts[what] <= 5:
            self._first.setdefault(what, []).append(number)

    def notes(self, name: str, unit: str) -> list[str]:
        """One sentence for each kind. `{rows}` in its description becomes "1 row" or "7 rows"."""
        notes = []
        for what, count in self._counts.items():
            plural = "s" * (count > 1)
            numbers = ", ".join(map(str, self._first[what])) + ", ..." * (count > 5)
            notes.append(f"{name}: {what.replace('{rows}', f'{count:,} row{plural}')} ({unit}{plural} {numbers}).")
        return notes
