"""From one record of a table to one example."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from askfirst.data.example import Example
from askfirst.data.files.annotations import STARTS, Starts, as_record
from askfirst.data.files.answers import AnswerReader
from askfirst.data.files.cells import CellError, cell_text, nested, ways_to_write
from askfirst.data.files.chats import USUAL_SPEAKERS, Turn, speakers, transcript, turns_of
from askfirst.data.files.columns import MissingQuestionError, choose_columns, column_called, key, repeats_of
from askfirst.data.files.table import Record, RecordTable, Tally
from askfirst.data.files.toss_ups import refuse_toss_ups
from askfirst.data.kinds.fields import located
from askfirst.data.kinds.records import record_text
from askfirst.data.markup import visible_text
from askfirst.data.source import ReadOptions, ReadRules
from askfirst.errors import InputError

_Read = TypeVar("_Read")
_ERROR_CELLS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"}
_PRINTED = re.compile(r"""(\[?\{'|\[['"]|\[[\d.]+,? |array\(\[).*[\]})]""", re.DOTALL)


class RowReader:
    """Reads each record of a table as an example, complete or not, and keeps a `tally` of what deserves a note.

    With `answers`, a chat whose reply the file marks as unwanted is left out.
    """

    def __init__(self, table: RecordTable, options: ReadOptions, rules: ReadRules, *, answers: bool) -> None:
        self._table, self._question, self._wants_answers = table, (options.question or "").strip(), answers
        self.columns = columns = choose_columns(table, options, answers=answers)
        earlier = rules.earlier_reading
        if not earlier:
            refuse_toss_ups(table, columns, options)
        self._visible = str if earlier else visible_text
        self._contexts = self._with_repeats([columns.context, *columns.more_context], earlier)
        self._answer_columns = list(columns.fields) or self._with_repeats([columns.answer], earlier)
        self._dialogue = column_called(table, "dialogue id", "dialogue idx")
        self._answer_is_turn = any("assistant" in speakers(cell) for cell in table.values(columns.answer or ""))
        repeated = len(self._answer_columns) > 1
        self.answers = AnswerReader(table, columns.answer or "", options, rules, repeated=repeated)
        # A chat that is named as the context is answered whole, as it is learned whole beside an answer column.
        self._last_reply_answers = not columns.answer and (answers or not options.context_column)
        self._replaced_systems: set[int] = set()
        self.tally, self._number, self._earlier_replies = Tally(), 0, 0

    @property
    def description(self) -> dict[str, str]:
        """Where the question, the context and the answer come from."""
        chat = {"question": "system message", "context": "user message", "answer": "last reply"}
        found = {role: name for role, name in vars(self.columns).items() if name in self._table.columns}
        joined = {"context": self._contexts, "answer": self._answer_columns}
        found |= {role: " + ".join(names) for role, names in joined.items() if len(names) > 1}
        return (chat if self.columns.chat else {}) | found | ({"question": "--question"} if self._question else {})

    def __iter__(self) -> Iterator[tuple[int, Record, Example]]:
        columns = self.columns
        has_turns = columns.chat or columns.system or columns.history or self._answer_is_turn
        for number, record in self._table.rows:
            self._number = number
            if example := self._read_turns(record) if has_turns else self._read_cells(record):
                yield number, record, example

    def notes(self) -> list[str]:
        """What deserves a note in the rows read so far."""
        notes = []
        if count := len(self._replaced_systems):
            replaced = f"{count:,} different system messages" if count > 1 else "the system message"
            notes.append(f"--question is asked in place of {replaced}")
        if count := self._earlier_replies:
            notes.append(f"only each chat's last reply is learned; earlier replies ({count:,}) are context")
        return [f"{self._table.name}: {note}." for note in notes] + self.tally.notes(self._table.name, self._table.unit)

    def _with_repeats(self, chosen: list[str | None], earlier: bool) -> list[str]:
        table, found = self._table, []
        for name in filter(None, chosen):
            repeats = [] if earlier else repeats_of(table, name)
            found += [name, *repeats]
            if repeats:
                table.notes.append(f"{table.name}: the {len(repeats) + 1} columns called {name!r} are read as one.")
        return list(dict.fromkeys(found))

    def _context(self, record: Record) -> str:
        if len(self._contexts) == 1:
            return self._visible(self._text(record, self._contexts[0]))
        return self._visible(_lines(*(self._visible(self._text(record, column)) for column in self._contexts)))

    def _read_cells(self, record: Record) -> Example:
        columns = self.columns
        return Example(
            self._question or self._text(record, columns.question),
            self._context(record),
            () if self._answer_is_turn else self._answers(record),
            group=self._text(record, self._dialogue) or None if self._dialogue else None,
            marked_at=tuple(starts) if isinstance(starts := record.get(STARTS), Starts) else (),
        )

    def _read_turns(self, record: Record) -> Example | None:
        """A system message is the question, and all that was said the context. Without one, the last message is."""
        columns, cells = self.columns, self._read_cells(record)
        history, chat = (self._cell(record, column, turns_of) for column in (columns.history, columns.chat))
        ending = self._cell(record, columns.answer, turns_of) if self._answer_is_turn else []
        if any(turn.speaker not in USUAL_SPEAKERS for turn in history + chat + ending):
            self.tally.add("a role other than system, user or assistant is read as context in {rows}", self._number)
        systems = [self._text(record, columns.system), *(t.text for t in history + chat if t.speaker == "system")]
        history, chat, ending = ([t for t in turns if t.speaker != "system"] for turns in (history, chat, ending))
        # A preference pair may give each reply with the whole chat before it.
        chat = ending if ending and ending[0].speaker != "assistant" else chat + ending
        answers = cells.answers
        last = ending[-1:] if self._answer_is_turn else chat[-1:] if self._last_reply_answers else []
        if last and last[0].speaker == "assistant":
            if not self._keeps(reply := chat.pop(), history + chat):
                return None
            answers = (reply.text,) if reply.text else ()
        question, context = self._prompt("\n".join(filter(None, systems)), history + chat, cells)
        return Example(question, self._visible(context), answers, group=cells.group)

    def _prompt(self, system: str, turns: list[Turn], cells: Example) -> tuple[str, str]:
        """The question and the context, from the turns before the answer and what the row's plain cells hold."""
        if system and self._question and system != self._question:
            self._replaced_systems.add(hash(system))
        if self._question or (system and not (self.columns.chat and cells.question)):
            question, said = self._question or system, _lines("" if self._question else cells.question, cells.context)
            turns = [*turns, Turn("user", said)] if said else turns
        elif not self.columns.chat:
            return cells.question, _lines(cells.context, transcript(turns))
        elif self.columns.question:
            question, turns = cells.question, [Turn("system", system), *turns] if system else turns
        elif turns and turns[-1].speaker == "assistant" and not (self._last_reply_answers or self._answer_is_turn):
            raise MissingQuestionError(self._table.name)
        else:
            last = max((place for place, turn in enumerate(turns) if turn.speaker != "assistant"), default=None)
            return ("", "") if last is None else (turns.pop(last).text, transcript(turns))
        return question, turns[0].text if len(turns) == 1 else transcript(turns)

    def _keeps(self, reply: Turn, earlier: list[Turn]) -> bool:
        """Whether a chat that ends in this reply is wanted. What is not learned of it goes into the tally."""
        if not self._wants_answers:
            return True
        if reply.unwanted:
            self.tally.add("dropped {rows} whose last reply is marked as not to be trained on", self._number)
            return False
        if reply.has_reasoning:
            self.tally.add("the reasoning before the last reply is not learned in {rows}", self._number)
        self._earlier_replies += sum(turn.speaker == "assistant" for turn in earlier)
        return True

    def _text(self, record: Record, column: str | None) -> str:
        return self._checked(column, self._cell(record, column, cell_text)) if column else ""

    def _answers(self, record: Record) -> tuple[str, ...]:
        if self.columns.fields:
            return (record_text(as_record(self._values(record))),)
        read: Callable[[Any], tuple[str, ...]] = self.answers
        if len(self._answer_columns) > 1:
            read = partial(self.answers.of_several, [cell_of(record, name) for name in self._answer_columns[1:]])
        answers = self._cell(record, self.columns.answer, read)
        if answers:
            self._checked(self.columns.answer, answers[0])
        return answers

    def _values(self, record: Record) -> Iterator[tuple[str, str]]:
        """The values in the columns of fields. A cell has several if they are divided, and it is not in the text so."""
        context = self._context(record)
        for field in self.columns.fields:
            cells = [nested(cell_of(record, column)) for column in (field, *repeats_of(self._table, field))]
            for cell in (one for own in cells for one in (own if isinstance(own, list) else [own])):
                text = self._text({field: cell}, field)
                text = next((one for one in ways_to_write(text) if located(context, {"": [one]}, [""])[0]), text)
                yield from ((field, part) for part in ([text] if text in context else re.split(r"[;|\n]", text)))

    def _checked(self, column: str | None, text: str) -> str:
        """The text, after counting it if it looks like an accident of export."""
        if len(text) < 8 and text in _ERROR_CELLS:
            self.tally.add(f"{column!r} holds a spreadsheet's error, such as #N/A, in {{rows}}", self._number)
        elif _PRINTED.fullmatch(text):
            self.tally.add(
                f"{column!r} holds a printed list or Python object in {{rows}}, which is read as mere text; "
                "JSON Lines and Parquet keep the structure",
                self._number,
            )
        return text

    def _cell(self, record: Record, column: str | None, read: Callable[[Any], _Read]) -> _Read:
        try:
            return read(cell_of(record, column))
        except CellError as error:
            raise InputError(f"{self._table.place(self._number)}, column {column!r}, {error}") from None


def cell_of(record: Record, column: str | None) -> Any:
    """A record's value in a column, however this record spells the name."""
    if column is None:
        return None
    if column in record:
        return record[column]
    return next((value for name, value in record.items() if key(name) == key(column)), None)


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
