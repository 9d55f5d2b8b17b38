"""L = L_QA(D, P) + λ·L_LM(D, P) + η·L_RQ(P), and any loss on the base's own texts, as a weight for each token."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from askfirst.lm.engine.sequences import Distributions, Teacher, Tokens, Weighted
from askfirst.lm.layout import Encoded, Layout, with_cue

_BASE_WEIGHT, _OPENING_WEIGHT = 1.0, 8.0


@dataclass(frozen=True, slots=True)
class Item:
    """An example ready for training, with the tokens that it begins with and any soft targets.

    One of the base's own is a whole `text` instead, of which only the tokens that have soft targets are learned.
    """

    example: Encoded
    begin: Tokens
    replayed: bool = False
    task: str = ""
    soft: Distributions = ()
    text: Tokens = ()


@dataclass(frozen=True)
class Objective:
    """The rule that turns a batch of examples into weighted sequences. With its defaults, only answers are learned.

    `asking` is the begin token, if any, after which answers are asked for. New examples are distilled from `teacher`.
    An example of a task in `label_first` is written once more, from its answer, if it is one in `label_first_every`.
    A task's `shape_cues` give the cues that fit an answer. Half the examples that begin with its token get one.
    """

    layout: Layout
    fused: bool
    asking: Tokens
    lm_weight: float = 0.0
    rq_weight: float = 0.0
    marker_weight: float = 1.0
    teacher: Teacher | None = None
    label_first: frozenset[str] = frozenset()
    label_first_every: int = 1
    shape_cues: Mapping[str, Callable[[Tokens], Sequence[Tokens]]] = field(default_factory=dict)

    def weigh(self, batch: Sequence[Item]) -> list[Weighted]:
        """Weigh the batch's tokens so that each term is a mean over its own targets."""
        layout, sequences = self.layout, []
        for place, item in enumerate(batch):
            if item.text:
                sequences.append((item, item.text, {"base": range(len(item.text) - len(item.soft), len(item.text))}))
                continue
            if place % 2 and item.task in self.shape_cues and item.begin != self.asking:
                item = self._cued(item, turn=place + len(batch[0].example.context))
            example, answer = item.example, len(item.example.answer) + 1
            written = layout.sequence(item.begin, example)
            question = range(start := len(layout.start(item.begin)), start + len(example.question))
            spans = {
                "lm": range(len(layout.lead + item.begin), len(written)) if self.lm_weight else range(0),
                "rq": question if self.rq_weight and item.replayed and example.question_first else range(0),
            }
            if item.task in self.label_first and place % self.label_first_every == 0:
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
                totals[term] += sum(self._importance(term, tokens[at], at - span.start) for at in span if at)
        factors = {"qa": 1.0, "base": _BASE_WEIGHT, "lm": self.lm_weight, "rq": self.rq_weight}
        weighted = []
        for item, tokens, spans in sequences:
            weights = [0.0] * len(tokens)
            for term, span in spans.items():
                for at in span:
                    weights[at] += factors[term] * self._importance(term, tokens[at], at - span.start) / totals[term]
            teacher, watched = (None, 0) if item.replayed else (self.teacher, len(spans.get("qa", ())))
            # Nothing predicts a sequence's first token.
            # The base's replies are greedy, so giving their tokens what the soft targets leave would sharpen the model.
            weighted.append(Weighted(tokens, tuple(weights[1:]), teacher, item.soft, watched, bool(item.text)))
        return weighted

    def _cued(self, item: Item, turn: int) -> Item:
        """The item with one of its cues. The soft targets of its text were found without, and would undo it."""
        cues = self.shape_cues[item.task](item.example.answer)
        begin = with_cue(item.begin, cues[turn % len(cues)])
        if len(self.layout.sequence(begin, item.example)) > self.layout.max_length:
            return item
        of_answer = range(len(item.soft))[-len(item.example.answer) - 1 :]
        return replace(item, begin=begin, soft=tuple(item.soft[place] for place in of_answer))

    def _importance(self, term: str, token: int, place: int) -> float:
        if term == "base":
            # A reply's first tokens decide whether it is a reply at all.
            return 1 + _OPENING_WEIGHT * 0.5**place
        return self.marker_weight if token in self.layout.markers else 1.0
