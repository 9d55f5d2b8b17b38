"""Question cues: a sample is given its task's stored question, so that it cannot stray into another task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from askfirst.lm.writing import Sample
from askfirst.training import quotas
from askfirst.training.part import Stage
from askfirst.training.sampling import Order, SamplingPart


@dataclass
class QuestionCues(SamplingPart):
    """Gives each stored question as often as it was asked, and leaves only the rare ones to be sampled."""

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        if not stage.model.layout.question_first:
            return [order]

        def rare(samples: Sequence[Sample]) -> Iterable[Sample]:
            return (sample for sample in samples if sample.example.question not in order.task.questions)

        return [
            replace(order, count=share, question=question, filters=order.filters + (rare,) * (question is None))
            for question, share in quotas.of_questions(order.count, order.task).items()
        ]
