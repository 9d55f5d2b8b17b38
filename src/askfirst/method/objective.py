"""L = L_QA(D, P) + λ·L_LM(D, P) + η·L_RQ(P), written as one weight for each token of a batch."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from askfirst.engine.loss import SoftTargets, Weighted
from askfirst.engine.packing import Tokens
from askfirst.method.layout import Encoded, Layout
from askfirst.seeds import derive


@dataclass(frozen=True, slots=True)
class Item:
    example: Encoded
    begin: Tokens
    replayed: bool = False
    task: str = ""
    soft: SoftTargets = ()


@dataclass(frozen=True)
class Objective:
    """`asking` is the begin token, if any, after which answers are asked for. With `taught`, new data is distilled.

    An example of a task in `label_first` is also written once more, from its answer.
    """

    layout: Layout
    fused: bool
    asking: Tokens
    lm_weight: float = 0.0
    rq_weight: float = 0.0
    marker_weight: float = 1.0
    taught: bool = False
    label_first: frozenset[str] = frozenset()

    def weigh(self, batch: Sequence[Item]) -> list[Weighted]:
        """Each term is a mean over its own targets in the batch."""
        layout, sequences = self.layout, []
        for item in batch:
            example, answer = item.example, len(item.example.answer) + 1
            written = layout.sequence(item.begin, example)
            question = range(start := len(layout.start(item.begin)), start + len(example.question))
            spans = {
                "lm": range(len(layout.lead + item.begin), len(written)) if self.lm_weight else range(0),
                "rq": question if self.rq_weight and item.replayed else range(0),
            }
            if item.task in self.label_first:
                cued = layout.prompt(self.asking, example.label_first())
                context = range(len(layout.up_to_context(self.asking, example.label_first())), len(cued))
                sequences.append((replace(item, soft=()), cued, {"lm": context}))
            if any(spans.values()) and self.fused:
                sequences.append((item, written, spans | {"qa": range(len(written) - answer, len(written))}))
                continue
            asked = layout.sequence(self.asking, example)
            sequences.append((item, asked, {"qa": range(len(asked) - answer, len(asked))}))
            if any(spans.values()):
                sequences.append((item, written, spans))

        totals: defaultdict[str, float] = defaultdict(float)
        for _, tokens, spans in sequences:
            for term, span in spans.items():
                totals[term] += sum(self._importance(tokens[at]) for at in span if at)
        factors = {"qa": 1.0, "lm": self.lm_weight, "rq": self.rq_weight}
        weighted = []
        for item, tokens, spans in sequences:
            weights = [0.0] * len(tokens)
            for term, span in spans.items():
                for at in span:
                    weights[at] += factors[term] * self._importance(tokens[at]) / totals[term]
            # Nothing predicts a sequence's first token.
            weighted.append(Weighted(tokens, tuple(weights[1:]), self.taught and not item.replayed, item.soft))
        return weighted

    def _importance(self, token: int) -> float:
        return self.marker_weight if token in self.layout.markers else 1.0


@dataclass(frozen=True)
class Pool:
    """Each epoch shows the next `shown` of the items, going round."""

    items: Sequence[Item]
    shown: int

    def of_epoch(self, epoch: int) -> list[Item]:
        return [self.items[(epoch * self.shown + place) % len(self.items)] for place in range(self.shown)]


class Lesson:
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
        chance = random.Random(derive(self._seed, "epoch", epoch))
        items = chance.sample([item for pool in self._pools for item in pool.of_epoch(epoch)], self.examples_in_epoch)
        if self.objective.fused:
            # Half begin as a question will when it is asked, so that answering never needs a task's name.
            for index in chance.sample(range(len(items)), (len(items) + chance.randrange(2)) // 2):
                items[index] = replace(items[index], begin=self.objective.asking)
        return items
