"""Loading a task from whatever names it, and loading its test split again later."""

import os
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from askfirst.basics.declaring import check_names, validated
from askfirst.data.benchmarks import BENCHMARKS, benchmark_named, benchmark_test, load_benchmark
from askfirst.data.description import read_description
from askfirst.data.example import Example
from askfirst.data.files.opening import STANDARD_INPUT
from askfirst.data.files.review_sheets import ReviewSheetError
from askfirst.data.metrics import metric_named
from askfirst.data.olora import describe_olora_folder, is_olora_folder
from askfirst.data.own_data import RowUse, load_own_data, own_test
from askfirst.data.source import ReadRules, TaskOptions, TaskSource
from askfirst.data.task import CHOSEN_METRIC, ReadingChoices, Task
from askfirst.errors import InputError


def load_task(source: Any, *, hold_out: bool = True, **options: Any) -> Task:
    """Load a benchmark, a data file, a TOML description, a list of dicts, a DataFrame or a Hugging Face dataset.

    The `options` are the fields of `askfirst.data.TaskOptions`, such as `name`, `question` and `answer_column`.
    With no `test` data, a tenth of the rows is held out. `train_on_all=True` makes every row a training row instead,
    and `hold_out=False` a test row, which `learn` trains on all the same.
    Arguments override what a TOML file says. The path `-` is standard input.
    """
    check_names(TaskOptions, options, "keyword")
    given = {key: value for key, value in options.items() if value is not None}
    source = _benchmark_path_or_data(source)
    if isinstance(source, Path) and source.suffix.lower() == ".toml":
        given = read_description(source) | given
        source = given.pop("source")
    if isinstance(source, Path) and is_olora_folder(source):
        given = describe_olora_folder(source) | given
        source = given.pop("source")
    for_files = [key for key in given if key not in ("name", "metric", "hold_out", "data_dir")]
    dev = given.pop("dev", None)
    chosen = validated(TaskOptions, given)
    for key in ("name", "question"):
        if key in given and not given[key].strip():
            raise InputError(f"The {key} is empty. Give --{key} some text, or leave it out.")
    name, metric = chosen.name, None if chosen.metric is None else metric_named(chosen.metric)
    if isinstance(source, str):
        return _adjusted(load_benchmark(benchmark_named(source) or source, chosen.data_dir), name, metric, for_files)
    use: RowUse = "test" if not (hold_out and chosen.hold_out) else "train" if chosen.train_on_all else "split"
    test, reading = _path_or_data(chosen.test), chosen.for_reading
    try:
        return load_own_data(
            source, ReadRules(), dev=dev, test=test, name=name, metric=metric, options=reading, use=use
        )
    except ReviewSheetError as sheet:
        if reading.from_review or not isinstance(source, Path) or source == STANDARD_INPUT or test is not None:
            raise
        own = {"from_review": True, "train_on_all": True, "answers": "labels"}
        return load_task(source, hold_out=hold_out, **own | sheet.options | given)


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
