"""From TASK arguments and the options for data files to tasks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from askfirst.cli.display import say
from askfirst.cli.options import is_first_process
from askfirst.data import Task
from askfirst.errors import InputError
from askfirst.records import History
from askfirst.records.known_tasks import load_for


def columns_of(task: Task) -> str:
    """Where each part of the task's examples was read from; empty for a benchmark."""
    columns = task.reading.columns and dict.fromkeys(("question", "context", "answer"), "none") | task.reading.columns
    return "; ".join(f"{role}: {name}" for role, name in columns.items())


def read_tasks(
    names: Sequence[str], reading: Mapping[str, Any], history: History, data_dir: Path | None, *, hold_out: bool = True
) -> list[Task]:
    """Where files and benchmarks are mixed, the options are for the files."""
    files = [name for name in names if name == "-" or Path(name).is_file()]
    if len(files) > 1 and "test" in reading:
        raise InputError("--test can serve only one file. Learn the files one by one, or describe each in a TOML file.")
    tasks = []
    for name in names:
        own = reading if name in files or not files else {}
        tasks.append(task := load_for(history, name, data_dir=data_dir, hold_out=hold_out, **own))
        choices = [f"{task.name}: read with {shown}."] if (shown := columns_of(task)) else []
        is_new = all(old.name != task.name for old in history.tasks)
        if choices and is_new and hold_out and task.answer_kind == "text" and not task.labels:
            choices.append(f"{task.name}: the answers are not labels, as {task.label_reason}.")
        for note in (*choices, *task.notes) if is_first_process() else ():
            say(note)
    return tasks
