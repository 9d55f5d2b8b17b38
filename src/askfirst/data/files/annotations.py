"""Tables whose fields are marked in the text: by a tag for each word, or by offsets. They become tables of records."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

from askfirst.data.files.cells import nested, scalar_text
from askfirst.data.files.columns import column_called, key, role_of
from askfirst.data.files.table import Record, RecordTable, table_of_records
from askfirst.data.files.text import TextFile
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError

FIELDS, STARTS = "answer", "starts at"
_TAG = re.compile(r"O|([BIESLU])-(\S.*)")
_TAG_NAMES = ("ner tags", "ner", "tags", "labels", "slots")
_LINES_TO_TELL = 200
_Values = list[tuple[str, str, int]]
"""Each value after its field, with its start."""


class Starts(tuple[int, ...]):
    """Where a row's values were marked. No file's own cell can be of this type."""


def is_conll(text: TextFile) -> bool:
    """Whether each line is a word and its tags, with a blank one between texts."""
    lines = [line.split() for line in text.read(5000).splitlines()[:_LINES_TO_TELL][:-1] if not _is_remark(line)]
    tags = [line[-1] if len(line) > 1 else "" for line in lines if line]
    return "O" in tags and [] in lines and all(map(_TAG.fullmatch, tags[1:]))


def read_conll(text: TextFile) -> RecordTable:
    def records() -> Iterator[tuple[int, Record]]:
        lines = ((number, line.split()) for number, line in enumerate(text.lines(), 1) if not _is_remark(line))
        for is_text, group in groupby(lines, lambda line: bool(line[1])):
            if is_text and (own := list(group)):
                yield own[0][0], {"tokens": [cells[0] for _, cells in own], "tags": [cells[-1] for _, cells in own]}

    return table_of_records(text.name, records(), text.notes, "line")


def _is_remark(line: str) -> bool:
    return line.startswith("-DOCSTART-") or (line.startswith("# ") and not _TAG.fullmatch(line.split()[-1]))


def with_marked_fields(table: RecordTable, options: ReadOptions) -> tuple[RecordTable, str] | None:
    """A table with a `text` and a record in each row, and the column that marked its fields; None if none does."""
    if isinstance(named := options.answer_column, tuple):
        return None
    columns = [name for name in table.columns if named is None or key(name) == key(named)]
    tagged = [name for name in columns if _holds(table, name, _is_tags)]
    words = column_called(
        table, *([key(str(options.context_column))] if options.context_column else ["tokens", "words"])
    )
    if tagged and words:
        tags = min(tagged, key=lambda name: (*_TAG_NAMES, key(name)).index(key(name)))
        return _converted(
            table, tags, lambda record: _from_tags(nested(record.get(words)), nested(record.get(tags)))
        ), tags
    if "annotations" in columns and table.values("data") and isinstance(table.values("data")[0], Mapping):
        is_spans = any(_is_spans(_results(record)) for record in table.sample)
        return (
            (_converted(table, "annotations", lambda row: _from_studio(row, options)), "annotations")
            if is_spans
            else None
        )
    spans = next((name for name in columns if _holds(table, name, _is_spans)), None)
    if spans and (text := _text_column(table.columns, options)):
        return _converted(table, spans, lambda record: _from_spans(record.get(text), nested(record.get(spans)))), spans
    return None


def _holds(table: RecordTable, column: str, is_marks: Callable[[Any], bool]) -> bool:
    cells = list(islice((cell for cell in map(nested, table.values(column)) if cell != []), 50))
    return bool(cells) and sum(map(is_marks, cells)) > len(cells) / 2


def _is_tags(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(tag, str) and _TAG.fullmatch(tag) for tag in cell)


def _is_spans(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and all(map(_span, cell))


def _span(item: Any) -> tuple[int, int, list[str]] | None:
    """As doccano, Prodigy, spaCy and Label Studio write one."""
    match item:
        case (
            [int(start), int(end), str(label)]
            | {"start": int(start), "end": int(end), "label": str(label)}
            | {"start_offset": int(start), "end_offset": int(end), "label": str(label)}
        ):
            return start, end, [label]
        case {"start": int(start), "end": int(end), "labels": list(labels)}:
            return start, end, labels
    return None


def _text_column(columns: Iterable[str], options: ReadOptions) -> str | None:
    named = options.context_column
    return next(
        (
            one
            for one in columns
            if (key(one) == key(str(named)) if named else role_of(one) == "context" or one == "data")
        ),
        None,
    )


def _converted(table: RecordTable, column: str, read: Callable[[Record], tuple[str, _Values | None]]) -> RecordTable:
    def records() -> Iterator[tuple[int, Record]]:
        for number, record in table.rows:
            try:
                text, values = read(record)
            except ValueError as error:
                raise InputError(f"{table.place(number)}, column {column!r}, {error}") from None
            is_wanted = values is not None and record.get("answer") not in ("reject", "ignore")
            asked = {name: cell for name, cell in record.items() if role_of(name) == "question"}
            fields, blank = as_record(one[:2] for one in values or ()), len(text) - len(text.lstrip())
            starts = Starts(one[2] - blank for one in values or ())
            yield number, asked | {"text": text, FIELDS: fields if is_wanted else None, STARTS: starts}

    return table_of_records(table.name, records(), table.notes, table.unit)


def as_record(values: Iterable[tuple[str, str]]) -> dict[str, str | list[str]]:
    found: dict[str, list[str]] = {}
    for name, value in dict.fromkeys((name, value.strip()) for name, value in values):
        if value:
            found.setdefault(name, []).append(value)
    return {name: own if len(own) > 1 else own[0] for name, own in found.items()}


def _from_tags(words: Any, tags: Any) -> tuple[str, _Values]:
    if not isinstance(words, list) or not _is_tags(tags) or len(words) != len(tags):
        raise ValueError("does not have one tag, such as O or B-city, for each word. Correct or remove the row.")
    words, values, open_field, start = list(map(scalar_text, words)), _Values(), None, 0
    for word, (role, _, name) in zip(words, (tag.partition("-") for tag in tags), strict=True):
        if name and (role in "BSU" or name != open_field):
            values.append((name, word, start))
        elif name:
            values[-1] = name, f"{values[-1][1]} {word}", values[-1][2]
        open_field, start = name if role in "BI" else None, start + len(word) + 1
    return " ".join(words), values


def _from_spans(text: Any, items: Any) -> tuple[str, _Values]:
    text, values = scalar_text(text), []
    for item in items if isinstance(items, list) else [items] * bool(items):
        # Where a tool gives the value too, that is safer: some count their offsets in UTF-16.
        span, value = _span(item), item.get("text") if isinstance(item, Mapping) else None
        if not span or not (isinstance(value, str) or 0 <= span[0] < span[1] <= len(text)):
            raise ValueError(f"has {item!r:.60}, which is no span of its text. Correct or remove it.")
        values.append((span[0], span[2], value if isinstance(value, str) else text[span[0] : span[1]]))
    return text, [(str(label), value, start) for start, labels, value in sorted(values) for label in labels]


def _results(record: Record) -> list[Any] | None:
    """The spans of the last annotation in Label Studio's full export, or None if the text was never annotated."""
    done = [one for one in record.get("annotations") or () if isinstance(one, Mapping) and not one.get("was_cancelled")]
    results = (one for one in done[-1].get("result") or () if isinstance(one, Mapping)) if done else None
    return None if results is None else [one.get("value") for one in results if one.get("type") == "labels"]


def _from_studio(record: Record, options: ReadOptions) -> tuple[str, _Values | None]:
    data = record["data"] if isinstance(record.get("data"), Mapping) else {}
    text = data.get(_text_column(data, options) or next(iter(data), ""))
    return (scalar_text(text), None) if (results := _results(record)) is None else _from_spans(text, results)
