"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from askfirst.data.files import limits
from askfirst.data.files.columns import roles_named
from askfirst.data.files.grid import SAMPLE_ROWS, GridRow, filled, header_index, table_of_grid
from askfirst.data.files.table import RecordTable, Tally
from askfirst.data.files.text import TextFile
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError

_SEPARATORS = ",\t;|"
_SPELLED = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_JOINED = "a stray quotation mark may have joined several rows into {rows}; --no-quoting reads the marks as text"


def read_delimited(text: TextFile, options: ReadOptions) -> RecordTable:
    # The module's limit is global, so it is only ever raised; cells that are used are measured again later.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
    declared = re.match(r'"?sep=(.)"?\n', text.read(10), re.IGNORECASE)  # Excel's way of naming the separator
    separator = _given(options.separator) if options.separator else declared[1] if declared else _detect(text, options)
    if text.read(20).startswith("__label__") and not options.no_header:
        raise InputError(f"{text.name} is in fastText's format. Save it as CSV with two columns, `label` and `text`.")
    quoted = not options.no_quoting and (separator != "\t" or _has_valid_quoting(text, separator))
    rows = islice(_rows(text, separator, quoted=quoted), 1 if declared else 0, None)
    return table_of_grid(text.name, rows, options, text.notes, streaming=text.file.streaming, separated=True)


def _given(separator: str) -> str:
    separator = _SPELLED.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{separator!r} cannot separate columns. Give --separator one character, such as ';', or tab.")
    return separator


def _reader(lines: Iterable[str], separator: str, *, quoted: bool = True, strict: bool = True) -> Iterator[list[str]]:
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=separator != " ")  # type: ignore[arg-type]


def _detect(text: TextFile, options: ReadOptions) -> str:
    lines = list(islice((line for line in text.lines() if line.strip()), SAMPLE_ROWS))
    fits = {separator: _fit(lines, separator, options) for separator in _SEPARATORS}
    best = [separator for separator, fit in fits.items() if fit == max(fits.values())]
    usual = "\t" if text.file.suffix in (".tsv", ".tab") else ","
    if usual in best:
        return usual
    _, several_columns, _ = fits[best[0]]
    if len(best) > 1 and several_columns:
        raise InputError(
            f"The first rows of {text.name} split equally well at {best[0]!r} and {best[1]!r}. Choose with --separator."
        )
    return best[0]


def _fit(lines: list[str], separator: str, options: ReadOptions) -> tuple[int, bool, float]:
    """Roles that the header names, whether it has several columns, and the share of rows as wide as it."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # reported with its row when the file is read
        rows.extend(filter(filled, _reader(lines, separator, quoted=not options.no_quoting, strict=False)))
    if not rows:
        return 0, False, 0
    start = 0 if options.no_header else header_index(rows, options)
    header = rows[start]
    return (
        0 if options.no_header else roles_named(header, options),
        len(header) > 1,
        sum(len(cells) == len(header) for cells in rows[start:]) / len(rows),
    )


def _has_valid_quoting(text: TextFile, separator: str) -> bool:
    """Whether the quotation marks pair up. In many tab-separated files they are just text."""
    try:
        for _ in _reader(text.lines(), separator):
            pass
    except csv.Error:
        return False
    return True


def _rows(text: TextFile, separator: str, *, quoted: bool) -> Iterator[GridRow]:
    number, tally = 0, Tally()
    try:
        for number, cells in enumerate(_reader(text.lines(), separator, quoted=quoted), 1):
            for cell in cells:
                if "\n" in cell and cell.count(separator) == cell.count("\n") * (len(cells) - 1) > 0:
                    tally.add(_JOINED, number)
            yield number, cells
    except csv.Error as error:
        problem = (
            f"has a cell longer than the limit of {limits.MAX_CELL_CHARACTERS:,} characters. "
            "Shorten it, or close its quotation marks."
            if "field limit" in str(error)
            else "has a quotation mark that is not closed where its cell ends. "
            'Put the whole cell in quotation marks and double those inside it (""), or read the marks as text '
            "with --no-quoting."
        )
        raise InputError(f"{text.name}, row {number + 1}, {problem}") from error
    text.notes.extend(tally.notes(text.name, "row"))
