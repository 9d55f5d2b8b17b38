"""The lifelong loop: learn a stage, ask the guard, save."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from askfirst.errors import DivergedError, InputError, RetentionError
from askfirst.events import Listener, Note, StageFinished
from askfirst.method import guard
from askfirst.method.enrolment import advice, check_extension
from askfirst.method.recipes import recipe_for
from askfirst.method.relabel import change_labels, relabel_task
from askfirst.method.scoring import Exam, evaluate
from askfirst.method.stage import Stage, learn_stage
from askfirst.method.student import Student
from askfirst.planning import Step, fingerprint
from askfirst.records import Retention, StageRecord
from askfirst.store.exams import Exams
from askfirst.store.folder import ModelFolder, RealData
from askfirst.store.unfinished import FolderWorkspace
from askfirst.store.weights import save_weights
from askfirst.tasks import Task


@dataclass(frozen=True)
class Lifelong:
    """The caller holds the folder's lock, and must discard `student` if anything is raised."""

    folder: ModelFolder
    student: Student
    exams: Exams
    listener: Listener
    watched: Sequence[Exam] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    retire: Collection[str] = ()

    def learn(self, steps: Sequence[Step]) -> list[StageRecord]:
        student, folder, team = self.student, self.folder, self.student.runtime.team
        self._prepare(steps)
        records, watched = [], evaluate(student, self.watched, self.listener).scores
        for step in steps:
            tasks = [relabel_task(task, student.history.tasks) for task in step.tasks]
            self._advise(step.tasks, tasks)
            probes, real = folder.probes(), folder.real_data()
            stage = Stage(tasks, self.exams.for_stage(student.history.tasks, tasks), real)

            try:
                record = learn_stage(student, stage, self._workspace(step), self.listener).record
            except DivergedError:
                team.lead(folder.drop_unfinished)
                raise

            retention = guard.estimate_retention(student, probes, self.listener)
            self._judge(stage, retention)
            probes, copied = guard.add_probes(student, tasks, probes, self.listener, keep=student.settings.probes)
            before, watched = watched, evaluate(student, self.watched, self.listener).scores
            guarded = {"retention": retention, "copied": copied, "digests": step.digests, "request": step.request}
            record = record.model_copy(update=guarded | {"watched": {n: (before[n], watched[n]) for n in watched}})
            student.history = student.history.model_copy(update={"stages": [*student.history.stages, record]})

            save = partial(save_weights, student)
            team.lead(partial(folder.commit, student.history, save, probes, self._with_data(real, tasks)))
            folder.refresh()
            self.exams.learned(tasks)
            records.append(record)
            self.listener(StageFinished(record))
        return records

    def _prepare(self, steps: Sequence[Step]) -> None:
        """Refuse now what would otherwise fail hours from now."""
        student, tasks = self.student, [task for step in steps for task in step.tasks]
        for changed in change_labels(student.history.tasks, [task.name for task in tasks], self.rename, self.retire):
            student.record(changed)
        for task in tasks:
            relabel_task(task, student.history.tasks).split("train")
            check_extension(task, student.history.tasks)
            student.check_fit(task)
        _check_space(self.folder.path, sum(weight.nbytes for weight in student.backbone.trainable().values()))
        if student.settings.min_retention:
            probes = self.folder.probes()
            for name in (known.name for known in student.history.tasks if not probes.get(known.name)):
                self.listener(Note(f"{name} has no probes, so --min-retention cannot guard it."))

    def _advise(self, given: Sequence[Task], relabelled: Sequence[Task]) -> None:
        for before, task in zip(given, relabelled, strict=True):
            if dropped := len(before.train) - len(task.train):
                self.listener(Note(f"{dropped} training rows of {task.name} have a retired label and are left out."))
            for note in advice(task, self.student.history.tasks):
                self.listener(Note(note))

    def _workspace(self, step: Step) -> FolderWorkspace:
        settings, folder = self.student.settings, self.folder
        names = [task.name for task in step.tasks]
        key = fingerprint(settings, folder.version, step.digests, names, dict(self.rename), sorted(self.retire))
        text = folder.unfinished_text if settings.probes else None
        return FolderWorkspace(key, folder.unfinished, text, self.student.runtime.team, self.listener)

    def _judge(self, stage: Stage, retention: Mapping[str, Retention]) -> None:
        for name, found in retention.items():
            if found.dead_labels:
                self.listener(
                    Note(f"No probe of {name} is given these labels any more: {', '.join(found.dead_labels)}.")
                )
        least = self.student.settings.min_retention or 0
        if low := [f"{name} at {found.estimate:.1f}" for name, found in retention.items() if found.estimate < least]:
            self.student.runtime.team.lead(self.folder.drop_unfinished)
            remedy = "a higher --gamma" if recipe_for(self.student.settings).replay else "a --method with replay"
            raise RetentionError(
                f"Learning {stage.name} left the estimated retention of {' and '.join(low)}, below "
                f"--min-retention {least:g}, so the model stays as it was. "
                f"Try {remedy}, fewer --epochs or a lower --lr; or --name, if this extends a known task."
            )

    def _with_data(self, real: RealData, tasks: Sequence[Task]) -> RealData:
        if not recipe_for(self.student.settings).keeps_data:
            return {}
        return real | {task.name: real.get(task.name, ()) + task.train for task in tasks}


def _check_space(path: Path, needed: int) -> None:
    if (free := shutil.disk_usage(path).free) < needed:
        raise InputError(
            f"The disk of {path} has {free / 1e6:,.0f} MB free, and a new version needs {needed / 1e6:,.0f} MB. "
            "Free some space, then run the same command again."
        )
