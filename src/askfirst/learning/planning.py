"""What a call to `learn` will do, settled and checked before any long work."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from askfirst.data import METRICS, Task
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records import History, TaskRecord
from askfirst.records.describe import check_extension, describe, known_after
from askfirst.records.relabel import relabel_task, respelled, taught_again
from askfirst.records.settings import FIXED, Settings, fingerprint
from askfirst.store.folder import ModelFolder
from askfirst.training.part import StagePlan


def settle(history: History, changes: Mapping[str, Any]) -> Settings:
    """The model's settings with `changes`, which may not touch what was fixed by its first stage."""
    old, changes = history.settings, dict(changes)
    for name in changes.keys() & {"base", "encoder"}:
        folder = Path(os.path.expanduser(changes[name]))  # noqa: PTH111 (never raises)
        if ModelFolder.is_at(folder):
            raise InputError(
                f"{folder} is an askfirst model. Learn into it or a copy of it, or export it to get a base."
            )
        changes[name] = str(folder.resolve()) if folder.is_dir() else str(changes[name])
    if changes.get("base", old.base) != old.base:
        changes.setdefault("revision", None)
    if changes.get("method", old.method) != old.method:
        changes = {"lm_weight": None, "rq_weight": None} | changes
    new = old.updated(changes)
    recipe_for(new)
    for name in FIXED if history.has_weights else ():
        if getattr(new, name) != getattr(old, name):
            raise InputError(
                f"This model's {name} is {getattr(old, name)!r} and cannot become {getattr(new, name)!r}. "
                "Leave the option out, or learn into a new folder."
            )
    if new.min_retention and new.min_retention <= 1:
        raise InputError(f"--min-retention runs from 0 to 100. For that share, give {100 * new.min_retention:g}.")
    if new.min_retention and not new.probes and recipe_for(new).trains:
        raise InputError("--min-retention needs probes. Use --probes, or --min-retention 0.")
    return new


def pinned(history: History, changes: Mapping[str, Any], trust_remote_code: bool) -> Settings:
    """As `settle`, with the base's exact revision, so that a later change on the hub cannot reach the model."""
    asked = settle(history, {name: value for name, value in changes.items() if name != "revision"})
    if not recipe_for(asked).trains or (history.has_weights and not changes.get("revision")):
        return settle(history, changes)
    from askfirst.lm.engine.loading import exact_revision

    revision = asked.updated({"revision": changes.get("revision", asked.revision)}).revision
    return settle(history, {**changes, "revision": exact_revision(asked.base, revision, trust_remote_code)})


def for_its_base(settings: Settings, trust_remote_code: bool, listener: Listener) -> Settings:
    """The settings of new weights that were given no format. A chat model gets `chat`, if the method keeps a base."""
    from askfirst.lm.engine.loading import has_chat_template

    if settings.format == "chat" or recipe_for(settings).keep_base:
        if has_chat_template(settings.base, settings.revision, trust_remote_code):
            listener(Note(f"{settings.base} is a chat model, so it keeps its own format. --format changes that."))
            settings = settings.updated({"format": "chat"})
        elif settings.format == "chat":
            settings = settings.updated({"format": None})
    return with_format(settings)


def plan(
    history: History, settings: Settings, tasks: Sequence[Task], again: bool, listener: Listener
) -> list[StagePlan]:
    """A stage for each task, less those whose data was learned before or by an interrupted run of this very call."""
    if not tasks:
        raise InputError("There is no task to learn. Give at least one.")
    for metric, owner in [*((t.metric, t.name) for t in tasks), *((t.metric, t.name) for t in history.tasks)]:
        if metric not in METRICS:
            raise InputError(
                f"{owner} is scored by {metric!r}, which is unknown here. Load the plug-in that defines it."
            )
    for task in tasks:
        task.split("train")
    recipe = recipe_for(settings)
    if recipe.joint and len({task.name for task in tasks}) < len(tasks):
        raise InputError("Two of the tasks have one name, and this method learns them at once. Join or rename them.")

    whole, tasks = tasks, [task.subset(settings.limit, settings.test_limit, settings.seed) for task in tasks]
    for full, task in zip(whole, tasks, strict=True):
        if len(task.train) < len(full.train):
            sizes = f"{len(task.train):,} of {len(full.train):,}"
            listener(Note(f"{task.name}: training on {sizes} examples. The limit stays until you give --limit 0."))
    wanted, stages = [recipe.stage(group, settings) for group in recipe.groups(tasks)], list[StagePlan]()
    recipe.check(list({task.name: task for task in reversed(tasks)}.values()), taught_again(history.tasks, tasks))
    request = fingerprint(settings, [stage.digests for stage in wanted], [task.name for task in tasks])
    last = history.stages[-1].request if history.stages else None
    finished = last[1] if last and last[0] == request and last[1] < last[2] else 0
    learned = {one: f"on {stage.date[:10]} as {stage.task}" for stage in history.stages for one in stage.digests}
    counted = {pair for stage in history.stages for pair in zip(stage.tasks, stage.digests, strict=True)}
    for place, stage in enumerate(wanted, 1):
        if place <= finished or (not again and all(one in learned for one in stage.digests)):
            names, when = " and ".join(map(_with_file, stage.tasks)), learned[stage.digests[0]]
            listener(Note(f"Skipping {names}: the same data was learned {when}. Use --again to repeat it."))
            continue
        data = {(task.name, one) for task, one in zip(stage.tasks, stage.digests, strict=True)}
        number, repeated = len(history.stages) + len(stages), {name for name, _ in data & counted}
        stages.append(replace(stage, number=number, request=(request, place, len(wanted)), repeated=repeated))
        learned |= dict.fromkeys(stage.digests, "earlier in this run")
        counted |= data
    if stages and recipe.joint and history.has_weights:
        raise InputError(
            f"{settings.method} learns all its tasks at once, into a new model. Use a new folder, or another --method."
        )
    if stages:
        stages[-1] = replace(stages[-1], request=(request, len(wanted), len(wanted)))
    return stages


def relabelled(stages: Sequence[StagePlan], known: Sequence[TaskRecord], listener: Listener) -> list[StagePlan]:
    """The stages with their data under today's labels, refused if that cannot extend the tasks known by then."""
    ready = []
    for stage in stages:
        known = taught_again(known, stage.tasks)
        ready.append(replace(stage, tasks=[_relabelled(task, known, listener) for task in stage.tasks]))
        known = known_after(ready[-1].tasks, known)
    return ready


def _relabelled(given: Task, known: Sequence[TaskRecord], listener: Listener) -> Task:
    record = next((old for old in known if old.name == given.name), None)
    # A new task spells its labels as the others of its question do, and has forgotten what they have.
    theirs = {label: 0 for old in known if old.question == given.question for label in old.all_labels}
    new = describe(given, known, repeated=False).model_copy(update={"labels": theirs, "set_labels": {}})
    given, changes = respelled(given, record or new)
    if changes:
        pairs = ", ".join(f"{old!r} as {now!r}" for old, now in list(changes.items())[:5]) + ", ..." * (
            len(changes) > 5
        )
        listener(Note(f"Labels of {given.name} that differ only in case are learned as one: {pairs}."))
    task = relabel_task(given, record or new)
    if not task.train:
        raise InputError(f"Every row of {task.name} has a retired or forgotten label. Give rows with other labels.")
    check_extension(given, known)
    if dropped := len(given.train) - len(task.train):
        listener(Note(f"{dropped} training rows of {task.name} have a retired or forgotten label and are left out."))
    return task


def _with_file(task: Task) -> str:
    path = task.source.path if task.source and not task.is_benchmark else None
    return f"{task.name} ({Path(path).name})" if path else task.name
