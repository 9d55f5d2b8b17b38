"""Files of inputs to answer, files of predictions to score, and text that is safe in a spreadsheet."""

import re
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from askfirst.basics.declaring import check_names, validated
from askfirst.data.files.cells import CellError, cell_text, plain
from askfirst.data.files.columns import MissingQuestionError
from askfirst.data.files.formats import read_table, shows_a_table
from askfirst.data.files.in_memory import table_of_object
from askfirst.data.files.json_files import JSON_SUFFIXES, read_json
from askfirst.data.files.opening import STANDARD_INPUT, DataFile, plain_name
from askfirst.data.files.review_sheets import FORMULA
from askfirst.data.files.rows import RowReader
from askfirst.data.files.table import RecordTable
from askfirst.data.files.text import TextFile
from askfirst.data.kinds import AnswerKind
from askfirst.data.kinds.records import record_text
from askfirst.data.kinds.sets import set_text
from askfirst.data.source import ReadOptions, ReadRules
from askfirst.errors import InputError

_ANSWER_HEADING = re.compile(r'(^|[,;])"?answer"?([,;]|$)')
_ANSWER_RECORD = re.compile(r'\{.*"answer": .*"confidence": ')
_NUMBER = re.compile(r"[+-](?:[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?%?")


def stream_inputs(
    source: Any, *, note: Callable[[str], None] = lambda text: None, **given: Any
) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Each row of a file, or of a table in memory, with its question and its context, which may be empty.

    What is `given` are `ReadOptions`. The file and its first rows are checked at once, and the others as they are read.
    Notes follow the last row.
    """
    check_names(ReadOptions, given, "keyword")
    options = validated(ReadOptions, {key: value for key, value in given.items() if value is not None})
    is_path = isinstance(source, str | PathLike)
    table = table_of_inputs(Path(source).expanduser(), options) if is_path else table_of_object("the table", source)
    blank, reader = dict.fromkeys(table.columns), RowReader(table, options, ReadRules(), answers=False)
    if len(table.columns) > 1 and (column := reader.description.get("context")):
        table.notes.append(f"{table.name}: answering about {column!r}. --context-column changes that.")

    def rows() -> Iterator[tuple[dict[str, Any], str, str]]:
        for _, record, example in reader:
            yield blank | plain(record), example.question, example.context
        for text in table.notes + reader.notes():
            note(text)

    return rows()


def table_of_inputs(path: Path, options: ReadOptions) -> RecordTable:
    """A `.txt` file is one context a line, and so is standard input unless it shows a table."""
    piped, has_columns = path == STANDARD_INPUT, options.separator or options.context_column or options.question_column
    if has_columns or not (piped or plain_name(path).suffix.lower() == ".txt"):
        return read_table(path, options, streaming=True)
    file = DataFile(path, streaming=True)
    if piped and not options.no_header and shows_a_table(file, options):
        return read_table(path, options, streaming=True)
    if not options.question:
        raise MissingQuestionError(file.name)
    text = TextFile(file, options.encoding)
    if piped:
        text.notes.append(f"{file.name}: read one text a line. For a table, give --context-column.")
    lines = enumerate(({"context": line.removesuffix("\n")} for line in text.lines()), 1)
    return RecordTable(file.name, ["context"], lines, text.notes, "line")


def read_predictions(path: Path, answer_kind: AnswerKind = "text") -> list[str]:
    """One answer a line; or, in a JSON, JSON Lines or CSV file such as `ask` writes, the `answer` of each record."""
    text = TextFile(DataFile(path), None)
    piped = path == STANDARD_INPUT
    if text.file.suffix not in JSON_SUFFIXES and not (piped and _ANSWER_RECORD.match(next(text.lines(), ""))):
        lines = [line.strip() for line in text.lines()]
        if not (piped or text.file.suffix == ".csv") or not lines or not _ANSWER_HEADING.search(lines[0]):
            return lines
        rows = read_table(path, ReadOptions(answer_column="answer"), streaming=True).rows
        return [_unescaped(cell_text(record.get("answer"))) for _, record in rows]
    table, predictions = read_json(text, ReadOptions(answer_column="answer")), []
    for number, record in table.rows:
        try:
            predictions.append(_answer_text(record["answer"], answer_kind))
        except (KeyError, CellError):
            raise InputError(
                f"{table.place(number)}, has no text under `answer`. Add it, or give a .txt file of one answer a line."
            ) from None
    return predictions


def _answer_text(answer: Any, kind: AnswerKind) -> str:
    if kind == "set" and isinstance(answer, list):
        return set_text(map(cell_text, answer))
    return record_text(answer) if kind == "record" and isinstance(answer, dict | list) else cell_text(answer)


def _unescaped(cell: str) -> str:
    return cell[1:] if spreadsheet_safe(cell[1:]) == cell else cell


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Signed numbers are left alone."""
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
