"""A task from the user's own files or objects."""

import gc
import glob
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from askfirst.data.example import Example, digest
from askfirst.data.files.columns import listed
from askfirst.data.files.examples import FileExamples, read_examples
from askfirst.data.files.formats import read_table
from askfirst.data.files.in_memory import table_of_object
from askfirst.data.files.opening import STANDARD_INPUT, plain_name, sha256
from askfirst.data.holdout import exact_tenth, has_few_short_labels, parted, shared_inputs, steady_tenth
from askfirst.data.kinds import AnswerKind, metric_for, one_label_each
from askfirst.data.kinds.labels import judge_labels, known_spelling, near_duplicates_within
from askfirst.data.kinds.sets import labels_in
from askfirst.data.lamol import DIALOGUE_FILE, LamolFile, in_dialogues
from askfirst.data.markup import with_visible_text
from askfirst.data.source import HOLD_OUT_SEED, ReadOptions, ReadRules, TaskSource
from askfirst.data.task import CHOSEN_METRIC, ReadingChoices, Task
from askfirst.data.words import fold
from askfirst.errors import InputError

# What becomes of the rows when no test data is given: a tenth is held out, or all of them train, or all test.
RowUse = Literal["split", "train", "test"]


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, whose passes over the rows read so far grow faster than the file."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collection()
def load_own_data(
    data: Any,
    rules: ReadRules,
    *,
    dev: Any,
    test: Any,
    name: str | None,
    metric: str | None,
    options: ReadOptions,
    use: RowUse,
) -> Task:
    """Read a task whose `data`, `dev` and `test` are each a Path or an object in memory."""
    path = data if isinstance(data, Path) else None
    if lamol := LamolFile.at(path):
        name = name or lamol.task
        dev = lamol.sibling("dev") if dev is None else dev
        test = lamol.sibling("test") if test is None else test
    name = name or (name_of_file(path) if path else None)
    if name is None:
        raise InputError(
            "Data in memory has no file to take a name from. Give one, as in load_task(rows, name='tickets')."
        )
    # An iterator could not be read a second time.
    data, dev, test = (list(one) if isinstance(one, Iterator) else one for one in (data, dev, test))
    again = partial(load_own_data, data, dev=dev, test=test, name=name, metric=metric, options=options, use=use)
    # What the user says of lists comes first.
    rules = rules._replace(plain_answers=False) if options.lists else rules
    notes: list[str] = []
    read = partial(_read, options=options, rules=rules, notes=notes)
    rows, columns, kind = read(data, name)
    held_out: tuple[int, ...] = ()
    if test is None:
        train, test_rows, held_out = _divide(
            name, rows, use, notes, partial(_held_out, rows, kind, options, rules, HOLD_OUT_SEED)
        )
        test_kind = kind
    else:
        train, (test_rows, _, test_kind) = rows, read(test, f"the test data of {name}")
        kind = "set" if test_kind == "set" else kind
        notes += [] if lamol else _overlap_note(name, train, test_rows)
    dev_rows = () if dev is None else read(dev, f"the dev data of {name}").examples
    labelled = one_label_each(train or rows, kind)
    labels = judge_labels(labelled, options.told, one_label_each(test_rows, kind)).labels if labelled else {}
    if test is not None and kind == "text":
        test_rows = tuple(_spelled_like(labels, row) for row in test_rows)
    notes += _label_notes(name, labels, labelled, one_label_each(() if test is None else test_rows, kind))
    settled = _settle_metric(metric, lamol, test_rows, notes)
    metric, reason = settled or metric_for(train or rows, labels, kind)
    if source := _source(path, dev, test, options, use):
        converted = bool(lamol and lamol.metric)
        as_read = {
            "held_out_digest": None if source.hold_out_seed is None else digest(test_rows),
            "structured_answers": test_kind != "text",
            "earlier_reading": rules.earlier_reading,
            "converted_benchmark": converted,
            "needs_dialogues": converted and any(example.group for example in test_rows),
        }
        source = source.model_copy(update=as_read)
    if rules.earlier_reading:
        train, test_rows, dev_rows = map(with_visible_text, (train, test_rows, dev_rows))
    return Task(
        name,
        train,
        test_rows,
        dev=dev_rows,
        metric=metric,
        answer_kind=kind,
        answers=options.told,
        source=source,
        notes=tuple(notes),
        # Rows in memory are not held on to where no other rules could apply.
        reading=ReadingChoices(columns, reason, held_out, again if source or kind != "text" else None),
    )


def _divide(
    name: str, rows: tuple[Example, ...], use: RowUse, notes: list[str], held_out: Callable[[], tuple[int, ...]]
) -> tuple[tuple[Example, ...], tuple[Example, ...], tuple[int, ...]]:
    """The training rows, the test rows, and the places of those that were held out."""
    if use == "test":
        return (), rows, ()
    if use == "train":
        notes.append(f"{name}: every row is trained on, so none is left to score on.")
        return rows, (), ()
    train, held = parted(rows, places := held_out())
    notes.append(
        f"{name}: held out {len(held):,} of {len(rows):,} rows to score on, as it has no test file."
        if held
        else f"{name}: too few different rows to hold any out, so none of them is scored. "
        "Give a file with --test, or as `test` in a task's TOML file."
    )
    return train, held, places


def _held_out(
    rows: Sequence[Example], kind: AnswerKind, options: ReadOptions, rules: ReadRules, seed: int
) -> tuple[int, ...]:
    if rules.earlier_reading:
        return exact_tenth(rows, seed, has_few_short_labels(rows))
    if not judge_labels(one_label_each(rows, kind) or rows, options.told).labels:
        return steady_tenth(rows, seed, [("",)] * len(rows))
    return steady_tenth(rows, seed, [labels_in(row.answer) if kind == "set" else row.answers[:1] for row in rows])


def _spelled_like(labels: dict[str, int], row: Example) -> Example:
    return replace(row, answers=tuple(known_spelling(answer, labels.__contains__) for answer in row.answers))


def name_of_file(path: Path) -> str:
    return "stdin" if path == STANDARD_INPUT else plain_name(path).stem


def own_test(source: TaskSource) -> tuple[Example, ...] | None:
    """The test split again, if the one file that it came from is unchanged."""
    stored = "" if source.trained_on_all else source.test_path or source.path or ""
    # A purge leaves a wildcard where the path spelt a name.
    files = filter(Path.is_file, map(Path, chain([stored], glob.iglob(stored))))  # noqa: PTH207
    if not (path := next((file for file in files if sha256(file) == source.checksum_of(Path(stored))), None)):
        return None
    options, rules = source.options, source.rules
    rows, _, kind = _read(path, path.name, options, rules, [])
    if source.needs_dialogues and not any(example.group for example in rows):
        return None
    if source.hold_out_seed is not None:
        rows = tuple(rows[row] for row in _held_out(rows, kind, options, rules, source.hold_out_seed))
        if not rows or digest(rows) != source.held_out_digest:
            return None
    # Rows that were found by an earlier reading are still scored as they would be asked today.
    return with_visible_text(rows)


def _read(data: Any, name: str, options: ReadOptions, rules: ReadRules, notes: list[str]) -> FileExamples:
    table = read_table(data, options) if isinstance(data, Path) else table_of_object(name, data)
    found = read_examples(table, options, rules)
    notes += table.notes
    lamol = LamolFile.at(data) if isinstance(data, Path) else None
    if lamol and (lamol.task, lamol.split) == ("woz", "test"):
        return found._replace(examples=in_dialogues(data, found.examples) or found.examples)
    return found


def _label_notes(name: str, labels: dict[str, int], train: Sequence[Example], test: Sequence[Example]) -> Iterator[str]:
    if alike := [pair for pair in near_duplicates_within(labels) if fold(pair[0]) != fold(pair[1])]:
        pairs = "; ".join(f"{first!r} and {second!r}" for first, second in alike[:5]) + "; ..." * (len(alike) > 5)
        yield f"{name}: these labels look alike, but stay apart unless you spell them one way: {pairs}."
    trained = {fold(answer) for answer in {example.answer for example in train}} if labels else set()
    if new := Counter(e.answer for e in test if trained and trained.isdisjoint(map(fold, e.answers))):
        yield (
            f"{name}: {new.total():,} of {len(test):,} test labels are not in the training data, so it cannot teach "
            f"them: {listed(list(new))}. Check that both spell their labels alike."
        )


def _overlap_note(name: str, train: Sequence[Example], test: Sequence[Example]) -> list[str]:
    shared = shared_inputs(train, test)
    note = (
        f"{name}: {shared:,} of {len(test):,} test inputs are also in the training data. `learn` will not score them."
    )
    return [note] if shared else []


def _settle_metric(
    given: str | None, lamol: LamolFile | None, test: Sequence[Example], notes: list[str]
) -> tuple[str, str] | None:
    """The metric and the reason for it, where the user, a benchmark or a dialogue column decides."""
    has_dialogues = any(example.group for example in test)
    if given:
        if given == "dsem" and not has_dialogues:
            notes.append("No dialogue_id column ties the turns together, so dsem scores each row as its own dialogue.")
        return given, CHOSEN_METRIC
    if lamol and lamol.metric == "dsem":
        if has_dialogues:
            notes.append(f"{DIALOGUE_FILE} covers only the test file; dsem scores any dev turn as its own dialogue.")
        else:
            notes.append(
                f"dsem needs each turn's dialogue, and no {DIALOGUE_FILE} that matches the test file lies beside it. "
                "The score is exact match by turn, which is not comparable; the task `woz` gives the published one."
            )
            return "em", "the turns' dialogues are unknown"
    if lamol and lamol.metric:
        return lamol.metric, "the benchmark's own"
    return ("dsem", "the answers are dialogue states") if has_dialogues else None


def _is_file(data: Any) -> bool:
    return isinstance(data, Path) and data != STANDARD_INPUT


def _source(path: Path | None, dev: Any, test: Any, options: ReadOptions, use: RowUse) -> TaskSource | None:
    if path is None or not _is_file(path) or not (test is None or _is_file(test)):
        return None
    files = [file.absolute() for file in (path, dev, test) if _is_file(file)]
    checksums: dict[str, str] = {}
    for file in dict.fromkeys(files):
        checksums[str(file) if file.name in checksums else file.name] = sha256(file)
    return TaskSource(
        path=str(path.absolute()),
        test_path=None if test is None else str(test.absolute()),
        options=options,
        hold_out_seed=HOLD_OUT_SEED if use == "split" and test is None else None,
        trained_on_all=use == "train" and test is None,
        checksums=checksums,
    )
