"""`ask --input`: rows in, the same rows out with an answer and a confidence."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, TextIO

from askfirst.cli.display import json_text, visible
from askfirst.cli.options import is_first_process
from askfirst.data import spreadsheet_safe
from askfirst.data.files.formats import read_table
from askfirst.data.files.review_sheets import options_of
from askfirst.data.kinds.fields import values_in
from askfirst.data.kinds.records import value_text
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError
from askfirst.events import Listener, Progress
from askfirst.records import History
from askfirst.records.answer import Answer, fields_of
from askfirst.store.files import real_path, writing_output

Row = tuple[dict[str, Any], str, str]


@dataclass(frozen=True)
class Shape:
    """The columns of an input file, its number of rows, and those of its questions that the model has labels for."""

    columns: list[str]
    rows: int
    label_questions: list[str]
    fields: list[str]


def survey(rows: Iterable[Row], source: Path, output: Path | None, history: History, task: str | None) -> Shape:
    """Read the file through once, so that a fault in its last row is found before the first is answered."""
    if output and output.suffix.lower() not in {".csv", ".jsonl"}:
        raise InputError(f"Cannot write answers as {output.name}. End the name in .csv or .jsonl.")
    if output and (output.is_dir() or real_path(output) == source.resolve()):
        raise InputError(f"{output} is a folder or the input itself. Give another --output.")
    if output and output.is_file() and _is_review_sheet(output):
        raise InputError(f"{output} is a review sheet, and may hold somebody's labels. Give another --output.")
    columns: dict[str, None] = {}
    labelled = {task.question for task in history.tasks if task.suits_memory}
    count, asked = 0, set[str]()
    # Most files repeat a few questions, but one with a new question in each row must not fill the memory.
    as_taught = lru_cache(history.question)
    for row, question, _ in rows:
        columns |= dict.fromkeys(row)
        count += 1
        try:
            taught = as_taught(question, task)
        except InputError as error:
            raise InputError(f"Input {count:,} of {source} cannot be asked. {error}") from None
        if taught in labelled:
            asked.add(taught)
    meant = [one for one in history.tasks if one.question in asked and task in (None, one.name)]
    return Shape(list(columns), count, sorted(asked), sorted({name for one in meant for name in one.field_forms}))


def _is_review_sheet(path: Path) -> bool:
    with suppress(InputError):
        return bool(options_of(read_table(path, ReadOptions(), streaming=True)))
    return False


def answer_file(
    rows: Iterable[Row],
    shape: Shape,
    answer_all: Callable[[Iterable[tuple[str, str]]], Iterator[Answer]],
    output: Path | None,
    as_json: bool,
    separator: str | None,
    listener: Listener,
) -> None:
    as_json = output.suffix.lower() == ".jsonl" if output else as_json
    originals, asked = tee(rows)
    answers = map(fields_of, answer_all((question, context) for _, question, context in asked))
    # The first answer, and a trial of each question with labels, show which columns the model fills.
    first, trials = list(islice(answers, 1)), answer_all((question, question) for question in shape.label_questions)
    filled = {name for fields in (*first, *map(fields_of, trials)) for name in fields}
    added = ["answer", "confidence", *(name for name in ("familiarity", "top") if name in filled), "truncated"]
    added += ["spans", "field_confidence"] * ("spans" in filled)
    fields = {} if as_json else {name: f"field_{name}" if name.lower() in added else name for name in shape.fields}
    names = _free_names(shape.columns, [*added, *map(str.lower, fields.values())])
    with _opened(output, as_json) as file:
        writer = csv.writer(file, delimiter=";" if separator == ";" else ",", lineterminator="\r\n" if output else "\n")
        # A terminal would obey the escape codes in a row. A file or a pipe gets the row as it is.
        cell = (lambda value: visible(_cell(value))) if file.isatty() else _cell
        if not as_json:
            writer.writerow(map(cell, [*names.values(), *added, *fields.values()]))
        for done, ((row, question, context), found) in enumerate(zip(originals, chain(first, answers), strict=True), 1):
            ours = {name: _rounded(found.get(name)) for name in added} | {"truncated": "truncated" in found}
            if as_json:
                read = {"question": question, "context": context}
                theirs = {f"input_{k}" if read.get(k, v) != v else names[k]: v for k, v in row.items()}
                print(json_text(read | theirs | ours), file=file)
            else:
                values = values_in(found["answer"] or "") if fields else {}
                by_field = ("; ".join(map(value_text, values.get(name, ()))) for name in fields)
                writer.writerow(map(cell, [*map(row.get, shape.columns), *ours.values(), *by_field]))
            if output or not sys.stdout.isatty():
                listener(Progress("answering", done, shape.rows))


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_rounded, value))
    if isinstance(value, dict):
        return {name: _rounded(own) for name, own in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _free_names(columns: list[str], taken: list[str]) -> dict[str, str]:
    """A name for each of the input's columns, which is another if one of ours has taken its own."""
    names = {}
    for column in columns:
        name = column
        while name.lower() in taken or (name != column and name in columns):
            name = f"input_{name}"
        names[column] = name
    return names


@contextmanager
def _opened(output: Path | None, as_json: bool) -> Iterator[TextIO]:
    if output is None or not is_first_process():
        yield sys.stdout
        return
    # Without a byte-order mark Excel does not read a CSV file as UTF-8.
    with (
        writing_output(output) as partial,
        partial.open("w", encoding="utf-8" if as_json else "utf-8-sig", newline="") as file,
    ):
        yield file


def _cell(value: object) -> str:
    if isinstance(value, dict | list):
        value = json_text(value, ensure_ascii=False)
    return "" if value is None else spreadsheet_safe(str(value))
