"""What a call to `learn` will do, settled and checked before any long work."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.method.recipes import recipe_for
from askfirst.records import History
from askfirst.settings import BOOKKEEPING, FIXED, Settings
from askfirst.store.folder import ModelFolder
from askfirst.tasks import METRICS, Task, digest


@dataclass(frozen=True)
class Step:
    """One stage to come. `tasks` are the subsets to learn, and `digests` those of their training data."""

    tasks: list[Task]
    digests: list[str]
    request: tuple[str, int, int]


def settle(history: History, changes: Mapping[str, Any]) -> Settings:
    """The model's settings with `changes`, which may not touch what was fixed by its first stage."""
    old, changes = history.settings, dict(changes)
    if "base" in changes:
        base = Path(os.path.expanduser(changes["base"]))  # noqa: PTH111 (never raises)
        if ModelFolder.is_at(base):
            raise InputError(f"{base} is an askfirst model. Learn into it or a copy of it, or export it to get a base.")
        changes["base"] = str(base.resolve()) if base.is_dir() else str(changes["base"])
        if changes["base"] != old.base:
            changes.setdefault("revision", None)
    if changes.get("method", old.method) != old.method:
        changes = {"lm_weight": None, "rq_weight": None} | changes
    new = old.updated(changes)
    for name in FIXED if history.stages else ():
        if getattr(new, name) != getattr(old, name):
            raise InputError(
                f"This model's {name} is {getattr(old, name)!r} and cannot become {getattr(new, name)!r}. "
                "Leave the option out, or learn into a new folder."
            )
    recipe_for(new)
    if new.min_retention and new.min_retention <= 1:
        raise InputError(f"--min-retention runs from 0 to 100. For that share, give {100 * new.min_retention:g}.")
    if new.min_retention and not new.probes:
        raise InputError("--min-retention needs probes. Use --probes, or --min-retention 0.")
    return new


def plan(history: History, settings: Settings, tasks: Sequence[Task], again: bool, listener: Listener) -> list[Step]:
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
    joint = recipe_for(settings).joint
    if joint and len({task.name for task in tasks}) < len(tasks):
        raise InputError("Two of the tasks have one name, and this method learns them at once. Join or rename them.")

    whole, tasks = tasks, [task.subset(settings.limit, settings.test_limit, settings.seed) for task in tasks]
    for full, task in zip(whole, tasks, strict=True):
        if len(task.train) < len(full.train):
            sizes = f"{len(task.train):,} of {len(full.train):,}"
            listener(Note(f"{task.name}: training on {sizes} examples. The limit stays until you give --limit 0."))
    groups = [list(tasks)] if joint else [[task] for task in tasks]
    digests = [[digest(task.train) for task in group] for group in groups]
    request = fingerprint(settings, digests, [task.name for task in tasks])
    last = history.stages[-1].request if history.stages else None
    finished = last[1] if last and last[0] == request and last[1] < last[2] else 0
    learned = {one: f"on {stage.date[:10]} as {stage.task}" for stage in history.stages for one in stage.digests}
    steps = []
    for place, (group, data) in enumerate(zip(groups, digests, strict=True), 1):
        if place <= finished or (not again and all(one in learned for one in data)):
            names = " and ".join(map(_with_file, group))
            listener(Note(f"Skipping {names}: the same data was learned {learned[data[0]]}. Use --again to repeat it."))
            continue
        learned |= dict.fromkeys(data, "earlier in this run")
        steps.append(Step(group, data, (request, place, len(groups))))
    if steps and joint and history.stages:
        raise InputError(
            f"{settings.method} learns all its tasks at once, into a new model. Use a new folder, or another --method."
        )
    if steps:
        steps[-1] = replace(steps[-1], request=(request, len(groups), len(groups)))
    return steps


def _with_file(task: Task) -> str:
    path = task.source.path if task.source and not task.is_benchmark else None
    return f"{task.name} ({Path(path).name})" if path else task.name


def fingerprint(settings: Settings, *more: object) -> str:
    """Stands for the settings that decide a stage's weights, and for `more`. A new setting must not change it."""
    numerical = settings.model_dump(exclude={*BOOKKEEPING, "token_budget"}, exclude_defaults=True)
    numerical["format"] = recipe_for(settings).format
    content = json.dumps([numerical, *more], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:24]
