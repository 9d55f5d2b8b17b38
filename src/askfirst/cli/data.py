"""The commands that need no model: `inspect` and `score`."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from askfirst import data
from askfirst.cli import options
from askfirst.cli.display import json_text, out, say, table
from askfirst.cli.reading import columns_of
from askfirst.errors import InputError
from askfirst.methods.plugins import load_plugins

TaskArgument = Annotated[
    str,
    Argument(
        metavar="TASK",
        help="A benchmark's name, a data file (- for standard input), or a TOML file.",
        show_default=False,
    ),
]

_SHOWN_EXAMPLES = 3
_SHOWN_LABELS = 30


def inspect(
    task: TaskArgument,
    split: Annotated[str | None, Option(help="The examples to show: train (the default), dev, test or all.")] = None,
    *,
    reading: options.Reading,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Show how a task is read, and check it before training. Loads no model."""
    load_plugins(plugins)
    loaded = data.load_task(task, data_dir=data_dir, **reading)
    examples = loaded.split(split or ("train" if loaded.train or as_json else "test"))
    _print_notes(loaded)
    if not as_json:
        _show_check(loaded, examples)
        return
    for example in examples:
        print(json.dumps({"question": example.question, "context": example.context, "answers": example.answers}))


def score(
    task: TaskArgument,
    predictions: Annotated[
        Path, Argument(metavar="PREDICTIONS", help="One answer a line, in the examples' order.", show_default=False)
    ],
    split: Annotated[str, Option(help="The split of a benchmark that was answered.")] = "test",
    *,
    reading: Annotated[options.Given, options.reading(without=["name", "test", "train_on_all"])],
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Score anyone's answers against a benchmark's test split or a whole file. Loads no model."""
    load_plugins(plugins)
    if task == str(predictions) == "-":
        raise InputError("Standard input can hold only one of TASK and PREDICTIONS. Give the other as a file.")
    load = partial(data.load_task, task, data_dir=data_dir, hold_out=False, **reading)
    try:
        loaded = load()
    except data.MissingQuestionError:
        loaded = load(question="?")  # no metric reads the question
    examples, given = loaded.split(split), data.read_predictions(predictions, loaded.answer_kind)
    _print_notes(loaded)
    if len(given) < len(examples) or any(given[len(examples) :]):
        raise InputError(
            f"{predictions} has {len(given):,} answers, but {loaded.name} has {len(examples):,} examples. "
            "Give one answer a line in the examples' order, with an empty line where there is none."
        )
    result = data.score(loaded.metric, given[: len(examples)], examples, benchmark=loaded.is_benchmark)
    print(json_text({"metric": loaded.metric, "score": result}) if as_json else f"{loaded.metric} {result:.2f}")


def _clip(text: str, width: int = 200) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _print_notes(task: data.Task) -> None:
    for note in task.notes:
        say(note)


def _show_check(task: data.Task, examples: Sequence[data.Example]) -> None:
    check = data.check_task(task)
    lengths = [(part, size.shortest, size.median, size.longest) for part, size in check.lengths.items()]
    samples = [map(_clip, (e.question, e.context, " | ".join(e.answers))) for e in examples[:_SHOWN_EXAMPLES]]
    sections = [
        table(("", ""), _summary(task, check)),
        table(("Question", "Train", "Share"), _question_rows(task)),
        table(("Label", "Train", "Share", "Test"), _label_rows(check)),
        table(("Field", "Train", "Is", "Because"), _field_rows(task)),
        table(("Words in the", "Fewest", "Median", "Most"), lengths),
        table(("Check", "Found"), _findings(check)),
        table(("Question", "Context", "Answers"), samples),
    ]
    for section in sections:
        if section.row_count:
            out.print(section, "")


def _summary(task: data.Task, check: data.TaskCheck) -> Iterator[tuple[str, str]]:
    yield "Task", task.name
    yield "Examples", ", ".join(f"{count:,} {split}" for split, count in check.counts.items() if count)
    if columns := columns_of(task):
        yield "Columns", columns
    if task.train:
        yield "Question", _clip(task.question or "varies between examples")
        yield "Answers", f"{'labels' if check.labels else 'not labels'} ({task.label_reason})"
    yield "Metric", f"{task.metric} ({task.reading.metric_reason})"


def _question_rows(task: data.Task) -> Iterator[tuple[object, ...]]:
    common = {} if task.question else data.common_questions(task.train)
    rare = len(task.train) - sum(common.values())
    for question, count in [*common.items(), ("(rare, so not stored)", rare)] if common else ():
        if count:
            yield _clip(question), count, f"{count / len(task.train):.1%}"


def _field_rows(task: data.Task) -> Iterator[tuple[object, ...]]:
    for name, form in task.fields_given({}).items():
        kind = {
            "copied": "copied",
            "label": "a set of labels" if form.is_list or form.several else "a label",
            "free": "free text",
        }
        yield name, form.rows, kind[form.kind], form.reason


def _label_rows(check: data.TaskCheck) -> Iterator[tuple[object, ...]]:
    for label, (train, test) in list(check.labels.items())[:_SHOWN_LABELS]:
        yield label, train, f"{train / check.counts['train']:.1%}", test
    if len(check.labels) > _SHOWN_LABELS:
        yield (f"and {len(check.labels) - _SHOWN_LABELS} more",)


def _findings(check: data.TaskCheck) -> Iterator[tuple[str, object]]:
    yield "Duplicate rows", check.duplicates
    yield "Inputs with conflicting answers", len(check.conflicts)
    for conflict in check.conflicts[:_SHOWN_EXAMPLES]:
        example = conflict.example
        yield "", f"{_clip(example.context or example.question, 60)} -> {_clip(' | '.join(conflict.answers), 80)}"
    yield "Overlap: test inputs also in train", check.overlap
    for finding, labels in (
        ("Labels with very few rows", list(map(repr, check.rare_labels))),
        ("Test labels never trained on", list(map(repr, check.untrained_labels))),
        ("Labels that look alike", [" / ".join(pair) for pair in check.similar_labels]),
    ):
        if labels:
            yield finding, _clip(", ".join(labels))
