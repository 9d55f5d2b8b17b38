"""From a model and a file to the rows of a review sheet. Nothing is changed."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askfirst.data import Task, set_text
from askfirst.data.files.cells import plain
from askfirst.data.files.columns import MissingAnswerError, role_of
from askfirst.data.files.review_sheets import HOW_TO_READ
from askfirst.data.files.rows import RowReader
from askfirst.data.inputs import table_of_inputs
from askfirst.data.kinds.sets import labels_in
from askfirst.data.own_data import name_of_file
from askfirst.data.source import ReadOptions, ReadRules
from askfirst.errors import InputError
from askfirst.learning.languages import encoder_for
from askfirst.memory.encoder import PinnedEncoder, Placement
from askfirst.memory.lesson import Taught
from askfirst.memory.marks import text_key
from askfirst.memory.memory import Memory
from askfirst.memory.sums import Sums
from askfirst.records import History, TaskRecord
from askfirst.records.relabel import current_label
from askfirst.reviewing.suspects import Pick, suspects
from askfirst.reviewing.unlabelled import worth_labelling

ADDED = ("suggestion", "confidence", "reason", HOW_TO_READ)
_USUAL_COUNT = 100


@dataclass(frozen=True)
class Sheet:
    """The `rows` to look at. A person writes one of the `labels`, or a new one, under `label_column`."""

    rows: list[dict[str, Any]]
    columns: list[str]
    text_column: str
    label_column: str
    labels: list[str]


def review(
    history: History,
    memory: Memory | None,
    file: Path,
    given: dict[str, Any],
    count: int | None,
    placement: Placement,
    note: Callable[[str], None],
) -> Sheet:
    """What is `given` are the options for reading the file, with any task's `name`."""
    name = given.get("name") or name_of_file(file)
    task = _meant(history, given.get("name"), name, given.get("question"))
    known = {"question": task.question, **task.columns} if task else {}
    options = ReadOptions(**known | {key: value for key, value in given.items() if key != "name"})
    try:
        reader = RowReader(table := table_of_inputs(file, options), options, ReadRules(), answers=True)
    except MissingAnswerError:
        without = options.model_copy(update={"answer_column": None})
        reader = RowReader(table := table_of_inputs(file, without), without, ReadRules(), answers=False)
    read = [(plain(record), example) for _, record, example in reader if example.context]
    if len({example.question for _, example in read}) != 1:
        raise InputError(f"{file} has no text, or mixes questions. Give a file of texts, and one --question.")
    question, labelled = read[0][1].question, [(record, example) for record, example in read if example.answers]
    sums = memory.sums.get(question) if memory else None
    # A column that was merely the only one left may be anything, if the task has never had what is in it.
    if task and not role_of(reader.columns.answer or "") and not options.answer_column:
        labelled *= any(one.answer in task.all_labels for _, one in labelled)
    if 2 * len(labelled) > len(read):
        read, is_set = labelled, reader.answers.found_sets or bool(task and task.set_labels)
        encoder = (
            memory.encoder if memory else PinnedEncoder.new(encoder_for([one.context for _, one in read]), placement)
        ).load()
        rows = [Taught(one.context, text_key(one.context), _labels(one.answer, is_set, task)) for _, one in read]
        if (
            not (task and task.all_labels)
            and not (
                judged := Task(
                    name, tuple(one for _, one in read), answers=options.told, answer_kind="set" if is_set else "text"
                )
            ).all_labels
        ):
            raise InputError(f"`review` checks labels, and the answers in {file} are none, as {judged.label_reason}.")
        picks, suspected = suspects(sums or Sums.none(is_set, encoder), encoder, rows)
        note(f"Rows whose label is probably wrong: {suspected:,} of {len(read):,}.")
        picks, labels = (
            picks[: count or max(suspected, len(read) * 8 // 100)],
            {one for row in rows for one in row.labels},
        )
    elif memory and sums:
        read, labels = (
            list(
                {
                    text_key(one.context): (record, one) for record, one in read if not (labelled and one.answers)
                }.values()
            ),
            set(),
        )
        picks, topics = worth_labelling(
            sums.judge, memory.encoder.load(), [one.context for _, one in read], count or _USUAL_COUNT
        )
        for topic, size in topics.items():
            note(f"{size:,} texts look like {topic}.")
    else:
        raise InputError(
            f"{file} has no labels, and the model has no label memory of {question!r}. Learn some labelled rows first."
        )

    columns, names = (
        reader.columns,
        {one: f"input_{one}" if one in ADDED[:-1] else one for one in table.columns if one != HOW_TO_READ},
    )
    label_column = (columns.answer if labelled or role_of(columns.answer or "") else None) or str(
        options.answer_column or "label"
    )
    texts = [names.get(one, one) for one in (columns.context or columns.chat or "", *columns.more_context)]
    how = {
        "name": task.name if task else name,
        "question": question,
        "context_column": texts,
        "answer_column": names.get(label_column, label_column),
        "lists": options.lists or ("set" if task and task.set_labels else None),
    }
    last = {HOW_TO_READ: json.dumps({key: value for key, value in how.items() if value}, ensure_ascii=False)}
    rows_out = [
        {names[one]: cell for one, cell in read[pick.place][0].items() if one in names} | _added(pick) | last
        for pick in picks
    ]
    own = list(dict.fromkeys([*names.values(), str(how["answer_column"])]))
    return Sheet(
        rows_out, [*own, *ADDED], texts[0], str(how["answer_column"]), sorted(labels.union(sums.labels if sums else ()))
    )


def _meant(history: History, named: str | None, name: str, question: str | None) -> TaskRecord | None:
    """The known task that the file belongs to: by its name, or else the one that could be meant."""
    found = [task for task in history.tasks if task.name == name]
    if not found and not named:
        found = [task for task in history.tasks if question in (None, task.question)]
    if len(found) > 1 or (named and history.tasks and not found and not question):
        raise InputError(
            f"Say which task the file belongs to, with --name: {', '.join(task.name for task in history.tasks)}."
        )
    if found and not (found[0].question and (found[0].labels or found[0].set_labels)):
        raise InputError(f"`review` needs a task with one question and with labels, which {found[0].name} is not.")
    return found[0] if found else None


def _labels(answer: str, is_set: bool, task: TaskRecord | None) -> tuple[str, ...]:
    given = labels_in(answer) if is_set else [answer]
    return tuple(sorted((task and current_label(one, task)) or one for one in given)) or (set_text(()),)


def _added(pick: Pick) -> dict[str, Any]:
    return {
        "suggestion": set_text(pick.view.labels),
        "confidence": round(pick.view.confidence, 3),
        "reason": pick.reason,
    }
