"""Frozen embeddings: after the first stage, the embeddings of words that the new data does not use stay as they are."""

from dataclasses import dataclass, replace

from askfirst.training.part import Part, Stage, Training


@dataclass
class FrozenEmbeddings(Part):
    """Lets only the new examples' words learn. Under LoRA no word's embedding learns anyway."""

    needs_old_tasks = True
    can_be_sharded = True

    def before_training(self, stage: Stage, training: Training) -> None:
        if not stage.plan.settings.lora:
            words = {token for item in training.new for token in stage.model.layout.sequence(item.begin, item.example)}
            training.optimisation = replace(training.optimisation, words=tuple(sorted(words)))
