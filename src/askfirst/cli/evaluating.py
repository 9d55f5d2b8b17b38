"""The `eval` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askfirst.cli import options
from askfirst.cli.asking import open_learner
from askfirst.cli.display import listening, out, print_json, say, table
from askfirst.cli.reading import read_tasks
from askfirst.data import LabelReport
from askfirst.data.benchmarks import benchmark_named
from askfirst.data.kinds.labels import UNKNOWN
from askfirst.errors import InputError
from askfirst.methods.plugins import load_plugins
from askfirst.store.folder import ModelFolder

if TYPE_CHECKING:
    from askfirst.learning.comparing import Comparison

_SHOWN_CHANGES, _SHOWN_CHARACTERS = 20, 200


def evaluate(
    model: options.Model,
    tasks: Annotated[
        list[str] | None, Argument(metavar="TASK", help="Benchmarks, files or learned tasks. Default: all learned.")
    ] = None,
    split: Annotated[str, Option(help="dev or test.")] = "test",
    test_limit: Annotated[int | None, Option(help="Score a seeded subset of this size.")] = None,
    version: Annotated[str | None, Option(help="Score this kept version, by its name or number.")] = None,
    all_versions: Annotated[bool, Option("--all-versions", help="Score every kept version on the same rows.")] = False,
    *,
    reading: Annotated[options.Given, options.reading(without=["test", "train_on_all"])],
    hardware: options.Hardware,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Score the model. A file is scored whole; a learned task's name means its test examples."""
    load_plugins(plugins)
    if version and all_versions:
        raise InputError("Both --version and --all-versions are given. Keep one of them.")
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
        if all_versions:
            _show_comparison(learner.compare(*wanted, split=split, test_limit=test_limit), as_json)
            return
        result = learner.evaluate(*wanted, split=split, test_limit=test_limit, version=version)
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
            "handover": {task: [one._asdict() for one in own] for task, own in result.handover.items() if own},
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
    for task, steps in result.handover.items():
        if len(steps) > 1:
            shares = [(f"{one.answered:.0f}%", one.score, f"{one.min_confidence:g}") for one in steps]
            out.print(
                "", table(["Answered", "Score", "--min-confidence"], shares, f"{task}, handing the rest to a person")
            )
    for task, report in result.label_reports.items():
        _show_labels(task, report)
    for task, fields in result.field_reports.items():
        rows = [(name, one.precision, one.recall, one.values) for name, one in fields.items()]
        out.print("", table(["Field", "Precision", "Recall", "Values"], rows, f"{task}, by field"))


def _show_labels(task: str, report: LabelReport) -> None:
    rows = [(label, report.precision.get(label), own, report.rows[label]) for label, own in report.recall.items()]
    out.print("", table(["Label", "Precision", "Recall", "Rows"], rows, f"{task}: macro-F1 {report.macro_f1:.1f}"))
    if UNKNOWN in report.recall:
        say(f"{UNKNOWN} stands for answers in the file that are not among the task's labels; `inspect` lists them.")
    if report.confusions:
        out.print("", table(["True label", "Answered", "Times"], report.confusions[:5]))


def _show_comparison(found: "Comparison", as_json: bool) -> None:
    changes = {"fixed": found.fixed, "broke": found.broke}
    if as_json:
        print_json({"versions": found.scores} | {name: [one._asdict() for one in own] for name, own in changes.items()})
        return
    tasks = list(next(iter(found.scores.values())))
    out.print(table(["Version", *tasks], ([name, *own.values()] for name, own in found.scores.items())))
    for name, own in changes.items() if len(found.scores) > 1 else ():
        rows = ((one.context[:_SHOWN_CHARACTERS], *one[2:]) for one in own[:_SHOWN_CHANGES])
        title = f"Rows that the newest version {name}: {len(own):,}" + " (--json has them all)" * bool(
            own[_SHOWN_CHANGES:]
        )
        out.print("", table(["Text", "True", "Before", "Now"], rows, title) if own else title)
