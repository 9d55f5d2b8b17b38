"""The commands about a model folder: `info`, `undo` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from askfirst.cli import options
from askfirst.cli.asking import open_learner
from askfirst.cli.display import listening, out, print_json, say, score_matrix, stage_name, table, visible
from askfirst.errors import InputError
from askfirst.records import FOR_RESUMING, REBASE, TaskRecord, duration
from askfirst.store.folder import ModelFolder

_SHOWN_LABELS = 12
_TASK_DETAILS = {
    "name",
    "question",
    "questions",
    "labels",
    "answer_kind",
    "set_labels",
    "fields",
    "renamed",
    "retired",
    "metric",
    "examples",
}


def info(model: options.Model, as_json: options.Json = False) -> None:
    """Show a model's settings, tasks and history."""
    folder = ModelFolder(model)
    history = folder.read(folder.history)
    folder.read(folder.check_present)
    settings = history.settings
    if as_json:
        content = history.model_dump(mode="json", exclude={"tasks": True, "stages": {"__all__": FOR_RESUMING}})
        facts = {
            "format_version": folder.format_version,
            "base": settings.base,
            "tasks": [task.name for task in history.tasks],
            "task_details": [task.model_dump(mode="json", include=_TASK_DETAILS) for task in history.tasks],
            "versions_kept": len(folder.versions),
        }
        print_json(content | facts)
        return
    baseless = history.stages and not history.has_weights
    always = {"method"} if baseless else {"method", "format", "begin", "objective"}
    shown = settings.model_dump(include=always, exclude_none=True)
    shown |= settings.model_dump(exclude={"base"}, exclude_defaults=True)
    listed = ", ".join(f"{key} {value}" for key, value in shown.items())
    out.print(visible(f"{'A label memory alone' if baseless else settings.base}: {listed}"))
    out.print(f"Folder format {folder.format_version}; versions kept: {len(folder.versions)}")
    if folder.unfinished.exists():
        out.print("A stage is under way or was interrupted; the same `learn` command goes on with it.")
    if not history.stages:
        out.print("It has learned nothing yet.")
        return
    tasks = [(t.name, t.examples, t.metric, _questions(t), _labels(list(t.all_labels))) for t in history.tasks]
    out.print("", table(["Task", "Examples", "Metric", "Question", "Labels"], tasks))
    stages = [
        (
            s.task,
            s.settings.method,
            s.date[:16].replace("T", " "),
            duration(s.seconds),
            ", ".join(f"{n} {c[:12]}" for n, c in s.checksums.items()),
        )
        for s in history.stages
    ]
    out.print("", table(["Stage", "Method", "Date (UTC)", "Took", "Files and SHA-256"], stages))
    out.print("", score_matrix(history.stages))
    names = list(history.stages[-1].scores)
    covered = [
        [stage_name(s, history.stages), *(s.coverage.get(n, "") for n in names)] for s in history.stages if s.coverage
    ]
    if covered:
        out.print("", table(["After", *names], covered, "What each score covers"))
    # `forget` and `rename` change no weights, so the estimates from before them stand.
    taught = next((stage for stage in reversed(history.stages) if stage.tasks or stage.epochs), history.stages[-1])
    if retention := taught.retention:
        rows = [(name, found.estimate, ", ".join(found.dead_labels)) for name, found in retention.items()]
        head = "Agreement with the old base" if taught.task == REBASE else "Estimated retention"
        out.print("", table(["Task", head, "Labels lost"], rows))


def undo(model: options.Model, as_json: options.Json = False) -> None:
    """Go back one stage. The version that it made is deleted."""
    folder = ModelFolder(model)
    with folder.locked():
        try:
            before = folder.history().stages
            undone = stage_name(before[-1], before) if before else None
        except InputError:
            # Undoing is the remedy for a version that cannot be read.
            undone = "a damaged stage"
        folder.undo()
        stages = folder.history().stages
    info(model, as_json)
    now = stage_name(stages[-1], stages)
    say(f"Undid {undone}. The model is as it was after {'learning ' * bool(stages[-1].tasks)}{now}.")


def export(
    model: options.Model,
    destination: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.", show_default=False)],
    hardware: Annotated[options.Given, options.hardware(only=["trust_remote_code"])],
) -> None:
    """Write the weights for Transformers and the label memory for ONNX Runtime, with a model card."""
    with listening() as listener:
        open_learner(model, listener, device="cpu", **hardware).export(destination)
    say(f"Exported to {destination}.")


def _questions(task: TaskRecord) -> str:
    return task.question or f"(varies) {' | '.join(task.questions)}".strip()


def _labels(labels: list[str]) -> str:
    more = len(labels) - _SHOWN_LABELS
    return ", ".join(labels[:_SHOWN_LABELS]) + (f" and {more} more" if more > 0 else "")
