"""A model's whole label memory: an encoder, and sums for each question that has labels."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from askfirst.data import Example
from askfirst.errors import InputError
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.engine.resuming import Ticker, quiet
from askfirst.memory.encoder import Encoder, load_encoder
from askfirst.memory.sums import Discriminant, Source, Sums
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label

LEAST_ROWS = 3
"""A label enters only with this many different texts, since the mean of one or two is nearly those texts."""

# Random Fourier features of the encoder's vectors let a linear classifier draw curved borders.
_FEATURES, _FREQUENCY = 2048, 0.5
_AT_ONCE = 512
_TEST_SENTENCE = "The same encoder gives this sentence the same vector."


@dataclass(frozen=True)
class Judgement:
    """The memory's view of a text: each label's calibrated log-probability, likeliest first, and its familiarity."""

    chances: dict[str, float]
    familiarity: float


class Memory:
    """The sums, under today's labels. The encoder is loaded only when a text has to be read."""

    def __init__(
        self, state: Mapping[str, Tensor], tasks: Sequence[TaskRecord], encoder: str, runtime: Runtime
    ) -> None:
        self._name, self._runtime = encoder, runtime
        self._tensors = {tuple(json.loads(name)): tensor.cpu() for name, tensor in state.items()}
        self._encoder: Encoder | None = None
        self._discriminants: dict[str, Discriminant] = {}
        self.sums: dict[str, Sums] = {}
        for question in [key[1] for key in self._tensors if key[0] == "moment"]:
            self.sums[question] = sums = Sums(self._tensors.pop(("moment", question)))
            sums.trials = self._tensors.pop(("trials", question))
            for source in sorted(key[2:] for key in self._tensors if key[:2] == ("total", question)):
                sums.totals[source] = self._tensors.pop(("total", question, *source))
                sums.spreads[source] = self._tensors.pop(("spread", question, *source))
        self.follow(tasks)

    def state(self) -> dict[str, Tensor]:
        """Everything as tensors, each named by a JSON list."""
        tensors = dict(self._tensors)
        for question, sums in self.sums.items():
            tensors |= {("moment", question): sums.moment, ("trials", question): sums.trials}
            tensors |= {("total", question, *source): total for source, total in sums.totals.items()}
            tensors |= {("spread", question, *source): spread for source, spread in sums.spreads.items()}
        return {json.dumps(key): tensor for key, tensor in tensors.items()}

    def follow(self, tasks: Sequence[TaskRecord]) -> None:
        """Apply renamed and retired labels, and drop the sums of a task that no longer has one question with labels."""
        known = {task.name: task for task in tasks if task.has_label_question}

        def now(source: Source) -> Source | None:
            label = current_label(source[1], known[source[0]]) if source[0] in known else None
            return None if label is None else (source[0], label)

        for sums in self.sums.values():
            sums.relabel(now)
        self.sums = {question: sums for question, sums in self.sums.items() if sums.totals}
        self._discriminants.clear()

    def lacks(self, task: TaskRecord) -> list[str]:
        """The task's labels that have no sums."""
        sums = self.sums.get(str(task.question))
        return [label for label in task.labels if not sums or (task.name, label) not in sums.totals]

    def knows_of(self, task: TaskRecord) -> bool:
        return len(self.lacks(task)) < len(task.labels)

    def is_new(self, task: TaskRecord, digest: str) -> bool:
        """Whether the task's data with this digest has yet to be summed. From now on it counts as summed."""
        key = ("summed", task.name, digest)
        new, self._tensors[key] = key not in self._tensors or not self.knows_of(task), torch.ones(())
        return new

    def learn(self, task: TaskRecord, examples: Sequence[Example], progress: Ticker = quiet) -> float | None:
        """Add the examples, and return the share of them that it gets right without having seen them."""
        texts = Counter(label for label, _ in {(example.answer, example.context) for example in examples})
        wanted = {*task.labels} - {label for label in self.lacks(task) if texts[label] < LEAST_ROWS}
        if not (examples := [example for example in examples if example.answer in wanted]):
            return None
        rows = torch.empty(len(examples), width := self._width())
        for start, some in self._features([example.context for example in examples]):
            rows[start : start + len(some)] = some
            progress(start + len(some), len(rows))
        sums = self.sums.setdefault(str(task.question), Sums(torch.zeros(width, width)))
        sums.add([(task.name, example.answer) for example in examples], rows)
        self._discriminants.clear()
        return sums.cross_validate([example.answer for example in examples], rows)

    def judge(self, question: str, texts: Sequence[str]) -> Iterator[Judgement]:
        sums = self.sums[question]
        if question not in self._discriminants:
            self._discriminants[question] = sums.discriminant()
        classifier = self._discriminants[question]
        for _, rows in self._features(texts):
            chances, order = (classifier.scores(rows) / sums.temperature).log_softmax(1).sort(descending=True)
            familiarities = sums.familiarity(rows, classifier.means).tolist()
            for own, places, familiarity in zip(chances.tolist(), order.tolist(), familiarities, strict=True):
                yield Judgement({classifier.labels[at]: one for at, one in zip(places, own, strict=True)}, familiarity)

    def encoder(self) -> Encoder:
        """The encoder, at the revision that the sums were made with. Any other is refused."""
        if self._encoder is None:
            made_with = next((key for key in self._tensors if key[0] == "encoder"), None)
            self._encoder = self._checked(made_with) if made_with else self._first_encoder()
        return self._encoder

    def _first_encoder(self) -> Encoder:
        encoder, rng = load_encoder(self._name, None, self._runtime), torch.Generator().manual_seed(0)
        [vector] = encoder.vectors([_TEST_SENTENCE])
        self._tensors["encoder", encoder.name, encoder.revision] = vector.clone()
        self._tensors["frequencies",] = torch.randn(len(vector), _FEATURES, generator=rng) * _FREQUENCY
        self._tensors["phases",] = torch.rand(_FEATURES, generator=rng) * 2 * math.pi
        return encoder

    def _checked(self, key: tuple[str, str, str | None]) -> Encoder:
        encoder = load_encoder(self._name, key[2] if key[1] == self._name else None, self._runtime)
        then, [now] = self._tensors[key], encoder.vectors([_TEST_SENTENCE])
        if then.shape != now.shape or (then - now).norm() > 0.01:
            raise InputError(
                f"{self._name} is not the encoder that this model's label memory was made with. "
                "Put the original back, or learn into a new folder."
            )
        return encoder

    def _width(self) -> int:
        """The number of features, which a memory keeps for life."""
        self.encoder()
        return len(self._tensors["phases",])

    def _features(self, texts: Sequence[str]) -> Iterator[tuple[int, Tensor]]:
        """The features of the texts, a few hundred at a time, each with the place of its first."""
        for start in range(0, len(texts), _AT_ONCE):
            vectors = self.encoder().vectors(texts[start : start + _AT_ONCE])
            angles = torch.addmm(self._tensors["phases",], vectors, self._tensors["frequencies",])
            yield start, angles.cos_().mul_(math.sqrt(2 / self._width()))


def with_task_names(state: Mapping[str, Tensor], name_of: Callable[[str], str | None]) -> dict[str, Tensor]:
    """A memory's state with its tasks renamed. Sums whose task has no name stay, for `follow` to take out."""
    renamed = {}
    for name, tensor in state.items():
        key = json.loads(name)
        if place := {"total": 2, "spread": 2, "summed": 1}.get(key[0]):
            key[place] = name_of(key[place]) or ""
        if key[:2] != ["summed", ""]:
            renamed[json.dumps(key)] = tensor
    return renamed
