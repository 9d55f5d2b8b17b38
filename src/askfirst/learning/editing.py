"""`forget` and `rename`: a stage that changes what a model knows of its tasks, and trains nothing."""

import time
from itertools import pairwise

from askfirst.answering.answerer import Answerer
from askfirst.answering.scoring import evaluate
from askfirst.errors import InputError
from askfirst.events import Note
from askfirst.learning.workspace import Workspace, stage_record
from askfirst.lm.layout import task_token
from askfirst.methods.recipes import recipe_for
from askfirst.records import History, TaskRecord, tombstone
from askfirst.records.editing import FORGET, Edit, names_of, task_tombstone
from askfirst.records.purging import Purge
from askfirst.store.folder import ModelFolder
from askfirst.training.stage import stage_facts, with_room_for_new_names


def forgetting(folder: ModelFolder, label: str | None, task: str | None, *, purge: bool) -> tuple[Edit, Purge | None]:
    """What `forget` changes. A purge also finishes the job for a name that was taken out before."""
    history, before = folder.history(), _before_forgetting(folder) if purge else []
    marks = {mark for stage in history.stages for mark in stage.forgot} if purge else set()
    if label is not None:
        meant = history.tasks if task is None else [history.task(task)]
        owners = [one for one, _ in before if label in (*one.all_labels, *one.retired)]
        former = {name for one in owners for name in names_of(label, one)}
        was_known = former or tombstone(label) in marks or (purge and any(one.has_forgotten(label) for one in meant))
        is_known = any(label in (*one.all_labels, *one.retired) for one in meant)
        edit = (
            Edit(FORGET, history.tasks) if was_known and not is_known else Edit.forgetting_label(history, label, task)
        )
        names = {label, *former, *edit.labels}.difference(*(one.all_labels for one in edit.tasks))
    elif task is not None:
        was_known = task_tombstone(task) in marks or any(one.name == task and is_gone for one, is_gone in before)
        is_known = any(one.name == task for one in history.tasks)
        edit = Edit(FORGET, history.tasks) if was_known and not is_known else Edit.forgetting_task(history, task)
        names = {task}
    else:
        raise InputError("There is nothing to forget. Give --label or --task.")
    return edit, Purge(names) if purge else None


def _before_forgetting(folder: ModelFolder) -> list[tuple[TaskRecord, bool]]:
    """The tasks that a kept version's `forget` changed, as they were before, each with whether it went whole."""
    return [
        (task, all(task.name != one.name for one in after.tasks))
        for before, after in pairwise(map(folder.history, folder.versions))
        if after.stages[-1].task == FORGET
        for task in before.tasks
        if task not in after.tasks
    ]


def save_edited(workspace: Workspace, edit: Edit, purge: Purge | None = None) -> None:
    """Change the locked folder's current model, score it, and save it as a new version."""
    started, folder, listener, finder = time.monotonic(), workspace.folder, workspace.listener, workspace.eval_sets
    history, model = folder.history(), workspace.take_model()
    plan = recipe_for(history.settings).stage([], history.settings, len(history.stages))
    edited = History(settings=history.settings, tasks=edit.tasks, stages=list(map(edit.of_stage, history.stages)))
    probes, real = edit.of_probes(folder.probes()), edit.of_examples(folder.real_data())
    if purge:
        for note in purge.notes(edited):
            listener(Note(note))
        edited = purge.of_history(edited)
        count = sum(map(len, (*probes.values(), *real.values())))
        probes = {name: purge.of_rows(own, edited.task(name)) for name, own in probes.items()}
        real = {name: tuple(purge.of_rows(own, edited.task(name))) for name, own in real.items()}
        if lost := count - sum(map(len, (*probes.values(), *real.values()))):
            listener(Note(f"Probes and stored examples that spelt the name, and are deleted: {lost:,}."))
    if weights := model.weights:
        from askfirst.lm.engine.vocabulary import copy_meaning

        # A task's begin token goes with its place, so those after a forgotten task move up.
        for new, old in enumerate(task.slot for task in model.tasks if edit.name_of(task.name)):
            copy_meaning(weights.backbone.model, *map(weights.layout.token, (task_token(old), task_token(new))))
    model.revise_tasks([with_room_for_new_names(task, weights.layout) if weights else task for task in edited.tasks])
    if model.memory:
        model.memory.follow(edited.tasks, edit.name_of)

    finder.edited(edit, history.stages, edited.stages)
    scored = evaluate(
        Answerer(model, plan.answering), [finder.of(task, edited.stages) for task in model.tasks], listener
    )
    facts = stage_facts(plan, model.runtime, seconds=time.monotonic() - started)
    record = stage_record(facts, model, scored, task=edit.stage, forgot=sorted(edit.forgot))
    workspace.commit(model, [*edited.stages, record], probes, real, alone=purge is not None)
    workspace.put_back(model)
