"""Reading a file in the light of what a model already knows."""

from pathlib import Path
from typing import Any

from askfirst.records import History
from askfirst.tasks import MissingQuestionError, Task, load_task, name_of_file


def load_for(history: History, source: Any, **options: Any) -> Task:
    """As `load_task`, except that a file of a known task needs no question: it asks that task's."""
    if isinstance(source, Task):
        return source
    try:
        return load_task(source, **options)
    except MissingQuestionError:
        name = options.get("name") or name_of_file(Path(source))
        if not (question := next((task.question for task in history.tasks if task.name == name), None)):
            raise
        return load_task(source, **options | {"question": question})
