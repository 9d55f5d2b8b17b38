"""Answers that are JSON records, which are learned as one line with the fields in alphabetical order."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from askfirst.data.example import Example
from askfirst.data.kinds.text import f1
from askfirst.data.words import fold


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


def value_text(value: Any) -> str:
    """A value as a text would spell it."""
    whole = isinstance(value, float) and value.is_integer()
    return value.strip() if isinstance(value, str) else json.dumps(int(value) if whole else value, ensure_ascii=False)


def _not_json(constant: str) -> None:
    raise ValueError(f"JSON has no {constant}")


def as_records(examples: Sequence[Example]) -> tuple[Example, ...]:
    """The examples with their answers in the canonical form of a record; none unless every answer is a record."""
    canonical = []
    for example in examples:
        records = [record_in(answer) for answer in example.answers]
        if None in records:
            return ()
        canonical.append(replace(example, answers=tuple(map(record_text, records))))
    return tuple(canonical)


def common_fields(examples: Sequence[Example]) -> list[str]:
    """The names of the fields, at any depth, of more than one record. One that comes once may be somebody's data."""
    counts = Counter(name for example in examples for name in set(_fields(record_in(example.answer))))
    return sorted(name for name, count in counts.items() if count > 1)


def held_to_fields(answer: str, known: Collection[str]) -> str | None:
    """The record with only its `known` fields, if any are known; None if it is no record, or lost all its fields."""
    record = record_in(answer)
    kept = _only(known, record) if known else record
    return record_text(kept) if kept or (record is not None and not record) else None


def field_f1(predictions: Sequence[str], examples: Sequence[Example]) -> float:
    def compare(prediction: str, answer: str) -> float:
        predicted, true = record_in(prediction), record_in(answer)
        if true is None:
            return float(fold(prediction).strip() == fold(answer).strip())
        return 0.0 if predicted is None else f1(_field_values(predicted), _field_values(true))

    return 100 * fmean(
        max(compare(prediction, answer) for answer in example.answers)
        for prediction, example in zip(predictions, examples, strict=True)
    )


class FieldReport(BaseModel):
    """A field's precision and recall from 0 to 100, and how many `values` it truly has."""

    precision: float | None
    recall: float | None
    values: int


def field_reports(
    predictions: Sequence[str], examples: Sequence[Example], fields: Collection[str]
) -> dict[str, FieldReport]:
    given, true, right = Counter[str](), Counter[str](), Counter[str]()
    for prediction, example in zip(predictions, examples, strict=True):
        ours, theirs = (Counter(_field_values(record_in(one))) for one in (prediction, example.answer))
        for counts, pairs in ((given, ours), (true, theirs), (right, ours & theirs)):
            counts.update(path[0] for path, _ in pairs.elements() if path)

    def share(name: str, counts: Counter[str]) -> float | None:
        return 100 * right[name] / counts[name] if counts[name] else None

    found = sorted((given + true).keys() & set(fields))
    return {
        name: FieldReport(precision=share(name, given), recall=share(name, true), values=true[name]) for name in found
    }


def _field_values(record: Any) -> list[tuple[tuple[str, ...], str]]:
    """Each pair of a field's path and one of its values. Case, the order of a list and empty fields do not count."""

    def pairs(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        if isinstance(value, dict):
            for field, item in value.items():
                yield from pairs(item, (*path, field))
        elif isinstance(value, list):
            for item in value:
                yield from pairs(item, path)
        elif value is not None and value != "":
            yield path, fold(value_text(value))

    return list(pairs(record, ()))


def _fields(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _fields(inner)


def _only(fields: Collection[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _only(fields, inner) for name, inner in value.items() if name in fields}
    return [_only(fields, inner) for inner in value] if isinstance(value, list) else value
