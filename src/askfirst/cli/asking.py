"""The commands that use a model: `ask` and `replay`."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askfirst.cli import options
from askfirst.cli.answer_file import answer_file, survey
from askfirst.cli.display import listening, out, print_json, say, table, visible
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
    min_confidence: Annotated[
        float, Option(metavar="P", min=0, max=1, help="Give no answer of a confidence below P.")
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
    wanted: dict[str, Any] = {"task": task, "top": top, "abstain": abstain, "min_confidence": min_confidence}
    history = folder.read(folder.history)
    with listening() as listener:
        if input is None:
            history.question(question, task)
            if os.path.isfile(str(text)):  # noqa: PTH113 (any text may be given, and this never raises)
                say(f"Answering about the words {text!r}. To answer the rows of that file, use --input.")
            text = sys.stdin.read().strip() if text == "-" else str(text)
            [answer] = open_learner(model, listener, **hardware).ask_many([text], question=question, **wanted)
            _show_answer(answer, as_json)
            return
        rows = partial(rows_to_ask, history, input, question, task, **reading)
        shape = survey(rows(note=say), input, output, history, task)
        answer_all = partial(open_learner(model, listener, **hardware).ask_many, **wanted)
        answer_file(rows(), shape, answer_all, output, as_json, reading.get("separator"), listener)
    if output:
        say(f"Rows answered: {shape.rows:,}, in {output}.")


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
