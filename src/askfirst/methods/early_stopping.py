"""A shortcut: a stage ends once its task is learned."""

from dataclasses import dataclass

from askfirst.training.part import Part, Stage, StagePlan, Training

# To be replayed, a task must be written for each of its labels, which is learned long after its answers are.
_MOST_LABELS = 8


@dataclass
class EarlyStopping(Part):
    """Unless epochs were given, ends one epoch after the new answers' mean probability has reached `enough`."""

    enough: float
    can_be_sharded = True

    def acts(self, plan: StagePlan) -> bool:
        # Among several tasks, the mean would hide a small one that is not learned yet.
        if not plan.settings.shortcuts or plan.settings.epochs is not None or len(plan.tasks) != 1:
            return False
        return len(plan.tasks[0].labels) <= _MOST_LABELS

    def before_training(self, stage: Stage, training: Training) -> None:
        training.enough = self.enough
