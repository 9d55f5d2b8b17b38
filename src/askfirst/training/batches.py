"""The order in which a stage's examples are shown."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from askfirst.basics.seeds import derive
from askfirst.lm.engine.sequences import Weighted
from askfirst.training.objective import Item, Objective


@dataclass(frozen=True)
class Pool:
    """Examples of which each epoch shows the next `shown`, going round."""

    items: Sequence[Item]
    shown: int

    def of_epoch(self, epoch: int) -> list[Item]:
        return [self.items[(epoch * self.shown + place) % len(self.items)] for place in range(self.shown)]


class Batches:
    """Every step's batch. A batch depends on the seed and the step alone, so training can resume anywhere."""

    def __init__(
        self,
        items: Sequence[Item],
        objective: Objective,
        batch_size: int,
        epochs: int,
        seed: int,
        pools: Sequence[Pool] = (),
    ) -> None:
        self._pools, self.objective, self.epochs = [Pool(items, len(items)), *pools], objective, epochs
        self._batch_size, self._seed = batch_size, seed
        self.examples_in_epoch = sum(pool.shown for pool in self._pools)
        self.steps_in_epoch = -(-self.examples_in_epoch // batch_size)
        self._epoch = -1
        self._shuffled: list[Item] = []

    def __len__(self) -> int:
        return self.epochs * self.steps_in_epoch

    def __getitem__(self, step: int) -> list[Weighted]:
        epoch, place = divmod(step, self.steps_in_epoch)
        if epoch != self._epoch:
            self._epoch, self._shuffled = epoch, self._shuffle(epoch)
        return self.objective.weigh(self._shuffled[place * self._batch_size : (place + 1) * self._batch_size])

    def _shuffle(self, epoch: int) -> list[Item]:
        rng = random.Random(derive(self._seed, "epoch", epoch))
        items = rng.sample([item for pool in self._pools for item in pool.of_epoch(epoch)], self.examples_in_epoch)
        if self.objective.fused:
            # Half begin as a question will when it is asked, so that answering never needs a task's name.
            for index in rng.sample(range(len(items)), (len(items) + rng.randrange(2)) // 2):
                items[index] = replace(items[index], begin=self.objective.asking)
        return items
