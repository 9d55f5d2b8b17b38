"""Columns that are not read but bear on a row: marks of bad rows, images, and more text."""

import re
from typing import Any

from askfirst.data.files.cells import scalar_text, unwrapped
from askfirst.data.files.columns import Columns, is_bookkeeping, key, listed, role_of
from askfirst.data.files.table import RecordTable
from askfirst.data.words import words
from askfirst.errors import InputError

# For each name of a column that can pass a verdict on its row, the marks of a good row and of a bad one.
_VERDICTS = {"answer": ({"accept"}, {"reject", "ignore"})}
# Beside a class label, the same columns may mean anything.
_VERDICTS_ON_REPLIES = {"label": ({"true"}, {"false"}), "weight": ({"1", "1.0"}, {"0", "0.0"})}
_REPLIES = ("answer", "output", "response", "completion", "chosen", "reply")
_ENOUGH_TO_TELL = 50
_MEDIA = re.compile(r"(image|audio|video)s?")


def mark(cell: Any) -> str:
    return scalar_text(unwrapped(cell)).strip().lower()


def bad_marks(table: RecordTable, columns: Columns) -> dict[str, set[str]]:
    """The columns in which the file itself passes a verdict on each row, with the marks of a bad one."""
    is_reply = columns.answer is None or key(columns.answer) in _REPLIES
    verdicts = _VERDICTS | (_VERDICTS_ON_REPLIES if is_reply else {})
    found = {}
    for name in columns.unread(table):
        good, bad = verdicts.get(key(name), (set(), set()))
        if bad and set(map(mark, table.values(name))) <= good | bad:
            found[name] = bad
    return found


def check_unread(table: RecordTable, columns: Columns, *, context_given: bool) -> None:
    """Refuse images and sound unless the user has chosen the text, and note any other text that no note names yet."""
    texts = []
    for name in columns.unread(table):
        values = [value for value in table.values(name) if value != []][:_ENOUGH_TO_TELL]
        is_media = bool(values and _MEDIA.fullmatch(key(name)))
        # Beside a table's text, a path or an address is only a reference.
        if is_media and not context_given and (columns.chat or not isinstance(values[0], str)):
            raise InputError(
                f"{table.name}, column {name!r}, holds images or sound, and only text is learned. "
                "Remove it, or name the text to learn from with --context-column."
            )
        instructs = key(name) in ("system", "system prompt", "history")
        named_as_text = values and (
            is_media or instructs or role_of(re.sub(r" ?(pair|\d|b)$", "", key(name))) == "context"
        )
        is_text = named_as_text or (not is_bookkeeping(name) and 2 * sum(map(_is_prose, values)) > len(values))
        if is_text and not any(repr(name) in note for note in table.notes):
            texts.append(name)
    if texts:
        table.notes.append(
            f"{table.name}: what is in {listed(texts)} is not read. If it bears on the answer, "
            + (f"join it to {columns.chat!r}." if columns.chat else "give --context-column for each column to read.")
        )


def _is_prose(value: Any) -> bool:
    """Whether a value has three words or more, as a date, a code or an address has not."""
    text = str(value)[:200]
    return sum(word.isalpha() for word in words(text)) >= 3 and (" " in text or not text.isascii())
