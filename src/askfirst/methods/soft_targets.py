"""Soft targets: a sample is trained towards what the old model expected, not only towards the token that it drew."""

from dataclasses import dataclass, replace

from askfirst.data import Example
from askfirst.training.objective import Item
from askfirst.training.part import Part, Stage


@dataclass
class SoftTargets(Part):
    """Gives a sample the old model's `count` likeliest tokens at every place from its context on."""

    count: int
    needs_old_tasks = True

    def revise(self, items: list[Item], stage: Stage) -> list[Item]:
        from askfirst.lm.engine.likelihood import likeliest

        layout = stage.model.layout
        # The model still expects a label that was renamed or retired, so samples that may have had one stay hard.
        changed = [task for task in stage.model.tasks if task.changed_labels]
        labels = [Example("", "", (label,)) for task in changed for label in task.labels]
        hard = {encoded.answer for encoded in layout.encode(labels) if encoded}
        hard |= {
            item.example.answer for item in items for task in changed if task.set_labels and item.task == task.name
        }
        pairs = [
            (
                prompt := layout.up_to_context(one.begin, one.example),
                layout.sequence(one.begin, one.example)[len(prompt) :],
            )
            for one in items
            if one.example.answer not in hard
        ]
        expected = iter(likeliest(stage.model.backbone, pairs, self.count))
        return [item if item.example.answer in hard else replace(item, soft=next(expected)) for item in items]
