"""A review sheet as a workbook, as CSV or as JSON Lines. Users' text stays text in every cell."""

import csv
import json
from pathlib import Path
from typing import Any

from askfirst.data import spreadsheet_safe
from askfirst.errors import InputError
from askfirst.reviewing.review import Sheet
from askfirst.store.files import real_path, writing_output

_WIDTHS = {"text": 70, "other": 24}


def check_output(output: Path, source: Path) -> None:
    if output.suffix.lower() not in (".xlsx", ".csv", ".jsonl"):
        raise InputError(f"Cannot write a sheet as {output.name}. End the name in .xlsx, .csv or .jsonl.")
    if real_path(output) == source.resolve() or output.exists():
        raise InputError(f"{output} exists, and may hold somebody's labels. Give another --output, or delete it.")


def write_sheet(sheet: Sheet, output: Path) -> None:
    write = {".xlsx": _workbook, ".csv": _delimited, ".jsonl": _lines}[output.suffix.lower()]
    with writing_output(output) as partial:
        write(sheet, partial)


def _cells(sheet: Sheet) -> list[list[Any]]:
    def flat(value: Any) -> Any:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value

    return [list(sheet.columns), *([flat(row.get(column)) for column in sheet.columns] for row in sheet.rows)]


def _lines(sheet: Sheet, path: Path) -> None:
    path.write_text("".join(json.dumps(dict.fromkeys(sheet.columns) | row) + "\n" for row in sheet.rows), "utf-8")


def _delimited(sheet: Sheet, path: Path) -> None:
    # Without a byte-order mark Excel does not read a CSV file as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = (["" if cell is None else spreadsheet_safe(str(cell)) for cell in row] for row in _cells(sheet))
        csv.writer(file).writerows(rows)


def _workbook(sheet: Sheet, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    rows, labels = book.active, book.create_sheet("labels")
    rows.title, rows.freeze_panes, labels.sheet_state = "review", "A2", "hidden"
    for page, cells in ((rows, _cells(sheet)), (labels, [[label] for label in sheet.labels])):
        for number, row in enumerate(cells, 1):
            for column, value in enumerate(row, 1):
                cell = page.cell(
                    number, column, ILLEGAL_CHARACTERS_RE.sub(" ", value) if isinstance(value, str) else value
                )
                # A text that begins with = would be stored as a formula.
                cell.data_type = "s" if isinstance(value, str) else cell.data_type
    for head, *below in rows.iter_cols():
        head.font, shown = Font(bold=True), rows.column_dimensions[head.column_letter]
        shown.width, shown.hidden = (
            _WIDTHS["text" if head.value == sheet.text_column else "other"],
            head.column == len(sheet.columns),
        )
        for cell in below:
            cell.alignment = Alignment(vertical="top", wrap_text=not shown.hidden)
            # Excel would turn a typed label such as 007 or 1/2 into a number or a date.
            cell.number_format = "@" if head.value == sheet.label_column else cell.number_format
        if head.value == sheet.label_column and below:
            # It offers the known labels, and takes a new one too.
            choices = DataValidation(
                "list", f"labels!$A$1:$A${len(sheet.labels)}", allow_blank=True, showErrorMessage=False
            )
            choices.add(f"{below[0].coordinate}:{below[-1].coordinate}")
            rows.add_data_validation(choices)
    book.save(path)
