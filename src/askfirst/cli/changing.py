"""The commands that change a model without a data file: `forget`, `rename` and `rebase`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from askfirst.cli import options
from askfirst.cli.asking import open_learner
from askfirst.cli.display import listening, out, print_json, say, table
from askfirst.methods.plugins import load_plugins
from askfirst.store.folder import ModelFolder


def forget(
    context: Context,
    model: options.Model,
    label: Annotated[str | None, Option(help="The label to forget, in every task or only in --task.")] = None,
    task: Annotated[str | None, Option(help="The task to forget, or the one to forget --label in.")] = None,
    purge: Annotated[bool, Option("--purge", help="Delete the older versions too. This cannot be undone.")] = False,
    device: options.Device = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
) -> None:
    """Take a label or a task out of the model's memory, replay and answers. The weights are not untaught."""
    load_plugins(plugins)
    ModelFolder(model)
    with listening() as listener:
        learner = open_learner(context, listener)
        before = {one.name: one.all_labels for one in learner.history.tasks}
        learner.forget(label=label, task=task, purge=purge)
    for changed in (one for one in learner.history.tasks if label and one.all_labels != before[one.name]):
        say(f"Labels left in {changed.name}: {len(changed.all_labels)}.")
    can_undo = len(ModelFolder(model).versions) > 1
    say("Forgotten. `askfirst undo` brings it back." if can_undo else "Forgotten, and the older versions are deleted.")


def rename(
    context: Context,
    model: options.Model,
    old: Annotated[str, Argument(metavar="OLD", help="A task's name.", show_default=False)],
    new: Annotated[str, Argument(metavar="NEW", help="Its new name.", show_default=False)],
    device: options.Device = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
) -> None:
    """Rename a task. For a label, use `learn --rename`."""
    load_plugins(plugins)
    ModelFolder(model)
    with listening() as listener:
        open_learner(context, listener).rename(old, new)
    say(f"{old} is now called {new}.")


def rebase(
    context: Context,
    model: options.Model,
    new: Annotated[Path, Argument(metavar="NEW", help="A new or empty folder.", show_default=False)],
    base: Annotated[str | None, Option(help="The new base's hub name or folder. Default: the model's own.")] = None,
    revision: Annotated[str | None, Option(help="The new base's branch, tag or commit.")] = None,
    format: Annotated[str | None, Option(help="bqca, bcqa or chat. Default: the model's own.")] = None,
    lora_rank: Annotated[int, Option(min=0, help="Train adapters of this rank, and not every weight.")] = 0,
    epochs: Annotated[int | None, Option(min=1, help="Default: from the number of examples.")] = None,
    lr: Annotated[float | None, Option(help="The learning rate. Default: the model's own.")] = None,
    limit: Annotated[int | None, Option(help="Write at most this many examples of each task; 0 for no limit.")] = None,
    keep_base: options.KeepBase = None,
    shortcuts: options.Shortcuts = None,
    min_retention: Annotated[float | None, Option(help="Refuse an agreement below this, 0 to 100.")] = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Move every task to another base, with no data. MODEL is not changed."""
    load_plugins(plugins)
    folder = ModelFolder(model)
    stages = folder.read(folder.history).stages
    named = ("base", "revision", "format", "epochs", "lr", "limit", "keep_base", "shortcuts", "min_retention")
    changes: dict[str, Any] = {name: context.params[name] for name in named if context.params[name] is not None}
    with listening() as listener:
        moved = open_learner(context, listener).rebase(new, lora=lora_rank, **changes).history.stages[-1]
    agreement, before = {name: found.estimate for name, found in moved.retention.items()}, stages[-1].scores
    if as_json:
        print_json({"agreement": agreement, "old_scores": before, "scores": moved.scores})
        return
    rows = [(name, agreement.get(name), before.get(name), moved.scores.get(name)) for name in moved.scores | agreement]
    out.print(table(["Task", "Agreement", "Old score", "New score"], rows))
    say(f"The new model is in {new}. Agreement is that of its weights, and a score includes the label memory.")
