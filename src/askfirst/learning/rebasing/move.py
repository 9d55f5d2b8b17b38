"""The move itself: the new base is taught, compared with the old model and saved."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from askfirst.answering.answerer import Answerer, SavedAnswerer
from askfirst.answering.model import Model
from askfirst.answering.scoring import evaluate
from askfirst.basics.seeds import derive
from askfirst.data import Example, Task
from askfirst.data.words import words
from askfirst.errors import InputError, RetentionError
from askfirst.events import Listener, Note, StageFinished
from askfirst.learning.forecast import Forecast
from askfirst.learning.guard import USUAL_LEAST, Limits, agreement, below_limits, retention_remedy
from askfirst.learning.planning import for_its_base, pinned
from askfirst.learning.rebasing.examples import Writer, valid_examples
from askfirst.learning.workspace import Workspace, stage_record
from askfirst.lm.engine.hardware import keep_freed_memory
from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records import REBASE, History, Probe, Retention, weights_know
from askfirst.records.settings import Settings, fingerprint
from askfirst.store.folder import ModelFolder
from askfirst.store.models import with_base
from askfirst.training.part import Stage, with_state
from askfirst.training.stage import train_stage


def settings_of_move(
    old: Settings, changes: Mapping[str, Any], trust_remote_code: bool, listener: Listener
) -> Settings:
    """The new model's settings: the old one's, less those that belong to its weights, and with `changes`."""
    fresh = {"lora": 0, "epochs": None, "limit": None, "keep_base": None}
    new = pinned(History(settings=old), fresh | dict(changes), trust_remote_code)
    if not recipe_for(new).trains:
        raise InputError(f"{new.method} trains no weights. Learn a stage with another --method first.")
    if not changes.get("format") and new.base != old.base:
        new = for_its_base(new, trust_remote_code, listener)
    if (new := with_format(new)).format == "chat" and new.keep_base is None:
        return new.updated({"keep_base": old.keep_base})
    return new


def rebase(source: ModelFolder, old: SavedAnswerer, target: Workspace, settings: Settings, overridden: bool) -> None:
    """Fill the locked, empty `target` from `old`, which is the current version of `source`.

    Unless that is `overridden`, a new model that agrees too little with the old is refused.
    """
    probes, real, history, listener = source.probes(), source.real_data(), old.history, target.listener
    listener(Note(f"Running on {target.runtime}."))
    keep_freed_memory()
    # The records keep their counts, since the data counts as repeated, and take the new tokenizer's lengths.
    records = [task.model_copy(update={"longest_example": 0, "longest_answer": 0}) for task in history.tasks]
    new = Model(settings, target.runtime, records)
    if memory := old.model.memory:
        new.memory = replace(memory, encoder=copy(memory.encoder))
        new.configure(settings)
        new.memory.encoder.load()
    weights = with_base(new, listener).language_model
    with target.unfinished(fingerprint(settings, old.version), settings) as checkpointer:
        writer, known = Writer(old, settings, checkpointer, listener), weights_know(old.model.tasks)
        for task in known:
            writer.check(task)
        tasks = [writer.written(task) for task in known]
        # This is a first stage, in which nothing is old to the new base.
        plan = replace(recipe_for(settings).stage(tasks, settings), repeated={task.name for task in tasks})
        eval_sets = [target.eval_sets.of(task, history.stages) for task in history.tasks]
        asked = sum(len(one.examples) for one in eval_sets) + sum(len(task.test) for task in tasks)
        forecast = Forecast(listener, plan, [], pass_seconds=None, write=0, answer=asked)
        trained = train_stage(Stage(plan, weights, derive(settings.seed, "rebase"), {}, checkpointer, forecast)).record

        answerer = Answerer(new, replace(plan, number=len(history.stages)).answering)
        retention = {task.name: _agreement(answerer, task) for task in tasks}
        for part in with_state(plan.acting, weights.state):
            retention |= part.retention(weights)
        least = 0 if overridden else settings.min_retention or USUAL_LEAST
        _check(new, retention, Limits(least, by_default=not settings.min_retention))
        scored = evaluate(answerer, eval_sets, listener)
    record = stage_record(trained, new, scored, task=REBASE, tasks=[], retention=retention)
    # What was asked of the move alone must not bind a later `learn`.
    new.configure(settings.updated(history.settings.model_dump(include={"limit", "min_retention"}) | {"epochs": None}))
    probes = {name: _answered_anew(answerer, name, own) for name, own in probes.items() if settings.probes}
    target.commit(new, [*history.stages, record], probes, real)
    listener(StageFinished(record))


def _agreement(new: Answerer, task: Task) -> Retention:
    answers = [found.answer or "" for found in new.weights_alone(task.test)]
    return Retention(estimate=agreement(new.model.task(task.name), answers, task.test), probes=len(task.test))


def _check(new: Model, retention: Mapping[str, Retention], limits: Limits) -> None:
    if low := below_limits(new, retention, limits):
        raise RetentionError(
            f"The new model would keep {' and '.join(low)}, below --min-retention {limits.least:g}, so none is made. "
            f"Try {retention_remedy(low, 'more --epochs')}, a higher --limit or a larger --base. "
            "To accept the model as it is, add --min-retention 0."
        )


def _answered_anew(new: Answerer, name: str, old: Sequence[Probe]) -> list[Probe]:
    """A task's old probes, which were checked against the real rows, with the new weights' answers."""
    task = new.model.task(name)
    answered = valid_examples(new.weights_alone([Example(one.question, one.context, ("",)) for one in old]), task)
    # With the rows gone, only the words that have passed for common are known to be no one's name.
    texts = [*task.all_labels, *task.fields, *(text for probe in old for _, text in probe)]
    common = {word for text in texts for word in words(text)}
    kept = (one for one in answered if common.issuperset(words(one.answer)))
    return [Probe(question=one.question, context=one.context, answer=one.answer) for one in kept]
