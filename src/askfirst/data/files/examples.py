"""From a table's records to examples, with an account of every row left out."""

from dataclasses import replace
from typing import NamedTuple

from askfirst.data.dialogue import state_change
from askfirst.data.example import Example
from askfirst.data.files.annotations import FIELDS, with_marked_fields
from askfirst.data.files.cells import UNANSWERABLE
from askfirst.data.files.columns import is_bookkeeping, key, listed
from askfirst.data.files.review_sheets import ReviewSheetError, options_of, unguarded
from askfirst.data.files.rows import RowReader, cell_of
from askfirst.data.files.table import RecordTable, no_rows
from askfirst.data.files.unread import bad_marks, check_unread, mark
from askfirst.data.kinds import AnswerKind
from askfirst.data.kinds.records import as_records
from askfirst.data.source import ReadOptions, ReadRules
from askfirst.errors import InputError


class FileExamples(NamedTuple):
    """The examples of one file, where each of their parts came from, and the kind of their answers."""

    examples: tuple[Example, ...]
    columns: dict[str, str]
    answer_kind: AnswerKind


def read_examples(table: RecordTable, options: ReadOptions, rules: ReadRules) -> FileExamples:
    """Read the complete rows, noting on the table what was dropped."""
    if options.from_review:
        table = unguarded(table)
    elif sheet := options_of(table):
        raise ReviewSheetError(table.name, sheet)
    if not (rules.earlier_reading or rules.plain_answers) and (marked := with_marked_fields(table, options)):
        plain = options.model_copy(update={"context_column": "text", "answer_column": FIELDS, "answers": None})
        found = read_examples(marked[0], plain, rules)
        return found._replace(columns=found.columns | {"answer": marked[1]})
    reader = RowReader(table, options, rules, answers=True)
    if not options.from_review:
        check_unread(table, reader.columns, context_given=options.context_column is not None)
    examples = _complete_rows(table, reader, options)
    notes = reader.notes()
    if not examples and options.from_review:
        raise InputError(
            f"No row of {table.name} has a label under {reader.columns.answer!r} yet. "
            "Fill some in; a suggestion is never learned."
        )
    if not examples and notes:
        raise InputError(f"{' '.join(notes)} No row is left. Check --context-column and --answer-column.")
    if not examples:
        raise no_rows(table.name)
    table.notes.extend(notes)
    if any(example.group for example in examples) and not any(state_change(example.answer) for example in examples):
        # Only dialogue states depend on earlier turns.
        examples = [replace(example, group=None) for example in examples]
    if not rules.plain_answers and (records := as_records(examples)):
        return FileExamples(records, reader.description, "record")
    return FileExamples(tuple(examples), reader.description, "set" if reader.answers.found_sets else "text")


def _complete_rows(table: RecordTable, reader: RowReader, options: ReadOptions) -> list[Example]:
    tally, marks = reader.tally, bad_marks(table, reader.columns)
    spelled, known = set(table.columns), {key(name) for name in [*table.columns, reader.columns.context or ""]}
    examples: list[Example] = []
    without_context: list[int] = []
    late: dict[str, None] = {}
    for number, record, example in reader:
        if not record.keys() <= spelled:
            late |= {name: None for name in record if key(name) not in known and not is_bookkeeping(name)}
        if marks and (judge := next((name for name, bad in marks.items() if mark(cell_of(record, name)) in bad), None)):
            tally.add(f"dropped {{rows}} that {judge!r} marks as bad", number)
        elif not example.answers:
            tally.add("dropped {rows} with no answer", number)
        elif not example.question:
            tally.add("dropped {rows} with no question", number)
        else:
            examples.append(example)
            if example.answers == (UNANSWERABLE,):
                tally.add(f"kept {{rows}} whose answer is not in the context, to teach {UNANSWERABLE!r}", number)
            if not example.context:
                without_context.append(number)
    if late:
        table.notes.append(
            f"{table.name}: fields that the first thousand records lack are not read: {listed(list(late))}. "
            "If one bears on the answer, move a record that has it to the top."
        )
    # A question can stand alone, unless it is the one that every row asks.
    if without_context and (options.question or _one_question(examples)):
        examples = [example for example in examples if example.context]
        for number in without_context:
            tally.add("dropped {rows} with no context", number)
    return examples


def _one_question(examples: list[Example]) -> bool:
    return len(examples) > 1 and len({example.question for example in examples}) == 1
