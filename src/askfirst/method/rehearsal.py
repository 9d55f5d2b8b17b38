"""The old tasks' part of a stage: their samples, made ready to train on."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.method import quotas
from askfirst.method.objective import Item, Pool
from askfirst.method.recipes import recipe_for
from askfirst.method.replay import Replay, Sample
from askfirst.method.student import Student
from askfirst.method.workspace import Workspace
from askfirst.records import ReplayCount
from askfirst.seeds import derive
from askfirst.tasks import Example


@dataclass(frozen=True)
class Rehearsal:
    samples: list[Sample] = field(default_factory=list)
    counts: dict[str, ReplayCount] = field(default_factory=dict)
    pools: list[Pool] = field(default_factory=list)


def rehearse(
    student: Student,
    new: int,
    seed: int,
    real: Mapping[str, Sequence[Example]],
    workspace: Workspace,
    listener: Listener,
) -> Rehearsal:
    """Call this before `student` has been told of the stage's `new` examples."""
    settings, known, recipe = student.settings, student.history.tasks, recipe_for(student.settings)
    if not known or recipe.replay is None:
        return Rehearsal()
    shown = settings.replay_for(new, max(task.examples for task in known))
    if not shown:
        listener(Note("Gamma is 0, so nothing is replayed. It stays so until you give another, such as --gamma 0.2."))
    turns = min(recipe.refinements.pool, settings.epochs_for(new + shown))
    replay = Replay(student, shown * turns, seed, real, workspace, listener)
    samples = recipe.replay(replay)
    if not isinstance(samples, list) or not all(isinstance(sample, Sample) for sample in samples):
        raise InputError(f"The replay of {recipe.name} must return a list of Sample(task, example). Correct it.")
    counts = replay.counts(samples)
    owed = quotas.of_tasks(shown, known)
    for task in known:
        if settings.begin == "task" and counts[task.name].kept < owed[task.name] / 2:
            cause = "" if task.generative else " It was learned by a method that does not teach the model to write it."
            kept = f"{counts[task.name].kept} of the {owed[task.name]} samples that an epoch should replay"
            listener(Note(f"{task.name} has {kept}, so it may be forgotten.{cause}"))

    encoded = zip(samples, student.layout.encode([sample.example for sample in samples]), strict=True)
    items = [Item(one, student.begin(sample.task), replayed=True, task=sample.task) for sample, one in encoded if one]
    if recipe.refinements.soft_targets:
        items = _softened(student, items, recipe.refinements.soft_targets)
    if turns == 1:
        return Rehearsal(samples, counts, [Pool(items, len(items))])
    # Each epoch takes a run of these, and should meet every question and label.
    random.Random(derive(seed, "pool")).shuffle(items)
    if settings.begin == "gen":
        return Rehearsal(samples, counts, [Pool(items, min(len(items), shown))])
    # A task that came up short shows its samples again sooner, rather than fewer of them.
    own = {task: [item for item in items if item.task == task] for task in owed}
    return Rehearsal(samples, counts, [Pool(own[task], min(len(own[task]), owed[task])) for task in owed])


def _softened(student: Student, items: Sequence[Item], count: int) -> list[Item]:
    """The model still expects a label that was renamed or retired, so samples that may have had one stay hard."""
    changed = [task for task in student.history.tasks if task.renamed or task.retired]
    labels = [Example("", "", (label,)) for task in changed for label in task.labels]
    hard = {encoded.answer for encoded in student.layout.encode(labels) if encoded}
    soft = [item for item in items if item.example.answer not in hard]
    expected = iter(student.expectations([(item.begin, item.example) for item in soft], count))
    return [item if item.example.answer in hard else replace(item, soft=next(expected)) for item in items]
