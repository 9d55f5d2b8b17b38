"""Every kept version of a model on the same rows, and what the newest fixed and broke."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from askfirst.answering.answerer import SavedAnswerer
from askfirst.answering.scoring import EvalSet, Evaluation, evaluate
from askfirst.data import score
from askfirst.events import ignore
from askfirst.learning.workspace import Workspace
from askfirst.records import tasks_asking
from askfirst.records.relabel import current_answer
from askfirst.store.models import current_model


class Change(NamedTuple):
    """A row of a `task`, with its `truth`, and the answers of the version `before` the newest and of that one."""

    task: str
    context: str
    truth: str
    before: str
    now: str


@dataclass(frozen=True)
class Comparison:
    """Each kept version's `scores`, the oldest first, and the rows that the newest `fixed` and `broke`."""

    scores: dict[str, dict[str, float | None]]
    fixed: list[Change]
    broke: list[Change]


def evaluate_version(workspace: Workspace, version: str, eval_sets: Sequence[EvalSet]) -> Evaluation:
    """A version's scores. It is not faulted for giving a label under the name that it had then."""
    folder, tasks = workspace.folder.as_of(version), workspace.folder.history().tasks
    if folder.version == workspace.folder.version:
        return evaluate(workspace.answerer(), eval_sets, workspace.listener)

    def today(question: str, answer: str) -> str:
        askers = [task for task in tasks_asking(question, tasks) if task.changed_labels]
        names = (current_answer(answer, task) or answer for task in askers)
        return next((name for name in names if name != answer), answer)

    answerer = SavedAnswerer(folder.version, folder.history(), current_model(folder, workspace.runtime, ignore))
    return evaluate(answerer, eval_sets, workspace.listener, renaming=today)


def compare_versions(workspace: Workspace, eval_sets: Sequence[EvalSet]) -> Comparison:
    scored = {one.name: evaluate_version(workspace, one.name, eval_sets) for one in workspace.folder.versions}
    changes: dict[bool, list[Change]] = {True: [], False: []}
    for one in eval_sets if len(scored) > 1 else ():
        before, now = (own.predictions.get(one.name, ()) for own in list(scored.values())[-2:])
        metric = "em" if one.metric == "dsem" else one.metric
        for row, old, new in zip(one.examples, before, now, strict=True):
            if old != new and (gain := score(metric, [new], [row]) - score(metric, [old], [row])):
                changes[gain > 0].append(Change(one.name, row.context, row.answer, old, new))
    return Comparison({name: own.scores for name, own in scored.items()}, changes[True], changes[False])
