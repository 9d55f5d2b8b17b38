"""Reading a file in the light of what a model already knows."""

from os import PathLike
from pathlib import Path
from typing import Any

from askfirst.errors import InputError, suggest
from askfirst.records import History
from askfirst.tasks import MissingQuestionError, Task, load_task, name_of_file


def load_for(history: History, source: Any, **options: Any) -> Task:
    """As `load_task`, except that a file of a known task needs no question: it asks that task's."""
    if isinstance(source, Task):
        return source
    if isinstance(source, list | tuple) and any(isinstance(one, Task | str | PathLike) for one in source):
        raise InputError("Several tasks were given as one list. Give each as its own argument, as in learn(*tasks).")
    try:
        return load_task(source, **options)
    except MissingQuestionError as error:
        name = options.get("name") or name_of_file(Path(source))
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
