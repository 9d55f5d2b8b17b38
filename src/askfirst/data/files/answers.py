"""From the cells of the answer column to answers: one text, alternatives, a set of labels or a record."""

import re
from collections.abc import Mapping
from typing import Any

from askfirst.data.files.cells import UNANSWERABLE, CellError, cell_text, nested, plain, unwrapped
from askfirst.data.files.columns import key
from askfirst.data.files.table import RecordTable
from askfirst.data.kinds.records import record_text
from askfirst.data.kinds.sets import SET_SEPARATOR, divider_in, joins_labels, labels_in, set_text
from askfirst.data.source import ReadOptions, ReadRules
from askfirst.errors import InputError

_SET_NAME = re.compile(r"(.* )?((label|tag|intent|topic|genre|emotion)s?|class(es)?|categor(y|ies))( names?)?")
_ALTERNATIVES_NAME = re.compile(r"(.* )?(answer|output|reference|response|completion)s?")


class AnswerReader:
    """Reads the cells of one column. Afterwards, `found_sets` tells whether any held other than exactly one label.

    A `repeated` column has one of the answers in each of its cells.
    """

    def __init__(
        self, table: RecordTable, column: str, options: ReadOptions, rules: ReadRules, *, repeated: bool
    ) -> None:
        self._name, self._told = key(column), options.lists
        sample = table.values(column)
        self._records = any(map(self._is_record, sample))
        all_hold = _SET_NAME.fullmatch(self._name) or (repeated and not _ALTERNATIVES_NAME.fullmatch(self._name))
        self._sets = self._told == "set" if self._told or rules.plain_answers else bool(all_hold)
        self.found_sets = self._told == "set"
        texts = {cell.strip() for cell in sample if isinstance(cell, str)}
        self._divider = divider_in(texts)
        if self._sets and not self._told and joins_labels(texts, self._divider):
            table.notes.append(
                f"{table.name}: each cell of {column!r} is read as one label. If {self._divider!r} divides several, "
                "give --lists set."
            )
        settled = self._told == "alternatives" if self._told else _ALTERNATIVES_NAME.fullmatch(self._name)
        lists = [items for items in map(self._parsed, sample) if isinstance(items, list)]
        if settled or rules.plain_answers or self._records or all(len(items) < 2 for items in lists):
            return
        _refuse_vectors_and_sequences(table, column, lists)
        if not self._sets:
            table.notes.append(
                f"{table.name}: each list in {column!r} is read as alternatives, any one of which is right. "
                "If they all hold at once, give --lists set."
            )

    def __call__(self, cell: Any) -> tuple[str, ...]:
        value = self._parsed(cell)
        if isinstance(value, str) and self._told == "set":
            value = labels_in(value, self._divider) if value.strip() else None
        if not isinstance(value, Mapping | list):
            return (text,) if (text := cell_text(value)) else ()
        if self._records or self._is_record(value):
            return (cell_text(record_text(plain(value))),)
        if isinstance(value, Mapping):
            return self(value["text"]) or ((UNANSWERABLE,) if "answer_start" in value else ())
        texts = [text for item in value if (text := cell_text(item["text"] if isinstance(item, Mapping) else item))]
        if not self._sets:
            return tuple(texts)
        if divided := next((label for label in texts if SET_SEPARATOR in label), None):
            raise CellError(f"has the label {divided[:40]!r}, but {SET_SEPARATOR!r} divides a set's labels. Rename it.")
        self.found_sets |= len(texts) != 1 or isinstance(cell, str)
        return (set_text(texts),)

    def of_several(self, others: list[Any], first: Any) -> tuple[str, ...]:
        """The answers in the cells of a repeated column, as one set or as alternatives."""
        found = [answer for cell in (first, *others) for answer in self(cell)]
        if len(found) < 2 or not self._sets:
            return tuple(found)
        return self(list(dict.fromkeys(label for answer in found for label in labels_in(answer))))

    def _parsed(self, cell: Any) -> Any:
        """The cell's value. Text is taken for a list only where lists are expected, as it may be code to learn."""
        if isinstance(cell, str):
            return nested(cell) if (self._sets or self._told) and cell.startswith("[") else cell
        return unwrapped(cell)

    def _is_record(self, value: Any) -> bool:
        """Whether a value is or lists an object, other than SQuAD's `text` with its `answer_start`."""
        if isinstance(value, list):
            return any(isinstance(item, Mapping) and self._is_record(item) for item in value)
        if not isinstance(value, Mapping):
            return False
        only_text = len(value) == 1 and self._name in ("answer", "answers")
        return not ("text" in value and ("answer_start" in value or only_text))


def _refuse_vectors_and_sequences(table: RecordTable, column: str, lists: list[list[Any]]) -> None:
    """Refuse lists in which the place of an item gives its meaning, since a set has no order."""
    place = f"{table.name}, column {column!r},"
    shares = all(isinstance(item, int | float) and 0 <= item <= 1 for items in lists for item in items)
    if shares and len(set(map(len, lists))) == 1:
        raise InputError(f"{place} holds vectors of 0 and 1, not answers. Write the names of the labels that apply.")
    repeating = sum(len(set(map(str, items))) < len(items) for items in lists)
    sizes = list(map(len, lists))
    texts = (table.values(other) for other in table.columns if other != column)
    one_a_word = sum(sizes) > 2 * len(sizes) > 2 and any(
        [len(cell.split()) for cell in cells if isinstance(cell, str)] == sizes for cells in texts
    )
    if repeating > len(lists) / 2 or one_a_word:
        raise InputError(
            f"{place} seems to hold a tag for each word. Give the words as a list under `tokens`, and tags such as O "
            "and B-city, or give --lists alternatives if any one item is a right answer."
        )
