"""A shortcut: a stage ends once its task is learned."""

from dataclasses import dataclass

from askfirst.training.part import Part, Stage, StagePlan, Training


@dataclass
class EarlyStopping(Part):
    """Unless epochs were given, ends one epoch after the new answers' mean probability has reached `enough`."""

    enough: float
    can_be_sharded = True

    def acts(self, plan: StagePlan) -> bool:
        # Among several tasks, the mean would hide a small one that is not learned yet.
        return plan.settings.shortcuts and plan.settings.epochs is None and len(plan.tasks) == 1

    def before_training(self, stage: Stage, training: Training) -> None:
        training.enough = self.enough
