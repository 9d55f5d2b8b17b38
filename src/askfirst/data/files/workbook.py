"""Excel workbooks, read as their cells are shown."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import islice
from typing import Any

from askfirst.data.files.cells import scalar_text
from askfirst.data.files.columns import key, roles_named
from askfirst.data.files.grid import SAMPLE_ROWS, GridRow, filled, table_of_grid
from askfirst.data.files.opening import DataFile
from askfirst.data.files.table import RecordTable, no_rows
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError

_EXCEL_ROWS = 2**20
_NUMBER_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%?)")


def read_workbook(file: DataFile, options: ReadOptions) -> RecordTable:
    notes: list[str] = []
    return table_of_grid(file.name, _rows(file, options, notes), options, notes, streaming=file.streaming)


@contextmanager
def _parsing(file: DataFile) -> Iterator[None]:
    """Silence openpyxl's warnings about styles, and turn its many kinds of error into one message."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{file.name} is damaged, or is an archive and not a workbook. Save it again as xlsx or CSV, or unzip it."
        ) from error


def _rows(file: DataFile, options: ReadOptions, notes: list[str]) -> Iterator[GridRow]:
    import openpyxl

    with file.open_seekable() as content:
        with _parsing(file):
            with zipfile.ZipFile(content) as archive:
                file.check_size(sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield from _sheet_rows(file, _choose_sheet(file, book.worksheets, options, notes))


def _choose_sheet(file: DataFile, sheets: list[Any], options: ReadOptions, notes: list[str]) -> Any:
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    if options.sheet is not None:
        for sheet in sorted(sheets, key=lambda sheet: sheet.title != options.sheet):
            if key(sheet.title) == key(options.sheet):
                return sheet
        raise InputError(f"{file.name} has no sheet called {options.sheet!r}. Give --sheet one of {titles}.")
    if len(sheets) == 1:
        return sheets[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    tops = {sheet: [cells for _, cells in islice(_sheet_rows(file, sheet), SAMPLE_ROWS)] for sheet in visible}
    used = [sheet for sheet, top in tops.items() if any(map(filled, top))]
    if not used:
        raise no_rows(file.name)
    tables = [sheet for sheet in used if any(roles_named(cells, options) for cells in tops[sheet])] or used
    if len(tables) > 1:
        raise InputError(f"{file.name} has data on several sheets. Give --sheet one of {titles}.")
    if len(used) > 1:
        notes.append(f"{file.name}: read the sheet {tables[0].title!r} of {titles}. --sheet chooses another.")
    return tables[0]


def _sheet_rows(file: DataFile, sheet: Any) -> Iterator[GridRow]:
    sheet.reset_dimensions()  # some programs declare a size that would cut the table short
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _parsing(file):
            batch = [(number, [_shown(cell) for cell in cells]) for number, cells in islice(rows, SAMPLE_ROWS)]
        if not batch:
            return
        if batch[-1][0] > _EXCEL_ROWS:
            raise InputError(f"{file.name} has more than a sheet's limit of {_EXCEL_ROWS:,} rows. Save it as CSV.")
        yield from batch


def _shown(cell: Any) -> str:
    """The text that Excel shows for a cell. A label typed as 007 may be stored as a number with a format."""
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_\n", "\n").replace("_x000D_", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return scalar_text(value)
    if shape := _NUMBER_FORMAT.fullmatch(cell.number_format or ""):
        thousands, digits, decimals, percent = shape.groups("")
        width = len(digits) + len(decimals) + bool(decimals) + len(percent)
        # Excel keeps fifteen digits, rounds halves away from zero, and pads the digits and not the sign.
        with localcontext(rounding=ROUND_HALF_UP):
            size = Decimal(f"{abs(value):.15g}")
            text = format(size, f"0{width}{',' if thousands else ''}.{len(decimals)}{percent or 'f'}")
        return f"-{text}" if value < 0 and text.strip("0.,%") else text
    return str(value) if isinstance(value, int) else f"{value:.15g}"
