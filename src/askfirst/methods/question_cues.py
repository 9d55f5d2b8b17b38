"""Question cues: a sample is given its task's stored question, so that it cannot stray into another task."""

from dataclasses import dataclass

from askfirst.training.orders import Order, by_question
from askfirst.training.part import Part, Stage


@dataclass
class QuestionCues(Part):
    """Gives each stored question as often as it was asked, and leaves only the rare ones to be sampled."""

    needs_old_tasks = True

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        return by_question(order, stage.model)
