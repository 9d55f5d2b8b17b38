"""`forget` and `rename`: a stage that changes what a model knows of its tasks, and trains nothing."""

import time
from functools import partial
from itertools import pairwise

from askfirst.answering.answerer import last_recipe
from askfirst.answering.scoring import evaluate
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.learning.eval_sets import EvalSets
from askfirst.lm.engine.vocabulary import copy_meaning
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import task_token
from askfirst.memory.memory import Memory, with_task_names
from askfirst.methods.label_memory import MEMORY_STATE
from askfirst.records import History, StageRecord, tombstone
from askfirst.records.editing import FORGET, Edit, task_tombstone
from askfirst.records.purging import Purge
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import save_weights
from askfirst.training.part import Stage, StagePlan, answer_reviser
from askfirst.training.stage import stage_facts


def forgetting(folder: ModelFolder, label: str | None, task: str | None, *, purge: bool) -> tuple[Edit, Purge | None]:
    """What `forget` changes. A purge also finishes the job for a name that was taken out before."""
    history = folder.history()
    if label is not None:
        meant = history.tasks if task is None else [history.task(task)]
        is_gone = all(label not in (*one.all_labels, *one.retired) for one in meant)
        if purge and is_gone and any(tombstone(label) in one.forgotten for one in meant):
            edit = Edit(FORGET, history.tasks)
        else:
            edit = Edit.forgetting_label(history, label, task)
        names = {label, *edit.labels}.difference(*(one.all_labels for one in edit.tasks))
    elif task is not None:
        is_gone = all(one.name != task for one in history.tasks)
        if purge and is_gone and _was_forgotten(task, folder):
            edit = Edit(FORGET, history.tasks)
        else:
            edit = Edit.forgetting_task(history, task)
        names = {task}
    else:
        raise InputError("There is nothing to forget. Give --label or --task.")
    return edit, Purge(names) if purge else None


def _was_forgotten(task: str, folder: ModelFolder) -> bool:
    histories = list(map(folder.history, folder.versions))
    # Format 2 kept no tombstone of a task's name.
    return any(stage.forgot == task_tombstone(task) for stage in folder.history().stages) or any(
        after.stages[-1].task == FORGET and task in {one.name for one in before.tasks} - {t.name for t in after.tasks}
        for before, after in pairwise(histories)
    )


def save_edited(
    edit: Edit, purge: Purge | None, folder: ModelFolder, model: LanguageModel, eval_sets: EvalSets, listener: Listener
) -> None:
    """Change `model`, which is the locked folder's current one, score it, and save it as a new version."""
    started, history = time.monotonic(), folder.history()
    parts = last_recipe(model).parts
    # A task's begin token goes with its place, so those after a forgotten task move up.
    places = [task.slot for task in model.tasks if edit.name_of(task.name)]
    for new, old in enumerate(places if model.has_weights else ()):
        copy_meaning(model.backbone.model, *map(model.layout.token, (task_token(old), task_token(new))))
    model.tasks = edit.tasks
    if state := model.state.get(MEMORY_STATE):
        memory = Memory(with_task_names(state, edit.name_of), edit.tasks, model.settings.encoder, model.runtime)
        model.state[MEMORY_STATE] = memory.state()

    edited = History(settings=history.settings, tasks=edit.tasks, stages=list(map(edit.of_stage, history.stages)))
    probes, real = edit.of_probes(folder.probes()), edit.of_examples(folder.real_data())
    if purge:
        for note in purge.notes(edited):
            listener(Note(note))
        edited = purge.of_history(edited)
        probes = {name: purge.of_rows(own, edited.task(name)) for name, own in probes.items()}
        real = {name: tuple(purge.of_rows(own, edited.task(name))) for name, own in real.items()}
    eval_sets.edited(edit, history.stages, edited.stages)
    to_score = [eval_sets.of(task, edited.stages) for task in edited.tasks]
    scored = evaluate(model, to_score, listener, answer_reviser(parts, model))
    facts = stage_facts(Stage(StagePlan([], history.settings, parts), model), seconds=time.monotonic() - started)
    record = StageRecord(
        **dict(facts) | {"task": edit.stage},
        checksums={},
        settings=history.settings,
        scores=scored.scores,
        coverage=scored.coverage,
        weights_alone=scored.weights_alone,
        forgot=edit.forgot,
    )
    edited = edited.model_copy(update={"stages": [*edited.stages, record]})
    model.runtime.processes.on_main(
        partial(folder.commit, edited, partial(save_weights, model), probes, real, alone=purge is not None)
    )
    folder.refresh()
