"""The `learn` command."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from askfirst.basics.toml_files import read_toml
from askfirst.cli import options
from askfirst.cli.display import listening, out, print_json, say, score_matrix
from askfirst.cli.reading import read_tasks
from askfirst.errors import InputError
from askfirst.learning.planning import settle
from askfirst.methods.plugins import load_plugins
from askfirst.methods.recipes import RECIPES
from askfirst.records import FOR_RESUMING, History
from askfirst.records.settings import Settings
from askfirst.store.folder import ModelFolder


def _in(panel: str) -> Any:
    def option(help: str, *names: str, default: str | None = None, metavar: str | None = None) -> Any:
        shown = f" Default: {getattr(Settings(), default)}." if default else ""
        return Option(*names, help=help + shown, metavar=metavar, rich_help_panel=panel, show_default=False)

    return option


_fixed = _in("Fixed when the model is created")
_training = _in("Training (kept for later stages)")
_memory = _in("Memory (kept for later stages)")
_care = _in("Labels and the forgetting guard")


def learn(
    context: Context,
    model: options.Model,
    tasks: Annotated[list[str], Argument(metavar="TASK", help="Benchmarks, data files or TOML files, in order.")],
    base: Annotated[str | None, _fixed("A model's hub name or folder.", default="base")] = None,
    revision: Annotated[str | None, _fixed("The base's branch, tag or commit.")] = None,
    format: Annotated[str | None, _fixed("bqca, bcqa or chat. Default: the method's.")] = None,
    begin: Annotated[
        str | None, _fixed("A begin token for each task, or gen for one in common.", default="begin")
    ] = None,
    objective: Annotated[str | None, _fixed("fused, or paper for the exact loss.", default="objective")] = None,
    lora: Annotated[bool, _fixed("Train low-rank adapters, not every weight.", "--lora")] = False,
    lora_rank: Annotated[int | None, _fixed("The adapters' rank; implies --lora. Default: 16.")] = None,
    method: Annotated[
        str | None,
        _training(f"One of {', '.join(RECIPES)}.", default="method"),
    ] = None,
    encoder: Annotated[str | None, _training("The label memory's sentence encoder.", default="encoder")] = None,
    gamma: Annotated[
        str | None,
        _training(
            "Samples replayed for each new example, 0 to 1. Default: auto, which is 0.2, or more for a small task.",
            metavar="SHARE",
        ),
    ] = None,
    keep_base: options.KeepBase = None,
    lm_weight: Annotated[float | None, _training("λ. Default: the method's.")] = None,
    rq_weight: Annotated[float | None, _training("η. Default: the method's.")] = None,
    epochs: Annotated[
        str | None,
        _training("Passes over each task. Default: auto, from its size and how fast it is learned.", metavar="N"),
    ] = None,
    shortcuts: options.Shortcuts = None,
    lr: Annotated[float | None, _training("The learning rate, which shortcuts multiply.", default="lr")] = None,
    batch_size: Annotated[int | None, _training("Examples a step, over all processes.", default="batch_size")] = None,
    seed: Annotated[int | None, _training("Decides all that is random.", default="seed")] = None,
    limit: Annotated[int | None, _training("Train on this many examples of each task; 0 for all.")] = None,
    test_limit: Annotated[int | None, _training("Score on this many examples of each task; 0 for all.")] = None,
    max_length: Annotated[int | None, _training("Tokens in an example.", default="max_length")] = None,
    token_budget: Annotated[int | None, _memory("Tokens in one pass; lower it to save memory.", metavar="N")] = None,
    gradient_checkpointing: Annotated[
        bool | None, _memory("Trade time for memory.", "--gradient-checkpointing/--keep-activations")
    ] = None,
    config: Annotated[Path | None, _training("A TOML file of settings. Options override it.")] = None,
    again: Annotated[bool, _care("Learn data that was learned before.", "--again")] = False,
    rename: Annotated[list[str] | None, _care("A label has a new name. Repeatable.", metavar="OLD=NEW")] = None,
    retire: Annotated[list[str] | None, _care("A label that is no longer given. Repeatable.", metavar="LABEL")] = None,
    min_retention: Annotated[float | None, _care("Refuse a stage that leaves a task below this, 0 to 100.")] = None,
    probes: Annotated[bool | None, _care("Keep generated probes for the guard. Default: keep.")] = None,
    keep_versions: Annotated[int | None, _care("Versions kept, the current one too.", default="keep_versions")] = None,
    watch: Annotated[
        list[str] | None, _care("A task to score before and after each stage. Repeatable.", metavar="TASK")
    ] = None,
    name: options.Name = None,
    question: options.Question = None,
    test: options.Test = None,
    metric: options.Metric = None,
    question_column: options.QuestionColumn = None,
    context_column: options.ContextColumn = None,
    answer_column: options.AnswerColumn = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    no_header: options.NoHeader = None,
    no_quoting: options.NoQuoting = None,
    lists: options.Lists = None,
    answers: options.Answers = None,
    train_on_all: options.TrainOnAll = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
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
    changes, renames = _changes(context.params, config), _renames(rename or ())
    exists, folder_existed = ModelFolder.is_at(model), model.exists()
    if not exists and "WORLD_SIZE" not in os.environ:
        ModelFolder.check_vacant(model)
    history = ModelFolder(model).history() if exists else History(settings=Settings())
    # A branch or tag can be compared with the stored commit only by asking the hub, which the Learner does.
    settings = settle(history, {key: value for key, value in changes.items() if key != "revision"})
    loaded = read_tasks(tasks, context.params, history)

    from askfirst.cli.tracking import tracking
    from askfirst.learner import Learner

    with listening() as listener, ExitStack() as stack:
        if track:
            listener = stack.enter_context(tracking(track, track_dir, model.resolve().name, settings, device, listener))
        where: dict[str, Any] = {"device": device, "precision": precision, "trust_remote_code": trust_remote_code}
        where |= {"data_dir": data_dir, "listener": listener}
        learner = Learner.open(model, **where) if exists else Learner.create(model, **where, **changes)
        try:
            result = learner.learn(
                *loaded, again=again, rename=renames, retire=retire or (), watch=watch or (), **changes
            )
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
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


def _changes(given: dict[str, Any], config: Path | None) -> dict[str, Any]:
    """The settings that the user named, and no others: the rest stay as the model has them."""
    changes = {key.replace("-", "_"): value for key, value in (read_toml(config) if config else {}).items()}
    try:
        Settings().updated(changes)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    changes |= {key: given[key] for key in Settings.model_fields if given.get(key) is not None and key != "lora"}
    if given["lora"] or given["lora_rank"]:
        changes["lora"] = given["lora_rank"] or True
    return changes


def _renames(pairs: Sequence[str]) -> dict[str, str]:
    renames = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.partition("="))
        if not old or not new or old in renames:
            raise InputError(f"Cannot use --rename {pair!r}. Write OLD=NEW, once for each old label.")
        renames[old] = new
    return renames
