"""The commands that use a model: `ask`, `eval` and `replay`."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askfirst.cli import options
from askfirst.cli.answer_file import answer_file, survey
from askfirst.cli.display import listening, out, print_json, say, table, visible
from askfirst.cli.reading import read_tasks
from askfirst.data import LabelReport
from askfirst.data.benchmarks import benchmark_named
from askfirst.data.kinds.labels import UNKNOWN
from askfirst.errors import InputError
from askfirst.events import Listener
from askfirst.methods.plugins import load_plugins
from askfirst.records.answer import Answer, with_input
from askfirst.records.known_tasks import rows_to_ask
from askfirst.store.folder import ModelFolder

if TYPE_CHECKING:
    from askfirst.learner import Learner

_INPUT_OPTIONS = options.reading(
    only=["question_column", "context_column", "sheet", "encoding", "separator", "no_header", "no_quoting"]
)


def ask(
    model: options.Model,
    text: Annotated[
        str | None, Argument(metavar="CONTEXT", help="The text to read, or - for standard input.", show_default=False)
    ] = None,
    question: Annotated[str | None, Option(help="The question to answer.")] = None,
    task: Annotated[str | None, Option(help="Ask this task's question, and keep to its labels if it has any.")] = None,
    input: Annotated[Path | None, Option(help="Answer every row of this file.")] = None,
    output: Annotated[Path | None, Option(help="Write a .csv or .jsonl file. Default: standard output.")] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="List the N likeliest answers.", show_default=False)] = 0,
    abstain: Annotated[
        float, Option(metavar="P", min=0, max=1, help="Give no answer to a text of a familiarity below P.")
    ] = 0.0,
    *,
    reading: Annotated[options.Given, _INPUT_OPTIONS],
    hardware: options.Hardware,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question about a text, or about every row of a file."""
    load_plugins(plugins)
    if (text is None) == (input is None):
        raise InputError("Give either a CONTEXT to read or --input FILE.")
    output = None if output == Path("-") else output
    if output and input is None:
        raise InputError("--output goes with --input. To save one answer, redirect standard output.")
    folder = ModelFolder(model)
    history = folder.read(folder.history)
    with listening() as listener:
        if input is None:
            history.question(question, task)
            if os.path.isfile(str(text)):  # noqa: PTH113 (any text may be given, and this never raises)
                say(f"Answering about the words {text!r}. To answer the rows of that file, use --input.")
            text = sys.stdin.read().strip() if text == "-" else str(text)
            [answer] = open_learner(model, listener, **hardware).ask_many(
                [text], question=question, task=task, top=top, abstain=abstain
            )
            _show_answer(answer, as_json)
            return
        rows = partial(rows_to_ask, history, input, question, task, **reading)
        shape = survey(rows(note=say), input, output, history, task)
        answer_all = partial(open_learner(model, listener, **hardware).ask_many, task=task, top=top, abstain=abstain)
        answer_file(rows(), shape, answer_all, output, as_json, reading.get("separator"), listener)
    if output:
        say(f"Rows answered: {shape.rows:,}, in {output}.")


def evaluate(
    model: options.Model,
    tasks: Annotated[
        list[str] | None, Argument(metavar="TASK", help="Benchmarks, files or learned tasks. Default: all learned.")
    ] = None,
    split: Annotated[str, Option(help="dev or test.")] = "test",
    test_limit: Annotated[int | None, Option(help="Score a seeded subset of this size.")] = None,
    *,
    reading: Annotated[options.Given, options.reading(without=["test", "train_on_all"])],
    hardware: options.Hardware,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Score the model. A file is scored whole; a learned task's name means its test examples."""
    load_plugins(plugins)
    folder = ModelFolder(model)
    history = folder.read(folder.history)
    read_anew = {task.name for task in history.tasks if task.benchmark and benchmark_named(task.name)}
    own = {task.name for task in history.tasks if task.name not in read_anew and not Path(task.name).is_file()}
    if reading and own.issuperset(tasks or ()):
        raise InputError(
            f"--{next(iter(reading)).replace('_', '-')} is for a file, and a learned task is scored as it was learned. "
            "Give the file as TASK, or leave the option out."
        )
    wanted = [
        one if one in own else read_tasks([one], reading, history, data_dir, hold_out=False)[0] for one in tasks or ()
    ]
    with listening() as listener:
        learner = open_learner(model, listener, data_dir=data_dir, **hardware)
        result = learner.evaluate(*wanted, split=split, test_limit=test_limit)
    for gone in (task for task, score in result.scores.items() if score is None):
        say(f"{gone} has no test data, or its file is gone or changed. Give a file to score it on.")
    if as_json:
        reports = {task: report.model_dump() for task, report in result.label_reports.items()}
        details = {
            "label_reports": reports,
            "field_reports": {
                task: {name: one.model_dump() for name, one in own.items()}
                for task, own in result.field_reports.items()
            },
            "question_scores": result.question_scores,
            "weights_alone": result.weights_alone,
            "coverage": {task: covered.model_dump() for task, covered in result.coverage.items()},
        }
        print_json({"scores": result.scores, "mean": result.mean, **details})
        return
    mean = [("mean", result.mean)] if len(result.scores) > 1 else []
    alone = result.weights_alone
    rows = [
        (task, score, result.coverage.get(task, ""), *[alone.get(task, "")] * bool(alone))
        for task, score in result.scores.items()
    ]
    out.print(table(["Task", "Score", "Covers", *["Weights alone"] * bool(alone)], [*rows, *mean]))
    for task, scores in result.question_scores.items():
        out.print("", table(["Question", "Score"], scores.items(), f"{task}, by question"))
    for task, report in result.label_reports.items():
        _show_labels(task, report)
    for task, fields in result.field_reports.items():
        rows = [(name, one.precision, one.recall, one.values) for name, one in fields.items()]
        out.print("", table(["Field", "Precision", "Recall", "Values"], rows, f"{task}, by field"))


def replay(
    model: options.Model,
    count: Annotated[int, Option("-n", "--count", min=1, help="How many samples.")] = 10,
    task: Annotated[str | None, Option(help="Only this task.")] = None,
    seed: Annotated[int, Option(help="Another seed gives other samples.")] = 0,
    *,
    hardware: options.Hardware,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Show samples of what the model remembers."""
    load_plugins(plugins)
    with listening() as listener:
        samples = open_learner(model, listener, **hardware).replay(count, task=task, seed=seed)
    if len(samples) < count:
        say(f"Well-formed samples: only {len(samples)} of the {count} asked for.")
    rows = [(s.task, s.example.question, s.example.context, s.example.answer) for s in samples]
    if as_json:
        for row in rows:
            print_json(dict(zip(("task", "question", "context", "answer"), row, strict=True)))
    elif rows:
        out.print(table(["Task", "Question", "Context", "Answer"], rows))


def open_learner(model: Path, listener: Listener, **where: Any) -> "Learner":
    # A wrong folder is refused before the wait for torch.
    ModelFolder(model)
    from askfirst.learner import Learner

    return Learner.open(model, listener=listener, **where)


def _show_answer(answer: Answer, as_json: bool) -> None:
    if as_json:
        print_json(with_input(answer))
        return
    print("null" if answer.answer is None else "\n".join(map(visible, answer.answer.split("\n"))))
    familiarity = "" if answer.familiarity is None else f"; familiarity: {answer.familiarity:.2f}"
    say(f"Confidence: {answer.confidence:.2f}{familiarity}")
    if answer.field_confidence:
        say("By field: " + ", ".join(f"{name} {own:.2f}" for name, own in answer.field_confidence.items()))
    if answer.top:
        out.print(table(["Answer", "Confidence"], [(label, f"{confidence:.3f}") for label, confidence in answer.top]))


def _show_labels(task: str, report: LabelReport) -> None:
    out.print("", table(["Label", "Recall"], report.recall.items(), f"{task}: macro-F1 {report.macro_f1:.1f}"))
    if UNKNOWN in report.recall:
        say(f"{UNKNOWN} stands for answers in the file that are not among the task's labels; `inspect` lists them.")
    if report.confusions:
        out.print("", table(["True label", "Answered", "Times"], report.confusions[:5]))
