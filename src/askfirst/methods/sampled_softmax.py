"""A shortcut: the output layer is computed for a sample of the vocabulary."""

import random
from dataclasses import dataclass, replace

from askfirst.training.part import Part, Stage, StagePlan, Training


@dataclass
class SampledSoftmax(Part):
    """Computes the output layer for `size` tokens in each step, and estimates the rest from them."""

    size: int
    can_be_sharded = True

    def acts(self, plan: StagePlan) -> bool:
        return plan.settings.shortcuts and not plan.settings.lora

    def before_training(self, stage: Stage, training: Training) -> None:
        from askfirst.lm.engine.sampled_softmax import Candidates

        backbone, layout = stage.model.backbone, stage.model.layout
        if backbone.packs and backbone.vocabulary_size > self.size:
            items = [*training.new, *training.replayed]
            sequences = [item.text or layout.sequence(item.begin, item.example) for item in items]
            random.Random(stage.seed).shuffle(sequences)
            candidates = Candidates.of(backbone, sequences, self.size)
            training.optimisation = replace(training.optimisation, candidates=candidates)
