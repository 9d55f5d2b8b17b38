"""Files of inputs to answer, files of predictions to score, and text that is safe in a spreadsheet."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from askfirst.errors import InputError
from askfirst.tasks.files.cells import CellError, cell_text, plain
from askfirst.tasks.files.columns import MissingQuestionError
from askfirst.tasks.files.examples import RowReader
from askfirst.tasks.files.formats import read_table
from askfirst.tasks.files.json_files import read_json
from askfirst.tasks.files.opening import DataFile, plain_name
from askfirst.tasks.files.table import RecordTable
from askfirst.tasks.files.text import TextFile
from askfirst.tasks.source import ReadOptions

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_ANSWER_HEADING = re.compile(r'(^|[,;])"?answer"?([,;]|$)')
_NUMBER = re.compile(r"[+-](?:[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?%?")


def stream_inputs(
    path: str | Path,
    *,
    question: str | None = None,
    question_column: str | None = None,
    context_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    note: Callable[[str], None] = lambda text: None,
) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Each row with its question and context, which may be empty. A `.txt` file is one context a line.

    The file and its header are checked at once, and the rows as they are read. Notes follow the last row.
    """
    path = Path(path).expanduser()
    options = ReadOptions(
        question=question,
        question_column=question_column,
        context_column=context_column,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
    )
    if plain_name(path).suffix.lower() == ".txt" and not (separator or context_column or question_column):
        text = TextFile(DataFile(path, streaming=True), encoding)
        if not question:
            raise MissingQuestionError(text.name)
        lines = enumerate(({"context": line.removesuffix("\n")} for line in text.lines()), 1)
        table = RecordTable(text.name, ["context"], lines, [], "line")
    else:
        table = read_table(path, options, streaming=True)
    blank, reader = dict.fromkeys(table.columns), RowReader(table, options, answers=False)
    if len(table.columns) > 1 and (column := reader.description.get("context")):
        table.notes.append(f"{table.name}: answering about {column!r}. --context-column changes that.")

    def rows() -> Iterator[tuple[dict[str, Any], str, str]]:
        for _, record, example in reader:
            yield blank | plain(record), example.question, example.context
        for text in table.notes:
            note(text)

    return rows()


def read_predictions(path: Path) -> list[str]:
    """One answer a line; or, in a JSON, JSON Lines or CSV file such as `ask` writes, the `answer` of each record."""
    text = TextFile(DataFile(path), None)
    if text.file.suffix not in (".json", ".jsonl", ".ndjson"):
        lines = [line.strip() for line in text.lines()]
        if text.file.suffix != ".csv" or not lines or not _ANSWER_HEADING.search(lines[0]):
            return lines
        rows = read_table(path, ReadOptions(answer_column="answer")).rows
        return [_unescaped(cell_text(record.get("answer"))) for _, record in rows]
    table, predictions = read_json(text), []
    for number, record in table.rows:
        try:
            predictions.append(cell_text(record["answer"]))
        except (KeyError, CellError):
            raise InputError(
                f"{table.place(number)}, has no text under `answer`. Add it, or give a .txt file of one answer a line."
            ) from None
    return predictions


def _unescaped(cell: str) -> str:
    return cell[1:] if spreadsheet_safe(cell[1:]) == cell else cell


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Signed numbers are left alone."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
