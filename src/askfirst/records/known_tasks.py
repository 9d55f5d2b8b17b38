"""Reading a file in the light of what a model already knows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from askfirst.data import MissingQuestionError, Task, TaskSource, load_task, name_of_file, stream_inputs
from askfirst.data.description import read_description
from askfirst.data.files.columns import MissingColumnError
from askfirst.data.markup import with_visible_text
from askfirst.data.source import ReadRules
from askfirst.errors import InputError, suggest
from askfirst.records import History, TaskRecord


def load_for(history: History, source: Any, **options: Any) -> Task:
    """As `load_task`, except that a file of a known task asks that task's question, and is read as its others were."""
    is_file = isinstance(source, str | PathLike) and Path(source).suffix.lower() != ".toml"
    name = (options.get("name") or name_of_file(Path(source))) if is_file else None
    given = {key: value for key, value in options.items() if value is not None}
    known = {role: column for role, column in _columns_of(history, name).items() if role not in given}
    known = {role: column for role, column in known.items() if role != "question_column" or "question" not in given}
    # A task whose fields had a column each reads even a single column as a field.
    if isinstance(_columns_of(history, name).get("answer_column"), tuple):
        given.setdefault("answers", "fields")
    if any(old.name == name and _divides_cells(old) for old in history.tasks):
        given.setdefault("lists", "set")
    try:
        task = _with_question(history, source, **given, **known)
    except MissingColumnError as error:
        before = " ".join(f"--{role.replace('_', '-')} {column!r}" for role, column in known.items())
        raise InputError(f"{error} Unless you name others, {name} is read with {before}." if known else error) from None
    if not task.source and not task.reading.columns:  # made by hand, so no reader has seen its texts
        train, dev, test = map(with_visible_text, (task.train, task.dev, task.test))
        task = replace(task, train=train, dev=dev, test=test)
    for old in (old for old in history.tasks if old.name == task.name):
        # The very file that earlier rules divided is divided so again, or rows would change sides.
        earlier = any(_divided_earlier(test.source, task.source) for test in old.tests)
        task = task.read_by(ReadRules(plain_answers=old.plain_answers, earlier_reading=earlier))
        task = replace(task, answers=None if old.all_labels else "text") if earlier else task
    return task


def rows_to_ask(
    history: History, source: Any, question: str | None, task: str | None, **options: Any
) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Each row with its question and context. The question is the given one, the task's, the row's or the only one."""
    name = history.tasks[0].name if task is None and len(history.tasks) == 1 else task
    if not options.get("context_column") and (column := _columns_of(history, name).get("context_column")):
        # A file of inputs may well be a plainer one than those that were learned.
        with suppress(MissingColumnError):
            return _rows_to_ask(history, source, question, task, **options | {"context_column": column})
    return _rows_to_ask(history, source, question, task, **options)


def _rows_to_ask(
    history: History, source: Any, question: str | None, task: str | None, **options: Any
) -> Iterator[tuple[dict[str, Any], str, str]]:
    own = None if task is None or options.get("question_column") else history.task(task).question
    if question is None or question.strip() or not history.settings.stays_chat:
        with suppress(MissingQuestionError):
            return stream_inputs(source, question=question or own, **options)
    # A chat model's request has no question, but without one a file would be searched for its own.
    asked = history.question(question, task)
    return ((row, asked, context) for row, _, context in stream_inputs(source, question=asked or "?", **options))


def _columns_of(history: History, task: str | None) -> dict[str, str | tuple[str, ...]]:
    return next((old.columns for old in history.tasks if old.name == task), {})


def _divides_cells(task: TaskRecord) -> bool:
    """Whether a cell such as `billing, returns` can only mean several of the task's labels."""
    # Another option would keep a file that earlier rules divided from being known again.
    if any(test.source.earlier_reading and not test.source.options.lists for test in task.tests):
        return False
    return bool(task.set_labels) and not any(sign in label for label in task.set_labels for sign in ",|")


def _divided_earlier(old: TaskSource, new: TaskSource | None) -> bool:
    if new is None or not old.earlier_reading or None in (old.hold_out_seed, new.hold_out_seed):
        return False
    return (old.options, set(old.checksums.values())) == (new.options, set(new.checksums.values()))


def _with_question(history: History, source: Any, **options: Any) -> Task:
    if isinstance(source, Task):
        return source
    if isinstance(source, list | tuple) and any(isinstance(one, Task | str | PathLike) for one in source):
        raise InputError("Several tasks were given as one list. Give each as its own argument, as in learn(*tasks).")
    try:
        return load_task(source, **options)
    except MissingQuestionError as error:
        name = options.get("name") or _own_name(Path(source).expanduser())
        questions = {task.name: task.question for task in history.tasks if task.question}
        if name in questions:
            options["question"] = questions[name]
            return load_task(source, **options)
        if questions and options.get("name"):
            raise InputError(
                f"{error} No known task with a question is called {name!r}. {suggest(name, questions)}"
            ) from None
        if questions:
            raise InputError(
                f"{error} If it belongs to a known task, give that --name: {', '.join(questions)}."
            ) from None
        raise


def _own_name(path: Path) -> str:
    return str(read_description(path)["name"]) if path.suffix.lower() == ".toml" else name_of_file(path)
