"""From a model and a file to the rows of a review sheet. Nothing is changed."""

import json
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askfirst.data import Task, set_text
from askfirst.data.files.review_sheets import HOW_TO_READ
from askfirst.data.kinds.labels import one_spelling
from askfirst.data.kinds.sets import EMPTY_SET, labels_in
from askfirst.errors import InputError
from askfirst.learning.languages import encoder_for
from askfirst.memory.encoder import PinnedEncoder, Placement
from askfirst.memory.lesson import Taught
from askfirst.memory.marks import text_key
from askfirst.memory.memory import Memory
from askfirst.memory.sums import Sums
from askfirst.records import History
from askfirst.records.relabel import current_label
from askfirst.reviewing.reading import Reviewed, read_for_review
from askfirst.reviewing.suspects import Pick, suspects
from askfirst.reviewing.unlabelled import worth_labelling

ADDED = ("suggestion", "confidence", "reason", HOW_TO_READ)
_USUAL_COUNT, _USUAL_SHARE = 100, 0.08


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
    read = read_for_review(history, file, given)
    sums, texts = memory.sums.get(read.question) if memory else None, [one.context for one in read.examples]
    labels = set(sums.labels if sums else ())
    if read.labelled:
        rows = _taught(read)
        encoder = (memory.encoder if memory else PinnedEncoder.new(encoder_for(texts), placement)).load()
        picks, suspected = suspects(sums or Sums.none(read.options.lists == "set", encoder), encoder, rows)
        note(f"Rows whose label is probably wrong: {suspected:,} of {len(rows):,}.")
        picks = picks[: count or max(suspected, math.ceil(_USUAL_SHARE * len(rows)))]
        labels.update(label for row in rows for label in row.labels)
    elif memory and sums:
        picks, topics = worth_labelling(sums.judge, memory.encoder.load(), texts, count or _USUAL_COUNT)
        for topic, size in topics.items():
            note(f"{size:,} texts look like {topic}.")
    else:
        lack = f"{file} has no labels, and the model has no label memory of {read.question!r}"
        raise InputError(f"{lack}. Learn some labelled rows first.")
    return _sheet(read, picks, sorted(labels))


def _taught(read: Reviewed) -> list[Taught]:
    """The rows under today's labels."""
    task, is_set = read.task, read.options.lists == "set"
    new = Task(read.name, tuple(read.examples), answers=read.options.told, answer_kind="set" if is_set else "text")
    if not task and not new.all_labels:
        raise InputError(f"`review` checks labels, and the answers of {read.name} are none, as {new.label_reason}.")

    given = [labels_in(row.answer) if is_set else [row.answer] for row in read.examples]
    known = [*task.all_labels, *task.renamed] if task else []
    spelling = one_spelling(Counter(label for own in given for label in own), known)

    def today(label: str) -> str:
        label = spelling.get(label, label)
        return (task and current_label(label, task)) or label

    return [
        Taught(row.context, text_key(row.context), tuple(sorted(set(map(today, own)))) or (EMPTY_SET,))
        for row, own in zip(read.examples, given, strict=True)
    ]


def _sheet(read: Reviewed, picks: list[Pick], labels: list[str]) -> Sheet:
    def free(column: str) -> str:
        return f"input_{column}" if column in ADDED else column

    named, label_column = read.options.context_column or (), free(str(read.options.answer_column))
    texts = list(map(free, named if isinstance(named, tuple) else [named]))
    how = read.options.model_dump(include={"question", "lists"}, exclude_none=True)
    how |= {"name": read.name, "context_column": texts, "answer_column": label_column}
    own = [column for column in read.columns if column != HOW_TO_READ]
    rows = [
        {free(column): read.records[place].get(column) for column in own}
        | dict(zip(ADDED, (set_text(view.labels), round(view.confidence, 3), reason, json.dumps(how)), strict=True))
        for place, view, reason in picks
    ]
    return Sheet(rows, list(dict.fromkeys([*map(free, own), label_column, *ADDED])), texts[0], label_column, labels)
