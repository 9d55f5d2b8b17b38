"""The `learn` command."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from askfirst.basics.toml_files import read_toml
from askfirst.cli import options
from askfirst.cli.display import listening, out, print_json, say, score_matrix
from askfirst.cli.option_groups import OptionGroup
from askfirst.cli.reading import read_tasks
from askfirst.errors import InputError
from askfirst.learning.planning import settle
from askfirst.methods.plugins import load_plugins
from askfirst.methods.recipes import RECIPES
from askfirst.records import FOR_RESUMING, History
from askfirst.records.settings import FIXED_PANEL, GUARD_PANEL, TRAINING_PANEL, Settings
from askfirst.store.folder import ModelFolder

_fixed, _training, _guard = (
    partial(Option, rich_help_panel=panel) for panel in (FIXED_PANEL, TRAINING_PANEL, GUARD_PANEL)
)
_SETTINGS = OptionGroup(Settings, helps={"method": f"One of {', '.join(RECIPES)}. Default: {{default}}."})


def learn(
    model: options.Model,
    tasks: Annotated[list[str], Argument(metavar="TASK", help="Benchmarks, data files or TOML files, in order.")],
    *,
    given: Annotated[options.Given, _SETTINGS],
    lora: Annotated[bool, _fixed("--lora", help="Train low-rank adapters, not every weight.")] = False,
    lora_rank: Annotated[int | None, _fixed(help="The adapters' rank; implies --lora. Default: 16.")] = None,
    config: Annotated[Path | None, _training(help="A TOML file of settings. Options override it.")] = None,
    again: Annotated[bool, _guard("--again", help="Learn data that was learned before.")] = False,
    rename: Annotated[list[str] | None, _guard(metavar="OLD=NEW", help="A label has a new name. Repeatable.")] = None,
    retire: Annotated[
        list[str] | None, _guard(metavar="LABEL", help="A label that is no longer given. Repeatable.")
    ] = None,
    split: Annotated[
        list[str] | None,
        _guard(metavar="LABEL", help="A label whose old rows no longer count, as this file divides it. Repeatable."),
    ] = None,
    watch: Annotated[
        list[str] | None, _guard(metavar="TASK", help="A task to score before and after each stage. Repeatable.")
    ] = None,
    shard: Annotated[bool, Option("--shard", help="Under torchrun, divide the weights among the processes.")] = False,
    reading: options.Reading,
    hardware: options.Hardware,
    data_dir: options.DataDir = None,
    plugins: options.Plugins = None,
    track: Annotated[
        list[str] | None, Option(metavar="NAME", help="Log to tensorboard, or another of Accelerate's trackers.")
    ] = None,
    track_dir: Annotated[Path, Option(help="Where trackers write.")] = Path("runs"),
    as_json: options.Json = False,
) -> None:
    """Create MODEL or add to it, learning each TASK in turn."""
    load_plugins(plugins)
    changes, renames = _configured(config) | given, _renames(rename or ())
    if lora or lora_rank:
        changes["lora"] = lora_rank or True
    exists, folder_existed = ModelFolder.is_at(model), model.exists()
    if not exists and "WORLD_SIZE" not in os.environ:
        ModelFolder.check_vacant(model)
    history = ModelFolder(model).history() if exists else History(settings=Settings())
    # A branch or tag can be compared with the stored commit only by asking the hub, which the Learner does.
    settings = settle(history, {key: value for key, value in changes.items() if key != "revision"})
    loaded = read_tasks(tasks, reading, history, data_dir)

    from askfirst.cli.tracking import tracking
    from askfirst.learner import Learner

    with listening() as listener, ExitStack() as stack:
        if track:
            tracked = tracking(track, track_dir, model.resolve().name, settings, hardware["device"], listener)
            listener = stack.enter_context(tracked)
        where: dict[str, Any] = hardware | {"data_dir": data_dir, "listener": listener}
        learner = Learner.open(model, **where) if exists else Learner.create(model, **where, **changes)
        try:
            result = learner.learn(
                *loaded,
                again=again,
                rename=renames,
                retire=retire or (),
                split=split or (),
                watch=watch or (),
                shard=shard,
                **changes,
            )
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and options.is_first_process():
                say(
                    "Interrupted. Every finished stage is saved, and the same command goes on from the last checkpoint."
                )
            if not exists and options.is_first_process():
                with suppress(InputError):
                    ModelFolder(model).discard_if_empty(keep_folder=folder_existed)
            raise
    if as_json:
        stages = [stage.model_dump(mode="json", exclude=FOR_RESUMING) for stage in result.stages]
        print_json({"scores": result.scores, "mean": result.mean, "stages": stages})
    else:
        out.print(score_matrix(learner.history.stages))


def _configured(config: Path | None) -> dict[str, Any]:
    """The settings that the file names, and no others: the rest stay as the model has them."""
    changes = {key.replace("-", "_"): value for key, value in (read_toml(config) if config else {}).items()}
    try:
        Settings().updated(changes)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    return changes


def _renames(pairs: Sequence[str]) -> dict[str, str]:
    renames = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.partition("="))
        if not old or not new or old in renames:
            raise InputError(f"Cannot use --rename {pair!r}. Write OLD=NEW, once for each old label.")
        renames[old] = new
    return renames
