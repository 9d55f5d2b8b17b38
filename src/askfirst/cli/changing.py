"""The commands that change a model without a data file: `forget`, `rename` and `rebase`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from askfirst.cli import options
from askfirst.cli.asking import open_learner
from askfirst.cli.display import listening, out, print_json, say, table
from askfirst.cli.option_groups import OptionGroup
from askfirst.methods.plugins import load_plugins
from askfirst.records.settings import Settings
from askfirst.store.folder import ModelFolder

_Hardware = Annotated[options.Given, options.hardware(without=["precision"])]
# These have another meaning or default than in `learn`.
_REBASE_HELP = {
    "base": "The new base's hub name or folder. Default: the model's own.",
    "revision": "The new base's branch, tag or commit.",
    "format": "bqca, bcqa or chat. Default: the model's own.",
    "epochs": "Default: from the number of examples.",
    "lr": "The learning rate. Default: the model's own.",
    "limit": "Write at most this many examples of each task; 0 for no limit.",
    "min_retention": "Refuse an agreement below this, 0 to 100. Default: 50. 0 accepts any.",
}
_REBASE_SETTINGS = OptionGroup(
    Settings, only=[*_REBASE_HELP, "keep_base", "shortcuts"], helps=_REBASE_HELP, panels=False
)


def forget(
    model: options.Model,
    label: Annotated[
        str | None, Option("--label", "--field", help="The label or field to forget, in every task or only in --task.")
    ] = None,
    task: Annotated[str | None, Option(help="The task to forget, or the one to forget --label in.")] = None,
    purge: Annotated[bool, Option("--purge", help="Delete the older versions too. This cannot be undone.")] = False,
    *,
    hardware: _Hardware,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
) -> None:
    """Take a label or a task out of the model's memory, replay and answers. The weights are not untaught."""
    load_plugins(plugins)
    with listening() as listener:
        learner = open_learner(model, listener, data_dir=data_dir, **hardware)
        before = {one.name: one.all_labels for one in learner.history.tasks}
        learner.forget(label=label, task=task, purge=purge)
    for changed in (one for one in learner.history.tasks if label and one.all_labels != before[one.name]):
        say(f"{'Fields' if changed.fields else 'Labels'} left in {changed.name}: {len(changed.all_labels)}.")
    can_undo = len(ModelFolder(model).versions) > 1
    say("Forgotten. `askfirst undo` brings it back." if can_undo else "Forgotten, and the older versions are deleted.")


def rename(
    model: options.Model,
    old: Annotated[str, Argument(metavar="OLD", help="A task's name, or a label's.", show_default=False)],
    new: Annotated[str, Argument(metavar="NEW", help="Its new name.", show_default=False)],
    label: Annotated[
        bool, Option("--label", "--field", help="Rename a label or a field. If NEW is one too, the two merge.")
    ] = False,
    task: Annotated[str | None, Option(help="The task to rename the label in. Default: every task.")] = None,
    *,
    hardware: _Hardware,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
) -> None:
    """Rename a task, or rename or merge a label."""
    load_plugins(plugins)
    with listening() as listener:
        learner = open_learner(model, listener, data_dir=data_dir, **hardware)
        merges = label and any(
            {old, new} <= one.all_labels.keys() for one in learner.history.tasks if task in (None, one.name)
        )
        learner.rename(old, new, label=label, task=task)
    say(
        f"{old} is merged into {new}. Only `askfirst undo` parts them again."
        if merges
        else f"{old} is now called {new}."
    )


def rebase(
    model: options.Model,
    new: Annotated[Path, Argument(metavar="NEW", help="A new or empty folder.", show_default=False)],
    *,
    changes: Annotated[options.Given, _REBASE_SETTINGS],
    lora_rank: Annotated[int, Option(min=0, help="Train adapters of this rank, and not every weight.")] = 0,
    hardware: options.Hardware,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Move every task to another base, with no data. MODEL is not changed."""
    load_plugins(plugins)
    folder = ModelFolder(model)
    stages = folder.read(folder.history).stages
    with listening() as listener:
        learner = open_learner(model, listener, data_dir=data_dir, **hardware)
        moved = learner.rebase(new, lora=lora_rank, **changes).history.stages[-1]
    agreement, before = {name: found.estimate for name, found in moved.retention.items()}, stages[-1].scores
    if as_json:
        print_json({"agreement": agreement, "old_scores": before, "scores": moved.scores})
        return
    rows = [(name, agreement.get(name), before.get(name), moved.scores.get(name)) for name in moved.scores | agreement]
    out.print(table(["Task", "Agreement", "Old score", "New score"], rows))
    say(f"The new model is in {new}. Agreement is that of its weights, and a score includes the label memory.")
