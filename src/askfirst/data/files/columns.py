"""Which column holds the question, the context and the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from askfirst.data.files.cells import nested
from askfirst.data.files.chats import is_history, speakers
from askfirst.data.files.table import RecordTable
from askfirst.data.source import ReadOptions
from askfirst.data.words import fold
from askfirst.errors import InputError

# For each role, tiers of names. A higher tier wins; two columns of one tier are ambiguous.
_NAMES = {
    "question": ("question questions", "instruction prompt"),
    "context": (
        "context",
        "text sentence input passage paragraph document content body message utterance review comment tweet query",
        "description article",
    ),
    "answer": (
        "answer answers",
        "label labels category target class output response completion",
        "intent sentiment topic tag team department summary reply",
        "chosen label_text label_name categories intents tags topics",
    ),
}
_TIERS = {role: [[name.replace("_", " ") for name in tier.split()] for tier in tiers] for role, tiers in _NAMES.items()}
_ROLE_OF = {name: role for role, tiers in _TIERS.items() for tier in tiers for name in tier}
# The columns that are read as a chat if they hold messages, likeliest first.
_CHAT_NAMES = ("messages", "conversations", "conversation", "chat", "dialogue", "prompt", "input", "context", "chosen")
# A class's number is an answer, whatever it is called. The worse reply of a pair is never wanted.
_BOOKKEEPING = re.compile(
    r"(?!(class|label) (id|idx|index|no|number)$)(.* )?(id|idx|index|no|number|date|time|timestamp|at)"
    r"|#|column \d+|unnamed.*|rejected"
)
_SENTENCE = re.compile(r"\S+\s+\S+\s+\S|[.?!:。]$")


class MissingQuestionError(InputError):
    """The data holds no question and none was given. A caller that knows the question can try again with it."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f'{name} has no question column. Say what to ask of every row, as in --question "Which team handles '
            'this?", or name the column with --question-column.'
        )


class MissingColumnError(InputError):
    """The data has no one column of the name that was given."""


class MissingAnswerError(MissingColumnError):
    """The data has no column of answers."""


@dataclass(frozen=True)
class Columns:
    """The column that each part of an example is read from, or None.

    A `chat` column holds whole lists of messages, and those of `more_context` are joined to the context.
    An answer that is a record may have a column for each of its `fields`.
    """

    question: str | None = None
    context: str | None = None
    answer: str | None = None
    chat: str | None = None
    system: str | None = None
    history: str | None = None
    more_context: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()

    def unread(self, table: RecordTable) -> list[str]:
        read = {key(name) for name in (*vars(self).values(), *self.more_context, *self.fields) if isinstance(name, str)}
        read |= {key(twin) for name in table.columns if key(name) in read for twin in repeats_of(table, name)}
        return [name for name in table.columns if key(name) not in read]


def key(name: str) -> str:
    """A column's name without case, spacing or the number that tells repeated names apart."""
    return " ".join(re.sub(r" \(\d+\)$|[_\-\u200b\ufeff]|[:*]+\s*$", " ", fold(name)).split())


def role_of(name: str) -> str | None:
    return _ROLE_OF.get(key(name))


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(key(name)))


def column_called(table: RecordTable, *names: str) -> str | None:
    return next((column for column in table.columns if key(column) in names), None)


def repeats_of(table: RecordTable, column: str) -> list[str]:
    """The later columns of the same name, as this reader or pandas has numbered them. Jira has one for each value."""
    numbered = re.compile(rf"{re.escape(column)}( \(\d+\)|(?<!\d)\.\d+)")
    return [name for name in table.columns if numbered.fullmatch(name)]


def _given(options: ReadOptions) -> list[tuple[str, str]]:
    """Each column that the user named, after its role."""
    texts = options.context_column if isinstance(options.context_column, tuple) else [options.context_column]
    answers = options.answer_column if isinstance(options.answer_column, tuple) else [options.answer_column]
    named = [("question", options.question_column), *(("context", t) for t in texts), *(("answer", a) for a in answers)]
    return [(role, name) for role, name in named if name is not None]


def roles_named(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of the three roles a row would name if it were the header."""
    given = {key(name): role for role, name in _given(options) if name}
    roles = _ROLE_OF | {"messages": "context", "conversations": "context"} | given
    return len({roles[name] for name in (key(cell) for cell in cells if len(cell) < 200) if name in roles})


def choose_columns(table: RecordTable, options: ReadOptions, *, answers: bool) -> Columns:
    """Find the column for each role, adding a note to the table for each choice that the names left open."""
    chosen: dict[str, str] = {}
    for role, name in _given(options):
        chosen[f"more {role} {len(chosen)}" if role in chosen else role] = _find(table, options, role, name)
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"One column of {table.name} is given two roles. Name a different column for each.")
    if options.question and options.question_column:
        raise InputError("Both --question and --question-column are given. Keep one of them.")
    chat = _chat_column(table, chosen)
    chosen |= _system_and_history(table, {*chosen.values()}, question_given="question" in chosen)
    if chat:
        _choose_beside_chat(table, chat, chosen, answers=answers)
    else:
        _choose_by_name(table, options, chosen, answers=answers)
    more, fields = (
        tuple(chosen.pop(role) for role in list(chosen) if f"more {one}" in role) for one in ("context", "answer")
    )
    if chat and more:
        raise InputError(f"In {table.name}, {chat!r} holds chats, to which no column is joined. Name it alone.")
    return Columns(
        **chosen, chat=chat, more_context=more, fields=(chosen["answer"], *fields) if options.field_columns else ()
    )


def _chat_column(table: RecordTable, chosen: dict[str, str]) -> str | None:
    """The column whose messages are the input: one that the user named, or else one with a usual name."""
    usual = [column for name in _CHAT_NAMES if (column := column_called(table, name))]
    for column in [chosen["context"]] if "context" in chosen else [*usual, *chosen.values()]:
        values = table.values(column)
        # Lists under these names are meant as chats, whoever speaks and whatever faults they have.
        meant = key(column) in ("messages", "conversations") and any(isinstance(nested(one), list) for one in values)
        if meant or any(set(speakers(value)) - {"assistant"} for value in values):
            return column
    return None


def _system_and_history(table: RecordTable, taken: set[str], *, question_given: bool) -> dict[str, str]:
    """The columns of system messages and of earlier turns. Columns of those names may hold other things."""
    found = {}
    system, history = column_called(table, "system", "system prompt"), column_called(table, "history")
    if system and system not in taken and not question_given:
        values = table.values(system)
        sentences = sum(isinstance(text, str) and bool(_SENTENCE.search(text.strip())) for text in values)
        if 2 * sentences >= len(values):
            found["system"] = system
    if history and history not in taken and all(map(is_history, table.values(history))):
        found["history"] = history
    return found


def _choose_beside_chat(table: RecordTable, chat: str, chosen: dict[str, str], *, answers: bool) -> None:
    """The answer is the chat's last reply, unless the user names a column or the chats end without one."""
    for role in [role for role, column in chosen.items() if column == chat]:
        del chosen[role]
    if not answers or "answer" in chosen:
        return
    chats = table.values(chat)
    if 2 * sum(speakers(value)[-1:] == ["assistant"] for value in chats) <= len(chats):
        if name := _recognise(table, "answer", {**chosen, "chat": chat}):
            chosen["answer"] = name
    elif others := [name for name in table.columns if name != chat and role_of(name) == "answer"]:
        table.notes.append(
            f"{table.name}: the answer is the last reply, not {listed(others)}. --answer-column changes that."
        )


def _choose_by_name(table: RecordTable, options: ReadOptions, chosen: dict[str, str], *, answers: bool) -> None:
    for role in ("question", "context", "answer")[: 3 if answers else 2]:
        if role not in chosen and (name := _recognise(table, role, chosen)):
            chosen[role] = name
    if options.question and "question" in chosen:
        if "context" in chosen:
            table.notes.append(f"{table.name}: --question is asked in place of the column {chosen['question']!r}.")
        chosen.setdefault("context", chosen.pop("question"))
    spare = [name for name in table.columns if name not in chosen.values() and not is_bookkeeping(name)]
    if not answers and len(spare) > 1:
        spare = [name for name in spare if role_of(name) != "answer"]
    missing = ["context"] * (not chosen.keys() & {"context", "question"}) + ["answer"] * answers
    missing = [role for role in missing if role not in chosen]
    if len(missing) == len(spare) == 1 and (chosen or not answers):
        chosen[missing[0]] = spare[0]
        table.notes.append(f"{table.name}: took {spare[0]!r}, the only column left, as the {missing[0]}.")
    elif missing:
        raise (MissingAnswerError if "answer" in missing else InputError)(
            f"{table.name} has no column with a usual name for the {' or the '.join(missing)}. "
            f"{_how_to_choose(table, options, missing)}"
        )
    elif "context" not in chosen and spare:
        table.notes.append(
            f"{table.name}: the questions are read without a context. If one of {listed(spare)} holds it, "
            "use --context-column."
        )
    if table.doubtful_header:
        table.notes.append(f"{table.name}: the header looks like a row of data. If it is one, give --no-header.")
    if not (options.question or "question" in chosen or ("system" in chosen and table.values(chosen["system"]))):
        raise MissingQuestionError(table.name)
    if key(chosen.get("question", "")) == "instruction":
        chosen.setdefault("context", "input")  # Alpaca files leave it out of the rows that have none


def _how_to_choose(table: RecordTable, options: ReadOptions, roles: Sequence[str]) -> str:
    choose = " and ".join(f"--{role}-column" for role in roles)
    if len(table.columns) == 1:
        return f"Its only column is {listed(table.columns)}. Add what is missing, or give --separator if it has more."
    if options.no_header and table.columns[0] == "1":
        return f"Give {choose} a number from 1 to {len(table.columns)}."
    if table.doubtful_header:
        return f"Its first row looks like data. Give --no-header, and {choose} by number, counting from 1."
    headerless = " If those are a row of data, give --no-header and their numbers." * table.has_header
    by_label = " If each lists the texts of one label, make two columns, `text` and `label`." * (len(roles) > 1)
    return f"Give {choose} one of {listed(table.columns)}.{headerless}{by_label}"


def _find(table: RecordTable, options: ReadOptions, role: str, name: str) -> str:
    matches = [name] if name in table.columns else [column for column in table.columns if key(column) == key(name)]
    if not matches or matches[1:] != [name for name in repeats_of(table, matches[0]) if name in matches]:
        raise (MissingAnswerError if role == "answer" and not matches else MissingColumnError)(
            f"{table.name} has {'several columns' if matches else 'no column'} called {name!r}. "
            f"{_how_to_choose(table, options, [role])}"
        )
    return matches[0]


def _recognise(table: RecordTable, role: str, chosen: dict[str, str]) -> str | None:
    tiers = _TIERS[role]
    if role == "answer" and ("chat" in chosen or key(chosen.get("question", "")) in ("instruction", "prompt")):
        tiers = [["output", "response", "completion"], ["chosen"], *tiers]  # here a `category` describes the row
    free = [name for name in table.columns if name not in chosen.values()]
    for tier in tiers:
        matches = [name for name in free if key(name) in tier]
        if table.unit != "row" and len({key(name) for name in matches}) == 1:
            matches = matches[:1]  # records that spell one key in different ways
        if matches and key(matches[0]).endswith("s") and matches[1:] == repeats_of(table, matches[0]):
            matches = matches[:1]  # a column for each of several labels
        if len(matches) > 1:
            raise InputError(
                f"In the header of {table.name}, each of {listed(matches)} could be the {role}. "
                f"Choose with --{role}-column."
            )
        if matches:
            others = [name for name in free if role_of(name) == role and key(name) not in tier]
            if role == "answer":
                _refuse_a_models_answers(table, matches[0], others)
            if others:
                table.notes.append(
                    f"{table.name}: the {role} is {matches[0]!r}, not {listed(others)}. --{role}-column changes that."
                )
            return matches[0]
    return None


def _refuse_a_models_answers(table: RecordTable, found: str, others: list[str]) -> None:
    """Refuse a file in which `ask` has written its `answer` and `confidence` beside the true answers."""
    others = [*others, *(name for name in table.columns if key(name) == "input answer")]
    if others and found == "answer" and "confidence" in table.columns:
        raise InputError(
            f"In {table.name}, 'answer' looks like a model's own answers, and the true ones may be in "
            f"{listed(others)}. Choose with --answer-column."
        )


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + ", ..." * (len(names) > 20)
