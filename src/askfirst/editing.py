"""`forget` and `rename`: a stage that changes what a model knows of its tasks, and trains nothing."""

import time
from functools import partial

from askfirst.answerer import last_recipe
from askfirst.engine.vocabulary import copy_meaning
from askfirst.evaluation.scoring import evaluate
from askfirst.events import Listener
from askfirst.memory.memory import Memory, with_task_names
from askfirst.methods.label_memory import MEMORY_STATE
from askfirst.model.language_model import LanguageModel
from askfirst.model.layout import task_token
from askfirst.records import History, StageRecord
from askfirst.records.editing import Edit
from askfirst.store.eval_sets import EvalSets
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import save_weights
from askfirst.training.part import Stage, StagePlan, answer_reviser
from askfirst.training.stage import stage_facts


def save_edited(
    edit: Edit, folder: ModelFolder, model: LanguageModel, eval_sets: EvalSets, listener: Listener, *, purge: bool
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

    eval_sets.edited(edit)
    stages = list(map(edit.of_stage, history.stages))
    scored = evaluate(
        model, [eval_sets.of(task, stages) for task in edit.tasks], listener, answer_reviser(parts, model)
    )
    facts = stage_facts(Stage(StagePlan([], history.settings, parts), model), seconds=time.monotonic() - started)
    record = StageRecord(
        **dict(facts) | {"task": edit.stage},
        checksums={},
        settings=history.settings,
        scores=scored.scores,
        coverage=scored.coverage,
        weights_alone=scored.weights_alone,
    )
    edited = History(settings=history.settings, tasks=edit.tasks, stages=[*stages, record])
    probes, real = edit.of_probes(folder.probes()), edit.of_examples(folder.real_data())
    model.runtime.processes.on_main(
        partial(folder.commit, edited, partial(save_weights, model), probes, real, alone=purge)
    )
    folder.refresh()
