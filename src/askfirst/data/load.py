"""Loading a task from whatever names it, and loading its test split again later."""

import os
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from askfirst.data.benchmarks import BENCHMARKS, benchmark_named, benchmark_test, load_benchmark
from askfirst.data.description import read_description
from askfirst.data.example import Example
from askfirst.data.files.opening import STANDARD_INPUT
from askfirst.data.metrics import metric_named
from askfirst.data.olora import describe_olora_folder, is_olora_folder
from askfirst.data.own_data import RowUse, load_own_data, own_test
from askfirst.data.source import ReadOptions, TaskSource
from askfirst.data.task import CHOSEN_METRIC, ReadingChoices, Task
from askfirst.errors import InputError


def load_task(
    source: Any,
    *,
    name: str | None = None,
    question: str | None = None,
    test: Any = None,
    metric: str | None = None,
    question_column: str | None = None,
    context_column: str | Sequence[str] | None = None,
    answer_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    no_header: bool | None = None,
    no_quoting: bool | None = None,
    lists: str | None = None,
    answers: str | None = None,
    data_dir: str | Path | None = None,
    hold_out: bool = True,
    train_on_all: bool | None = None,
) -> Task:
    """Load a benchmark, a data file, a TOML description, a list of dicts, a DataFrame or a Hugging Face dataset.

    With no `test` data, a tenth of the rows is held out. `train_on_all=True` makes every row a training row instead,
    and `hold_out=False` a test row, which `learn` trains on all the same.
    Arguments override what a TOML file says. The path `-` is standard input.
    """
    given = {
        "name": name,
        "question": question,
        "test": _path_or_data(test),
        "metric": metric,
        "question_column": question_column,
        "context_column": context_column,
        "answer_column": answer_column,
        "sheet": sheet,
        "encoding": encoding,
        "separator": separator,
        "no_header": no_header,
        "no_quoting": no_quoting,
        "lists": lists,
        "answers": answers,
        "train_on_all": train_on_all,
        "data_dir": data_dir,
    }
    settings = {key: value for key, value in given.items() if value is not None}
    source = _benchmark_path_or_data(source)
    if isinstance(source, Path) and source.suffix.lower() == ".toml":
        settings = read_description(source) | settings
        source = settings.pop("source")
    if isinstance(source, Path) and is_olora_folder(source):
        settings = describe_olora_folder(source) | settings
        source = settings.pop("source")
    for key in ("name", "question"):
        if key in settings and not settings[key].strip():
            raise InputError(f"The {key} is empty. Give --{key} some text, or leave it out.")
    if settings.get("lists", "set") not in ("set", "alternatives"):
        raise InputError(f"--lists is {settings['lists']!r}. Give set or alternatives.")
    if settings.get("answers", "text") not in ("labels", "text"):
        raise InputError(f"--answers is {settings['answers']!r}. Give labels or text.")
    name, data_dir = settings.pop("name", None), settings.pop("data_dir", None)
    metric = metric_named(settings.pop("metric")) if "metric" in settings else None
    hold_out = settings.pop("hold_out", True) and hold_out
    if isinstance(source, str):
        return _adjusted(load_benchmark(benchmark_named(source) or source, data_dir), name, metric, list(settings))
    dev, test = settings.pop("dev", None), settings.pop("test", None)
    train_on_all = settings.pop("train_on_all", False)
    use: RowUse = "test" if not hold_out else "train" if train_on_all else "split"
    return load_own_data(source, dev=dev, test=test, name=name, metric=metric, options=ReadOptions(**settings), use=use)


def reload_test(source: TaskSource, *, data_dir: str | Path | None = None) -> tuple[Example, ...] | None:
    """The whole test split as it was, or None if its file is gone, changed or out of reach."""
    try:
        return benchmark_test(source, data_dir) if source.benchmark else own_test(source)
    except (InputError, OSError):
        return None


def _path_or_data(value: Any) -> Any:
    return Path(os.path.expanduser(value)) if isinstance(value, str | os.PathLike) else value  # noqa: PTH111 (never raises)


def _benchmark_path_or_data(source: Any) -> Any:
    """A benchmark's name stays a string; any other string becomes a Path."""
    if isinstance(source, str) and benchmark_named(source):
        return source
    path = _path_or_data(source)
    if not isinstance(path, Path) or path == STANDARD_INPUT or os.path.lexists(path):
        return path
    if benchmark_named(str(path)):
        return str(path)
    neighbours = [str(file) for file in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
    nearest = get_close_matches(str(path), [*BENCHMARKS, *neighbours], n=1, cutoff=0.6)
    check = "Check the path." if path.suffix else f"Check the path, or use one of {', '.join(BENCHMARKS)}."
    remedy = f"Did you mean {nearest[0]}?" if nearest else check
    raise InputError(f"{source} is not a benchmark, and no such file exists. {remedy}")


def _adjusted(task: Task, name: str | None, metric: str | None, unused: list[str]) -> Task:
    if metric:
        task = replace(task, metric=metric, reading=ReadingChoices(metric_reason=CHOSEN_METRIC))
    if unused:
        options = ", ".join(f"--{key.replace('_', '-')}" for key in unused)
        task = replace(task, notes=(*task.notes, f"{task.name} is a benchmark, so it is read without {options}."))
    return replace(task, name=name or task.name)
