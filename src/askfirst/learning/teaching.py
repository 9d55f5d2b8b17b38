"""A call to `learn`, from its tasks and settings to its saved stages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from askfirst.answering.model import Model
from askfirst.data import Example, Task
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.learning.eval_sets import as_known
from askfirst.learning.folder_stages import FolderStages
from askfirst.learning.guard import Limits
from askfirst.learning.languages import check_readable, with_fitting_encoder
from askfirst.learning.loop import Checks, learn_stages
from askfirst.learning.planning import for_its_base, pinned, plan, relabelled
from askfirst.learning.remembering import prepare_memory
from askfirst.learning.splitting import splits_of
from askfirst.learning.workspace import Workspace
from askfirst.lm.engine.hardware import Runtime, keep_freed_memory
from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records import History, Probes, TaskRecord
from askfirst.records.relabel import change_labels, reused_names
from askfirst.records.settings import Settings
from askfirst.store.models import with_base
from askfirst.training.part import StagePlan


def teach(
    workspace: Workspace,
    tasks: Sequence[Task],
    changes: Mapping[str, Any],
    *,
    again: bool,
    rename: Mapping[str, str],
    retire: Collection[str],
    split: Collection[str],
    watch: Sequence[Task],
    shard: bool,
) -> None:
    """Learn the tasks in turn into the locked folder, with these `changes` to its settings."""
    history, runtime, listener = workspace.folder.history(), workspace.runtime, workspace.listener
    settings = pinned(history, changes, runtime.trust_remote_code)
    if trains := recipe_for(settings).trains:
        settings = (
            with_format(settings) if settings.format else for_its_base(settings, runtime.trust_remote_code, listener)
        )
    chose_encoder = "encoder" in changes
    if recipe_for(settings).remembers and not chose_encoder and not history.stages:
        settings = with_fitting_encoder(settings, tasks, listener)
    stages = plan(history, settings, tasks, again, listener)
    known = change_labels(history.tasks, [task.name for task in tasks], rename, retire)
    if not stages:
        _nothing_to_learn(workspace, history, settings, known)
        return
    for warning in reused_names(history.tasks, rename):
        listener(Note(warning))
    stages = relabelled(stages, known, listener)
    splits = splits_of(split, stages[0], known)
    watched = [as_known(task.subset(None, settings.test_limit, settings.seed), "test", known) for task in watch]
    runtime = _sharded(runtime, stages, known) if shard else runtime
    listener(Note(f"Running on {runtime.described(trains or history.has_weights)}."))
    keep_freed_memory(not shard)
    workspace.folder.check_present()
    model = workspace.take_model(runtime) if history.stages else Model(settings, runtime)
    model.configure(settings)
    if trains and not model.weights:
        with_base(model, listener)
    model.revise_tasks(known)
    _check_ahead(model, history, stages, workspace.folder.probes(), listener)
    for stage in () if chose_encoder else stages:
        check_readable(model, stage)
    checks = Checks(True, settings.probes, Limits.of(settings, changes.get("min_retention") == 0), watched=watched)
    learn_stages(stages, FolderStages(workspace, model, splits), checks, listener)
    workspace.put_back(model)


def _sharded(runtime: Runtime, stages: Sequence[StagePlan], known: Sequence[TaskRecord]) -> Runtime:
    if runtime.processes.size == 1:
        raise InputError(
            "--shard divides the weights among several processes, and there is one. "
            "Start askfirst with `torchrun --nproc-per-node N -m askfirst`, or leave it out."
        )
    if whole := [part.state_name for stage in stages for part in stage.acting if not part.can_be_sharded]:
        raise InputError(
            f"{stages[0].settings.method} cannot be sharded, as its part {whole[0]} needs whole weights. "
            "Leave out --shard, or use another --method."
        )
    names = {task.name for task in known} | {task.name for stage in stages for task in stage.tasks}
    return replace(runtime, sharded_for=len(names))


def _nothing_to_learn(workspace: Workspace, history: History, settings: Settings, known: list[TaskRecord]) -> None:
    if known != history.tasks:
        raise InputError(
            "Labels change only while learning, and this data was already learned. "
            "Add --again, or make the change with the next file."
        )
    if settings != history.settings:
        workspace.listener(Note("Settings are saved only with a stage, so give these again with the next."))
    if not settings.probes:
        workspace.runtime.processes.on_main(workspace.folder.drop_generated)


def _check_ahead(
    model: Model, history: History, stages: Sequence[StagePlan], probes: Probes, listener: Listener
) -> None:
    """Refuse or point out now what would otherwise be found hours from now."""
    settings, weights = model.settings, model.weights
    for stage in stages:
        prepare_memory(model, stage)
        if stage.trains and weights:
            rows = (row for task in stage.tasks for row in task.train + task.test)
            weights.encode([Example(row.question, "", row.answers) for row in rows])
    if weights and not history.has_weights and weights.tokenizer.chat_template and not settings.stays_chat:
        listener(
            Note(f"{settings.base} is a chat model. With --format chat, the default method would keep its skills.")
        )
    for task in model.tasks if settings.min_retention else ():
        if not probes.get(task.name) and not (model.memory and model.memory.knows_of(task)):
            listener(Note(f"{task.name} has no probes, so --min-retention can guard it only by its test rows."))
