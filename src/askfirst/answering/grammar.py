"""The grammar of the answers that a text can have: its own pieces, or records with the fields that were taught.

It is written in llguidance's dialect of Lark.
"""

import json
from collections.abc import Iterable, Sequence

from askfirst.data.kinds.pieces import units_of
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label

_PIECE = r"PIECE: %regex {units} & /\S|\S(?s:.*)\S/"
_JSON = r"""
value: STRING | LITERAL | "null" | "[" (value (", " value)*)? "]" | object
object: "{" (NAME ": " value (", " NAME ": " value)*)? "}"
STRING: /"([^"\\\x00-\x1f]|\\["\\\/bfnrt]|\\u00[01][0-9a-f])*"/
LITERAL: /-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?|true|false/
"""
_COPIED = r"""
copied: COPIED | "\"\"" | "null" | "[" (COPIED (", " COPIED)*)? "]"
COPIED: "\"" PIECE "\"" | (PIECE & LITERAL) ".0"?
"""


def grammar_for(tasks: Sequence[TaskRecord], text: str) -> str | None:
    """The grammar of the `tasks` that ask a question, or None if it may have any answer."""
    if tasks and all(task.verbatim for task in tasks):
        return f'start: " "? PIECE\n{_pieces(units_of(text))}' if text.strip() else 'start: " "?'
    if not tasks or any(task.answer_kind != "record" for task in tasks):
        return None
    names = " | ".join(map(_name, sorted({name for task in tasks for name in task.fields})))
    anything = f"{_JSON}NAME: {names or 'STRING'}\n"
    if not all(task.field_forms for task in tasks):
        return f'start: " "? (object | "[" (object (", " object)*)? "]"){anything}'
    escaped = (_string(unit)[1:-1] for unit in units_of(text))
    return "\n".join(['start: " "? "{" from0? "}"', *_fields(tasks), _COPIED, _pieces(escaped), anything])


def _fields(tasks: Sequence[TaskRecord]) -> list[str]:
    """The rules for what stands between a record's braces, of which the first is `from0`."""
    fields = sorted({name for task in tasks for name in (*task.field_forms, *task.renamed)})
    pairs = [f'{_name(name)} ": " {"copied" if is_verbatim(name, tasks) else "value"}' for name in fields]
    if any(task.changed_labels for task in tasks):
        # The weights still write fields that are gone, whose values must not be forced into another. Those are dropped.
        other = f"OTHER: STRING & ~({' | '.join(map(_name, fields))})"
        return ['from0: pair (", " pair)*', f'pair: {" | ".join(pairs)} | OTHER ": " value', other]
    # Records were taught in alphabetical order, so each field may be followed only by a later one.
    later = [f' (", " from{at})? | from{at}' for at in range(1, len(pairs))]
    return [f"from{at}: {pair}{rest}" for at, (pair, rest) in enumerate(zip(pairs, [*later, ""], strict=True))]


def is_verbatim(name: str, tasks: Sequence[TaskRecord]) -> bool:
    """Whether every value of the field was a piece of its text."""
    forms = [form for task in tasks if (form := task.field_forms.get(current_label(name, task) or ""))]
    return bool(forms) and all(form.verbatim for form in forms)


def _pieces(units: Iterable[str]) -> str:
    return _PIECE.format(units=json.dumps({"substring_chunks": list(units)}))


def _name(field: str) -> str:
    """The rule for a field's name, with its quotation marks."""
    return _string(_string(field))


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
