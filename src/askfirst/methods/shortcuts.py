"""The parts that make a stage shorter. `--no-shortcuts` turns them all off."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from askfirst.data import Task
from askfirst.methods.replay import replay_amount
from askfirst.records import weights_know
from askfirst.training.objective import Objective
from askfirst.training.part import Part, Stage, StagePlan, Training
from askfirst.training.sampling import Order, SamplingPart

# The width of the models on which the upper layers' pace was chosen.
_TUNED_WIDTH = 768
_MORE_PULL_FOR_PACE = 2


class Shortcut(Part):
    """A part that saves time by an approximation."""

    def applies(self, plan: StagePlan) -> bool:
        return True

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        return super().key(plan, old) if self.applies(plan) else None


@dataclass
class FrozenLayers(Shortcut):
    """Holds the words' embeddings and the lowest `share` of the layers still. The rest learn `pace` times as fast.

    Faster layers forget more, so beside replay they get only `later_pace`, and the anchor pulls them back harder.
    A step of Adam moves a wider layer's output further, so a wider model gets less of the pace, down to 1.
    """

    share: float
    pace: float
    later_pace: float

    def applies(self, plan: StagePlan) -> bool:
        return not plan.settings.lora

    def before_training(self, stage: Stage, training: Training) -> None:
        backbone, now = stage.model.backbone, training.optimisation
        if self.applies(stage.plan) and (layers := round(self.share * len(backbone.layers))):
            pace = self.later_pace if training.replayed else self.pace
            pace = max(1.0, pace * min(1.0, _TUNED_WIDTH / backbone.width))
            training.pull *= 1 + _MORE_PULL_FOR_PACE * (pace - 1)
            training.optimisation = replace(now, frozen_layers=layers, words=now.new_tokens, lr=now.lr * pace)


@dataclass
class SampledSoftmax(Shortcut):
    """Computes the output layer for `size` tokens in each step, and estimates the rest from them."""

    size: int

    def applies(self, plan: StagePlan) -> bool:
        return not plan.settings.lora

    def before_training(self, stage: Stage, training: Training) -> None:
        from askfirst.lm.engine.sampled_softmax import Candidates

        backbone, layout = stage.model.backbone, stage.model.layout
        if self.applies(stage.plan) and backbone.packs and backbone.vocabulary_size > self.size:
            items = [*training.new, *training.replayed]
            sequences = [item.text or layout.sequence(item.begin, item.example) for item in items]
            random.Random(stage.seed).shuffle(sequences)
            candidates = Candidates.of(backbone, sequences, self.size)
            training.optimisation = replace(training.optimisation, candidates=candidates)


@dataclass
class FewerCues(Shortcut):
    """Writes only one example in `every` a second time from its label."""

    every: int

    def objective(self, objective: Objective, stage: Stage) -> Objective:
        return replace(objective, label_first_every=self.every)


@dataclass
class FewerTopUps(Shortcut, SamplingPart):
    """Writes no further samples of a task with free answers once it has `enough` of them, as a share.

    A few late samples take as many decoding steps as all the first ones. A label that is short still gets them.
    """

    enough: float

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        # An epoch must not go short, so only the samples of further epochs can be spared.
        _, turns = replay_amount(stage.plan, weights_know(stage.model.tasks))
        return [order if order.task.labels else replace(order, enough=max(self.enough, 1 / turns))]


@dataclass
class ShortReading(Shortcut):
    """Lets the anchor read only `tokens` of the old data, and as many of the new.

    Where samples are so long that those would be fewer than `samples` of them, it reads more, lest a task be missed.
    """

    needs_old_tasks = True
    tokens: int
    samples: int

    def applies(self, plan: StagePlan) -> bool:
        # The base's skills rest on the anchor, and its texts are long.
        return not plan.settings.base_share

    def before_training(self, stage: Stage, training: Training) -> None:
        if self.applies(stage.plan) and (replayed := training.replayed):
            length = fmean(len(stage.model.layout.sequence(item.begin, item.example)) for item in replayed)
            training.tokens_to_read = min(training.tokens_to_read, max(self.tokens, round(self.samples * length)))


@dataclass
class StopWhenLearned(Shortcut):
    """Unless epochs were given, ends one epoch after the new answers' mean chance has reached `enough`."""

    enough: float

    def applies(self, plan: StagePlan) -> bool:
        # Among several tasks, the mean would hide a small one that is not learned yet.
        return plan.settings.epochs is None and len(plan.tasks) == 1

    def before_training(self, stage: Stage, training: Training) -> None:
        if self.applies(stage.plan):
            training.enough = self.enough
