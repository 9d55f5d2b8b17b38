"""From a table's records to examples, with an account of every row left out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from askfirst.errors import InputError
from askfirst.tasks.dialogue import state_change
from askfirst.tasks.example import Example
from askfirst.tasks.files.cells import UNANSWERABLE, CellError, cell_answers, cell_text
from askfirst.tasks.files.columns import choose_columns, key
from askfirst.tasks.files.shapes import chat_parts
from askfirst.tasks.files.table import Record, RecordTable, Tally, no_rows
from askfirst.tasks.source import ReadOptions


class RowReader:
    """Reads each record of a table as an example, whether or not it is complete."""

    def __init__(self, table: RecordTable, options: ReadOptions, *, answers: bool) -> None:
        self._table, self._question = table, (options.question or "").strip()
        self._chat = None if options.context_column else _column_called(table, "messages", "conversations")
        self._dialogue = _column_called(table, "dialogue id", "dialogue idx")
        if self._chat:
            self.description = {"question": "system message", "context": "user message", "answer": "last reply"}
        else:
            self._columns = choose_columns(table, options, answers=answers)
            self.description = {role: name for role, name in vars(self._columns).items() if name in table.columns}
        if self._question:
            self.description["question"] = "--question"

    def __iter__(self) -> Iterator[tuple[int, Record, Example]]:
        read = self._read_chat if self._chat else self._read_columns
        for number, record in self._table.rows:
            try:
                yield number, record, read(record)
            except CellError as error:
                raise InputError(f"{self._table.place(number)}, {error}") from None

    def _read_columns(self, record: Record) -> Example:
        columns = self._columns
        return Example(
            self._question or cell_text(_value(record, columns.question)),
            cell_text(_value(record, columns.context)),
            cell_answers(_value(record, columns.answer)),
            group=cell_text(_value(record, self._dialogue)) or None if self._dialogue else None,
        )

    def _read_chat(self, record: Record) -> Example:
        system, said, reply = chat_parts(_value(record, self._chat))
        question, answers = self._question or system, (reply,) if reply else ()
        return Example(question, said, answers) if question else Example(said, "", answers)


def _column_called(table: RecordTable, *names: str) -> str | None:
    return next((column for column in table.columns if key(column) in names), None)


def _value(record: Record, column: str | None) -> Any:
    if column is None:
        return None
    if column in record:
        return record[column]
    return next((value for name, value in record.items() if key(name) == key(column)), None)


def read_examples(table: RecordTable, options: ReadOptions) -> tuple[tuple[Example, ...], dict[str, str]]:
    """The complete rows, and where each part came from. What was dropped is added to the table's notes."""
    reader, tally = RowReader(table, options, answers=True), Tally()
    examples: list[Example] = []
    without_context: list[int] = []
    for number, _, example in reader:
        if not example.answers:
            tally.add("dropped {rows} with no answer", number)
        elif not example.question:
            tally.add("dropped {rows} with no question", number)
        else:
            examples.append(example)
            if example.answers == (UNANSWERABLE,):
                tally.add(f"kept {{rows}} whose answer is not in the context, to teach {UNANSWERABLE!r}", number)
            if not example.context:
                without_context.append(number)
    # A question can stand alone, unless it is the one that every row asks.
    if without_context and (options.question or _one_question(examples)):
        examples = [example for example in examples if example.context]
        for number in without_context:
            tally.add("dropped {rows} with no context", number)
    dropped = tally.notes(table.name, table.unit)
    if not examples and dropped:
        raise InputError(f"{' '.join(dropped)} No row is left. Check --context-column and --answer-column.")
    if not examples:
        raise no_rows(table.name)
    table.notes.extend(dropped)
    if any(example.group for example in examples) and not any(state_change(example.answer) for example in examples):
        # Only dialogue states depend on earlier turns.
        examples = [replace(example, group=None) for example in examples]
    return tuple(examples), reader.description


def _one_question(examples: list[Example]) -> bool:
    return len(examples) > 1 and len({example.question for example in examples}) == 1
