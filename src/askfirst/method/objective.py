"""L = L_QA(D, P) + λ·L_LM(D, P) + η·L_RQ(P), written as one weight for each token of a batch."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from askfirst.engine.loss import Weighted
from askfirst.engine.packing import Tokens
from askfirst.method.layout import Encoded, Layout
from askfirst.seeds import derive


@dataclass(frozen=True, slots=True)
class Item:
    example: Encoded
    begin: Tokens
    replayed: bool = False


@dataclass(frozen=True)
class Objective:
    """`asking` is the begin token, if any, after which answers are asked for. With `taught`, new data is distilled."""

    layout: Layout
    fused: bool
    asking: Tokens
    lm_weight: float = 0.0
    rq_weight: float = 0.0
    marker_weight: float = 1.0
    taught: bool = False

    def weigh(self, batch: Sequence[Item]) -> list[Weighted]:
        """Each term is a mean over its own targets in the batch."""
        layout, sequences = self.layout, []
        for item in batch:
            example, answer = item.example, len(item.example.answer) + 1
            written = layout.sequence(item.begin, example)
            question = len(layout.start(item.begin))
            spans = {
                "lm": range(len(layout.lead + item.begin), len(written)) if self.lm_weight else (),
                "rq": range(question, question + len(example.question)) if self.rq_weight and item.replayed else (),
            }
            if any(spans.values()) and self.fused:
                sequences.append((item, written, spans | {"qa": range(len(written) - answer, len(written))}))
                continue
            asked = layout.sequence(self.asking, example)
            sequences.append((item, asked, {"qa": range(len(asked) - answer, len(asked))}))
            if any(spans.values()):
                sequences.append((item, written, spans))

        totals = {"qa": 0.0, "lm": 0.0, "rq": 0.0}
        for _, tokens, spans in sequences:
            for term, span in spans.items():
                totals[term] += sum(self._importance(tokens[at]) for at in span if at)
        factors, weighted = {"qa": 1.0, "lm": self.lm_weight, "rq": self.rq_weight}, []
        for item, tokens, spans in sequences:
            weights = [0.0] * len(tokens)
            for term, span in spans.items():
                for at in span:
                    weights[at] += factors[term] * self._importance(tokens[at]) / totals[term]
            # Nothing predicts a sequence's first token.
            weighted.append(Weighted(tokens, tuple(weights[1:]), self.taught and not item.replayed))
        return weighted

    def _importance(self, token: int) -> float:
        return self.marker_weight if token in self.layout.markers else 1.0


class Lesson:
    """Every step's batch. A batch depends on the seed and the step alone, so training can resume anywhere."""

    def __init__(self, items: Sequence[Item], objective: Objective, batch_size: int, epochs: int, seed: int) -> None:
        self.items, self.objective, self.epochs = items, objective, epochs
        self._batch_size, self._seed = batch_size, seed
        self.steps_in_epoch = -(-len(items) // batch_size)
        self._epoch = -1
        self._shuffled: list[Item] = []

    def __len__(self) -> int:
        return self.epochs * self.steps_in_epoch

    def __getitem__(self, step: int) -> list[Weighted]:
        epoch, place = divmod(step, self.steps_in_epoch)
        if epoch != self._epoch:
            self._epoch, self._shuffled = epoch, self._shuffle(random.Random(derive(self._seed, "epoch", epoch)))
        return self.objective.weigh(self._shuffled[place * self._batch_size : (place + 1) * self._batch_size])

    def _shuffle(self, chance: random.Random) -> list[Item]:
        items = chance.sample(self.items, len(self.items))
        if self.objective.fused:
            # Half begin as a question will when it is asked, so that answering never needs a task's name.
            for index in chance.sample(range(len(items)), (len(items) + chance.randrange(2)) // 2):
                items[index] = Item(items[index].example, self.objective.asking, items[index].replayed)
        return items
