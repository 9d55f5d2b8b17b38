"""Distillation, as in L2KD (Chuang et al. 2020): the new task is learned from a teacher that knows it alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from askfirst.basics.seeds import derive
from askfirst.data import Task
from askfirst.events import Progress
from askfirst.lm.engine.sequences import Teacher
from askfirst.records import TaskRecord
from askfirst.training.part import Part, Stage, StagePlan, Training, Workload


@dataclass
class Distillation(Part):
    """Trains the base on the new task, and makes its softened distributions the targets of the new examples."""

    temperature: float

    def before_training(self, stage: Stage, training: Training) -> None:
        from askfirst.lm.engine.training import train
        from askfirst.training.stage import batches_of, optimisation

        def report(done: int, steps: int, loss: float | None) -> None:
            stage.listener(Progress(f"teacher of {stage.plan.name}", done, steps, loss))

        teacher, seed = stage.model.from_base(stage.plan.settings, stage.model.runtime), derive(stage.seed, "teacher")
        # The teacher needs the student's vocabulary.
        for task in stage.model.tasks:
            teacher.set_task(task)
        batches = batches_of(replace(training, old=[]), stage.plan.settings, seed)
        saved = stage.checkpointer.checkpoint("teacher")
        fit = train(teacher.backbone, batches, optimisation(teacher), seed, checkpoint=saved, progress=report)
        training.fits.append(fit)
        training.objective = replace(training.objective, teacher=Teacher(teacher.backbone, self.temperature))

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        passes = plan.size * plan.settings.epochs_for(plan.size)
        return Workload(trained=passes, read=passes)
