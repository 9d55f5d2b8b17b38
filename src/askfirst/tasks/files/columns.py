"""Which column holds the question, the context and the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from askfirst.errors import InputError
from askfirst.tasks.files.table import RecordTable
from askfirst.tasks.source import ReadOptions
from askfirst.tasks.words import fold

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
    ),
}
_TIERS = {role: [tier.split() for tier in tiers] for role, tiers in _NAMES.items()}
_ROLE_OF = {name: role for role, tiers in _TIERS.items() for tier in tiers for name in tier}
_BOOKKEEPING = re.compile(r"(.* )?(id|idx|index|no|number|date|time|timestamp|at)|#|column \d+|unnamed.*")


class MissingQuestionError(InputError):
    """The data holds no question and none was given. A caller that knows the question can try again with it."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f'{name} has no question column. Say what to ask of every row, as in --question "Which team handles '
            'this?", or name the column with --question-column.'
        )


@dataclass(frozen=True)
class Columns:
    question: str | None
    context: str | None
    answer: str | None


def key(name: str) -> str:
    """A column's name without case, spacing or the number that tells repeated names apart."""
    return " ".join(re.sub(r" \(\d+\)$|[_\-\u200b\ufeff]|[:*]+\s*$", " ", fold(name)).split())


def _given(options: ReadOptions) -> dict[str, str | None]:
    return {"question": options.question_column, "context": options.context_column, "answer": options.answer_column}


def roles_named(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of the three roles a row would name if it were the header."""
    roles = _ROLE_OF | {key(name): role for role, name in _given(options).items() if name}
    return len({roles[name] for name in (key(cell) for cell in cells if len(cell) < 200) if name in roles})


def choose_columns(table: RecordTable, options: ReadOptions, *, answers: bool) -> Columns:
    """Find the column for each role, adding a note to the table for each choice that the names left open."""
    chosen = {role: _find(table, options, role, name) for role, name in _given(options).items() if name is not None}
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"One column of {table.name} is given two roles. Name a different column for each.")
    if options.question and options.question_column:
        raise InputError("Both --question and --question-column are given. Keep one of them.")
    for role in ("question", "context", "answer")[: 3 if answers else 2]:
        if role not in chosen and (name := _recognise(table, role, chosen)):
            chosen[role] = name
    if options.question and "question" in chosen:
        if "context" in chosen:
            table.notes.append(f"{table.name}: --question is asked in place of the column {chosen['question']!r}.")
        chosen.setdefault("context", chosen.pop("question"))
    spare = [name for name in table.columns if name not in chosen.values() and not _BOOKKEEPING.fullmatch(key(name))]
    if not answers and len(spare) > 1:
        spare = [name for name in spare if _ROLE_OF.get(key(name)) != "answer"]
    missing = ["context"] * (not chosen.keys() & {"context", "question"}) + ["answer"] * answers
    missing = [role for role in missing if role not in chosen]
    if len(missing) == len(spare) == 1 and (chosen or not answers):
        chosen[missing[0]] = spare[0]
        table.notes.append(f"{table.name}: took {spare[0]!r}, the only column left, as the {missing[0]}.")
    elif missing:
        raise InputError(
            f"{table.name} has no column with a usual name for the {' or the '.join(missing)}. "
            f"{_how_to_choose(table, options, missing)}"
        )
    elif "context" not in chosen and spare:
        table.notes.append(
            f"{table.name}: the questions are read without a context. If one of {_listed(spare)} holds it, "
            "use --context-column."
        )
    if table.doubtful_header:
        table.notes.append(f"{table.name}: the header looks like a row of data. If it is one, give --no-header.")
    if "question" not in chosen and not options.question:
        raise MissingQuestionError(table.name)
    if key(chosen.get("question", "")) == "instruction":
        chosen.setdefault("context", "input")  # Alpaca files leave it out of the rows that have none
    return Columns(chosen.get("question"), chosen.get("context"), chosen.get("answer"))


def _how_to_choose(table: RecordTable, options: ReadOptions, roles: Sequence[str]) -> str:
    choose = " and ".join(f"--{role}-column" for role in roles)
    if options.no_header and table.columns[0] == "1":
        return f"Give {choose} a number from 1 to {len(table.columns)}."
    if table.doubtful_header:
        return f"Its first row looks like data. Give --no-header, and {choose} by number, counting from 1."
    headerless = " If those are a row of data, give --no-header and their numbers." * table.has_header
    return f"Give {choose} one of {_listed(table.columns)}.{headerless}"


def _find(table: RecordTable, options: ReadOptions, role: str, name: str) -> str:
    matches = [name] if name in table.columns else [column for column in table.columns if key(column) == key(name)]
    if len(matches) != 1:
        raise InputError(
            f"{table.name} has {'several columns' if matches else 'no column'} called {name!r}. "
            f"{_how_to_choose(table, options, [role])}"
        )
    return matches[0]


def _recognise(table: RecordTable, role: str, chosen: dict[str, str]) -> str | None:
    tiers = _TIERS[role]
    if role == "answer" and key(chosen.get("question", "")) in ("instruction", "prompt"):
        tiers = [["output", "response", "completion"], *tiers]  # here a `category` describes the row
    free = [name for name in table.columns if name not in chosen.values()]
    for tier in tiers:
        matches = [name for name in free if key(name) in tier]
        if table.unit != "row" and len({key(name) for name in matches}) == 1:
            matches = matches[:1]  # records that spell one key in different ways
        if len(matches) > 1:
            raise InputError(
                f"In the header of {table.name}, each of {_listed(matches)} could be the {role}. "
                f"Choose with --{role}-column."
            )
        if matches:
            others = [name for name in free if _ROLE_OF.get(key(name)) == role and key(name) not in tier]
            if role == "answer":
                _refuse_a_models_answers(table, matches[0], others)
            if others:
                table.notes.append(
                    f"{table.name}: the {role} is {matches[0]!r}, not {_listed(others)}. --{role}-column changes that."
                )
            return matches[0]
    return None


def _refuse_a_models_answers(table: RecordTable, found: str, others: list[str]) -> None:
    """Refuse a file in which `ask` has written its `answer` and `confidence` beside the true answers."""
    others = [*others, *(name for name in table.columns if key(name) == "input answer")]
    if others and found == "answer" and "confidence" in table.columns:
        raise InputError(
            f"In {table.name}, 'answer' looks like a model's own answers, and the true ones may be in "
            f"{_listed(others)}. Choose with --answer-column."
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + ", ..." * (len(names) > 20)
