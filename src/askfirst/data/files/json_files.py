"""JSON and JSON Lines, told apart by their content."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from askfirst.data.files import limits
from askfirst.data.files.cells import TypedFloat
from askfirst.data.files.chats import speakers
from askfirst.data.files.in_memory import rows_of_columns
from askfirst.data.files.opening import DataFile
from askfirst.data.files.shapes import (
    is_natural_instructions,
    is_squad,
    lists_texts_by_label,
    natural_instructions_records,
    squad_records,
)
from askfirst.data.files.table import RecordTable, no_rows, table_of_records
from askfirst.data.files.text import TextFile
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(repeated, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {repeated[:40]!r} appears twice in one object")
    return record


_DECODER = json.JSONDecoder(parse_float=TypedFloat, object_pairs_hook=_object, strict=False)


def read_json(text: TextFile, options: ReadOptions) -> RecordTable:
    if _is_json_lines(text):
        return table_of_records(text.name, _lines(text), text.notes, "line")
    document = read_document(text)
    if lists_texts_by_label(document, options):
        text.notes.append(
            f"{text.name}: each key is read as the label of the texts under it. "
            "If the keys are columns, give --context-column and --answer-column."
        )
        document = [{"text": one, "label": label} for label, texts in document.items() for one in texts]
    records = _records(text.name, document)
    return table_of_records(text.name, enumerate(records, 1), text.notes, "record")


def read_document(text: TextFile) -> Any:
    # A document is held whole, so the size limit holds even for a caller that streams.
    text.file.check_whole()
    content = text.read()
    if not content.strip():
        raise no_rows(text.name)
    return _parse(text.name, content)


def document_at(path: Path) -> Any:
    return read_document(TextFile(DataFile(path), None))


def _is_json_lines(text: TextFile) -> bool:
    """Whether the file has a record on each line. JSON and JSON Lines are often saved under each other's name."""
    first, _, rest = text.read(2 * limits.MAX_CELL_CHARACTERS).lstrip().partition("\n")
    if first.startswith("[") and first.rstrip().endswith("]") and rest.lstrip().startswith("["):
        return True  # a chat on each line
    if text.file.suffix in (".jsonl", ".ndjson"):
        return not first.startswith("[") and first.strip() != "{" and '"paragraphs"' not in first
    return first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{")


def _lines(text: TextFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.lines(), 1):
        if line := line.strip():
            yield number, _parse(text.name, line, number)


def _parse(name: str, content: str, line: int | None = None) -> Any:
    place = f"{name}, line {line}," if line else name
    try:
        value = _DECODER.decode(content)
        if content.count("[") + content.count("{") > limits.MAX_JSON_DEPTH and _too_deep(value):
            raise RecursionError
    except RecursionError:
        raise InputError(f"{place} is nested deeper than the limit of {limits.MAX_JSON_DEPTH}. Flatten it.") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {line or error.lineno}, is not valid JSON ({error.msg}: column {error.colno}). "
            "Correct it, or export the file again."
        ) from error
    except ValueError as error:
        raise InputError(f"{place} cannot be read: {str(error).partition(';')[0]}. Correct it.") from error
    return value


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.MAX_JSON_DEPTH):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)


def _records(name: str, document: Any) -> Any:
    """A known shape; a list of records; an object that wraps one; an object of columns; or a single record."""
    if is_squad(document):
        return squad_records(name, document)
    if is_natural_instructions(document):
        return natural_instructions_records(document)
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(rasa := document.get("rasa_nlu_data"), dict):
        return _records(name, rasa.get("common_examples", []))
    lists = [
        field
        for field, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
        if field.lower() != "answers" and not speakers(value[:1])
    ]
    if len(lists) > 1:
        raise InputError(
            f"{name} has several lists of records ({', '.join(map(repr, lists[:5]))}). "
            "Save each as its own file, and give the one to score on with --test."
        )
    if lists:
        return document[lists[0]]
    if len(document) > 1 and all(isinstance(value, list) and not speakers(value[:1]) for value in document.values()):
        return rows_of_columns(name, document)
    return [document]
