"""The fields of records: whether each is copied from the text, is a label, or is free text."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import regex
from pydantic import BaseModel, ConfigDict

from askfirst.basics.sampling import some_of
from askfirst.data.example import Example
from askfirst.data.kinds.labels import judge_labels, odd_answers
from askfirst.data.kinds.pieces import are_pieces
from askfirst.data.kinds.records import record_in, value_text
from askfirst.data.words import UNSPACED

_COPIED, _ROWS_TO_JUDGE = 0.7, 5000
_ONE_WORD = regex.compile(rf"\d\d|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]{{2}}", regex.V1)
_ONE_NUMBER, _LITERAL = regex.compile(r"(?<=\d)[.,]\d|(?<=\d[.,])\d"), regex.compile(r"-?[\d.]+|true|false")
_SPACES = str.maketrans("\n\t\xa0", "   ")


class Field(BaseModel):
    """A field's `kind`, the `reason` for it, and its form. Of its `rows`, so many have `several` values."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["copied", "label", "free"]
    reason: str
    rows: int
    several: int = 0
    is_list: bool = False
    is_literal: bool = False
    """Whether its values are JSON's numbers, or true and false, and not texts."""
    verbatim: bool = False
    """Whether every value was a piece of its text."""


class Place(NamedTuple):
    """Where a field's value stands in a text."""

    start: int
    end: int
    field: str


def values_in(answer: str) -> dict[str, list[Any]]:
    """Each field of a record that has values, with those."""
    record = record_in(answer)
    listed = record.items() if isinstance(record, dict) else ()
    found = {name: [one for one in _as_list(value) if one not in (None, "")] for name, value in listed}
    return {name: values for name, values in found.items() if values}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def located(
    text: str, values: Mapping[str, list[Any]], fields: Collection[str], marked_at: Collection[int] = ()
) -> tuple[list[Place], list[str]]:
    """The places of the values of these `fields`, of which no two overlap, and the field of each that has none.

    Of several places, one that starts where the text was `marked_at` is taken, and else the first.
    """
    text, places, lost = text.translate(_SPACES), list[Place](), []
    wanted = [(_spellings(one), name) for name in values if name in fields for one in values[name]]
    for spellings, name in sorted(wanted, key=lambda pair: -len(pair[0][0])):
        found = (Place(at, at + len(one), name) for one in spellings for at in _starts(text, one))
        free = [one for one in found if all(one.start >= end or one.end <= start for start, end, _ in places)]
        if free:
            places.append(max(free, key=lambda one: one.start in marked_at))
        else:
            lost.append(name)
    return sorted(places), lost


def _spellings(value: Any) -> list[str]:
    """A price of 12.5 is written 12.50."""
    in_cents = isinstance(value, int | float) and round(value, 2) == value and abs(value) < 1e15
    return [value_text(value).translate(_SPACES), *([f"{value:.2f}"] if in_cents else [])]


def _starts(text: str, value: str) -> Iterator[int]:
    """Where the value stands as whole words: first as it is spelled, and then in any case."""
    for whole, part in ((text, value), (_lower(text), _lower(value))):
        at = -1
        while part and (at := whole.find(part, at + 1)) >= 0:
            edges = at, at + len(part)
            if not any(edge and (_ONE_WORD.match(text, edge - 1) or _ONE_NUMBER.match(text, edge)) for edge in edges):
                yield at


def _lower(text: str) -> str:
    """Lower case of the same length. Only the dotted capital I would grow."""
    return text.replace("İ", "i").lower()


def judge_fields(examples: Sequence[Example], known: Mapping[str, Field]) -> dict[str, Field]:
    """The fields of these records, counted. A `known` one keeps its kind, and any other needs two records."""
    rows, lists = defaultdict[str, list[tuple[Example, list[Any]]]](list), defaultdict[str, list[bool]](list)
    for example in examples:
        if not isinstance(record := record_in(example.answer), dict):
            return {}
        for name, values in values_in(example.answer).items():
            rows[name].append((example, values))
            lists[name].append(isinstance(record[name], list))
    found = {}
    for name, own in sorted(rows.items()):
        counts = {"rows": len(own), "several": sum(len(values) > 1 for _, values in own)}
        pairs = [(value_text(one), row.context) for row, values in some_of(own, _ROWS_TO_JUDGE) for one in values]
        if name in known:
            is_literal = known[name].is_literal and all(
                _LITERAL.fullmatch(value_text(one)) for _, values in own for one in values
            )
            verbatim = known[name].verbatim and are_pieces(pairs, so_far=True)
            found[name] = known[name].model_copy(update=counts | {"is_literal": is_literal, "verbatim": verbatim})
        elif len(own) > 1:
            is_literal = all(isinstance(one, int | float) for _, values in own for one in values)
            kind, reason = _kind_of(name, some_of(own, _ROWS_TO_JUDGE))
            verbatim = kind == "copied" and are_pieces(pairs)
            found[name] = Field(
                kind=kind, reason=reason, is_list=all(lists[name]), is_literal=is_literal, verbatim=verbatim, **counts
            )
    return found


def _kind_of(name: str, rows: Sequence[tuple[Example, list[Any]]]) -> tuple[Literal["copied", "label", "free"], str]:
    if any(isinstance(one, dict | list) for _, values in rows for one in values):
        return "free", "it has fields or lists of its own"
    share = sum(not located(row.context, {name: values}, [name])[1] for row, values in rows) / len(rows)
    found = f"the text has its values in {share:.0%} of its rows"
    if share >= _COPIED:
        return "copied", found
    verdict = judge_labels([Example(row.question, row.context, (value_text(one),)) for row, own in rows for one in own])
    reason = verdict.reason.partition("; --answers")[0]
    return ("label", "its values repeat and are short") if verdict.labels else ("free", f"{found}, and {reason}")


def label_rows(examples: Sequence[Example], name: str, known: Collection[str]) -> list[tuple[Example, list[str]]]:
    """Each example with its labels in a field. One with a value that may be somebody's number is left out."""
    rows = [(row, list(map(value_text, values_in(row.answer).get(name, ())))) for row in examples]
    single = [Example(row.question, row.context, (one,)) for row, own in rows for one in own if one not in known]
    odd = odd_answers({row.answer for row in single}, single, None)
    return [(row, own) for row, own in rows if odd.keys().isdisjoint(own)]
