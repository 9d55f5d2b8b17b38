"""Answers with a structure, sets of labels and JSON records, and the one text in which each is learned."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from askfirst.data.words import fold

AnswerKind = Literal["text", "set", "record"]
# Labels have commas in them more often than semicolons.
SET_SEPARATOR = ";"
EMPTY_SET = "(none)"


def set_text(labels: Iterable[str]) -> str:
    """A set of labels as an answer: each once, in alphabetical order, as in `billing; returns`."""
    return f"{SET_SEPARATOR} ".join(sorted(set(labels), key=lambda label: (fold(label), label))) or EMPTY_SET


def labels_in(answer: str) -> list[str]:
    """The labels of an answer in the form of `set_text`."""
    labels = dict.fromkeys(label.strip() for label in answer.split(SET_SEPARATOR))
    return [label for label in labels if label and label != EMPTY_SET]


def record_text(record: Any) -> str:
    """A record as an answer: JSON on one line, with its fields in alphabetical order."""
    return json.dumps(record, ensure_ascii=False, sort_keys=True)


def record_in(answer: str) -> dict[str, Any] | list[dict[str, Any]] | None:
    """The JSON object, or list of objects, that an answer is; None if it is anything else."""
    try:
        record = json.loads(answer, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return None
    objects = record if isinstance(record, list) else [record]
    return record if all(isinstance(one, dict) for one in objects) else None


def _not_json(constant: str) -> None:
    raise ValueError(f"JSON has no {constant}")


def field_values(record: Any) -> list[tuple[tuple[str, ...], str]]:
    """Each pair of a field's path and one of its values. Case, the order of a list and empty fields do not count."""

    def pairs(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        if isinstance(value, dict):
            for field, item in value.items():
                yield from pairs(item, (*path, field))
        elif isinstance(value, list):
            for item in value:
                yield from pairs(item, path)
        elif value is not None and value != "":
            whole = isinstance(value, float) and value.is_integer()
            yield path, fold(str(int(value) if whole else value)).strip()

    return list(pairs(record, ()))
