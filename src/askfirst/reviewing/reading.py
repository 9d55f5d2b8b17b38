"""The file that is reviewed: its rows, the task that it belongs to, and whether it has labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askfirst.data import Example
from askfirst.data.files.cells import plain
from askfirst.data.files.columns import MissingAnswerError, role_of
from askfirst.data.files.rows import RowReader
from askfirst.data.inputs import table_of_inputs
from askfirst.data.own_data import name_of_file
from askfirst.data.source import ReadOptions, ReadRules
from askfirst.errors import InputError
from askfirst.memory.marks import text_key
from askfirst.records import History, TaskRecord


@dataclass(frozen=True)
class Reviewed:
    """The `records` to choose among, with their `examples`: all `labelled`, or none. `options` read them again."""

    records: list[dict[str, Any]]
    examples: list[Example]
    columns: list[str]
    labelled: bool
    task: TaskRecord | None
    name: str
    options: ReadOptions

    @property
    def question(self) -> str:
        return self.examples[0].question


def read_for_review(history: History, file: Path, given: dict[str, Any]) -> Reviewed:
    """What is `given` are the options for reading the file, with any task's `name`."""
    name = given.get("name") or name_of_file(file)
    task = _meant(history, name, "name" in given, given.get("question"))
    known = {"question": task.question, **task.columns} if task and "question_column" not in given else {}
    options = ReadOptions(**known | {key: value for key, value in given.items() if key != "name"})
    try:
        reader = RowReader(table := table_of_inputs(file, options), options, ReadRules(), answers=True)
    except MissingAnswerError:
        if "answer_column" in given:
            raise
        without = options.model_copy(update={"answer_column": None})
        reader = RowReader(table := table_of_inputs(file, without), without, ReadRules(), answers=False)
    rows = [(plain(record), example) for _, record, example in reader if example.context]
    if len({example.question for _, example in rows}) != 1:
        raise InputError(f"{file} has no text, or mixes questions. Give a file of texts, and one --question.")

    column, answered = reader.columns.answer, [row for row in rows if row[1].answers]
    # A column that was merely the only one left may be anything, if the task has never had what is in it.
    is_guess = column and not role_of(column) and not options.answer_column
    if task and is_guess and not any(example.answer in task.all_labels for _, example in answered):
        column, answered = None, []
    if labelled := 2 * len(answered) > len(rows):
        rows = answered
    else:
        rows = list({text_key(row[1].context): row for row in rows if not (column and row[1].answers)}.values())
    texts = reader.columns.context or reader.columns.chat, *reader.columns.more_context
    again = ReadOptions(
        question=rows[0][1].question,
        context_column=tuple(filter(None, texts)),
        answer_column=column or options.answer_column or "label",
        lists="set" if reader.answers.found_sets or (task and task.set_labels) else options.lists,
        answers=options.answers,
    )
    records, examples = map(list, zip(*rows, strict=True))
    return Reviewed(records, examples, table.columns, labelled, task, task.name if task else name, again)


def _meant(history: History, name: str, is_named: bool, question: str | None) -> TaskRecord | None:
    """The known task that the file belongs to: by its name, or else the one that could be meant."""
    found = [task for task in history.tasks if task.name == name]
    if not found and not is_named:
        found = [task for task in history.tasks if question in (None, task.question)]
    if len(found) > 1 or (history.tasks and not found and not question):
        names = ", ".join(task.name for task in history.tasks)
        raise InputError(f"Say which task the file belongs to, with --name: {names}.")
    if found and not (found[0].question and (found[0].labels or found[0].set_labels)):
        raise InputError(f"`review` needs a task with one question and with labels, which {found[0].name} is not.")
    return found[0] if found else None
