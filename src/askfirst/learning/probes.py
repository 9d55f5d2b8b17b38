"""Writing the forgetting guard's probes of a task, right after it was learned."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from askfirst.basics.seeds import derive
from askfirst.data import Example, Task, copy_check
from askfirst.data.rare_words import RareWords
from askfirst.events import Listener, Note, Progress
from askfirst.learning.guard import blind_spots, extended
from askfirst.lm.answering import answer
from askfirst.lm.layout import Encoded
from askfirst.records import Probe, Probes, TaskRecord
from askfirst.records.structure import conforming
from askfirst.training.batches import Batches
from askfirst.training.objective import Item, Objective
from askfirst.training.orders import Order, by_question
from askfirst.training.sampler import Sampler, belongs_to
from askfirst.training.stage import optimisation

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel

_SAMPLES, _SAMPLES_FOR_RECITING, _MOST_IN_A_ROUND = 96, 32, 512
_MOST_RECITED = 30
_PROBES_FOR_A_LABEL = 4
_ROUNDS = 3
_CUE_TOKENS = 2
_WRITER_EXAMPLES = 320
_WRITER_LR = 3e-4


def add_probes(
    model: LanguageModel, tasks: Sequence[Task], old: Probes, listener: Listener, *, keep: bool, epochs: int
) -> tuple[Probes, dict[str, float]]:
    """All the probes, and how much of each new task the model recites, which is found even if none is to be kept."""
    probes, copied = dict(old) if keep else {}, {}
    for task in tasks:
        record = model.task(task.name)
        if not keep and not record.generative:
            continue
        writer = _ProbeWriter(model, task, listener)
        fresh, share = writer.samples(_first_round(record.labels) if keep else _SAMPLES_FOR_RECITING)
        if share is not None:
            copied[task.name] = share
        if share is not None and share > _MOST_RECITED and record.generative:
            finding = f"{share:.0f}% of the model's samples of {task.name} repeat a training text, so the weights give"
            sooner = f"with --epochs below {epochs}, or " if epochs > 1 else ""
            back = "`askfirst undo` this stage, or start a new folder if it is the first"
            remedy = f"If they are private, {back}. Then learn it {sooner}with more rows."
            listener(Note(f"{finding} those texts away. {remedy}"))
        if keep:
            probes[task.name] = extended(record, old.get(task.name, []), writer.probes(fresh))
            for note in blind_spots(record, probes[task.name]):
                listener(Note(note))
    return probes, copied


def samples_for_probes(labels: Collection[str]) -> int:
    """About how many samples are written, in all rounds, for the probes of a task with these labels."""
    return _first_round(labels) + (_ROUNDS - 1) * min(_MOST_IN_A_ROUND, _PROBES_FOR_A_LABEL * len(labels))


def _first_round(labels: Collection[str]) -> int:
    """The samples that are written freely for the probes of a task with these labels."""
    return min(_MOST_IN_A_ROUND, max(_SAMPLES, 2 * _PROBES_FOR_A_LABEL * len(labels)))


class _ProbeWriter:
    """The writer of one task's probes."""

    def __init__(self, model: LanguageModel, task: Task, listener: Listener) -> None:
        self._model, self._task, self._record = model, task, model.task(task.name)
        self._copies = copy_check(task.train, self._record.questions)
        stored = [*self._record.stored_questions, *self._record.all_labels, *self._record.fields]
        self._rare = RareWords(task.train, stored)
        self._seed = derive(model.settings.seed, "probes", task.name, self._record.examples)
        self._sampler = Sampler(model, self._seed, listener, activity="writing samples of")
        self._as_writer = nullcontext if self._record.generative else _writer(model, task, self._seed, listener)

    def samples(self, free: int, cues: Sequence[Example] = ()) -> tuple[list[Example], float | None]:
        """Of `free` samples and one for each cue, those that repeat no training input, and the percentage that do."""
        model, record = self._model, self._record
        orders = by_question(Order(record, free), model)
        orders.append(Order(record, len(cues), openings=_openings(model, record, cues)))
        with self._as_writer():
            written = [sample.example for sample in self._sampler.fill(orders, top_up=False)]
        formed = [example for example in written if belongs_to(record, example, model.tasks)]
        fresh = [example for example in formed if not self._copies(example)]
        return fresh, 100 * (1 - len(fresh) / len(formed)) if formed else None

    def probes(self, fresh: Sequence[Example]) -> list[Probe]:
        """Probes from these samples, and from more for each label that they leave short."""
        probes = self._answered(fresh)
        for attempt in range(1, _ROUNDS):
            cues = _next_cues(self._task, self._record, list(probes.values()), derive(self._seed, attempt - 1))
            free = min(_SAMPLES, _MOST_IN_A_ROUND - len(cues)) if len(probes) < _SAMPLES // 3 else 0
            probes |= self._answered(self.samples(free, cues)[0])
        return list(probes.values())

    def _answered(self, samples: Sequence[Example]) -> dict[tuple[str, str], Probe]:
        # Nearly every sample has some rare word, so it loses those and is answered as it is then.
        labels, rare = self._record.labels, self._rare
        asked = [Example(rare.removed_from(one.question), rare.removed_from(one.context), ("",)) for one in samples]
        asked = [one for one in asked if one.question and belongs_to(self._record, one, self._model.tasks)]
        return {
            (found.question, found.context): Probe(question=found.question, context=found.context, answer=valid)
            for found in answer(self._model, [one for one in asked if not self._copies(one)])
            if (valid := conforming(found.answer or "", self._record)) and (not labels or valid in labels)
            if not rare.found_in(valid)
        }


def _next_cues(task: Task, record: TaskRecord, probes: list[Probe], seed: int) -> list[Example]:
    """Real examples for further samples to open like, of each label that free sampling found too seldom."""
    rng, have, rows = random.Random(seed), Counter(p.answer for p in probes), defaultdict[str, list[Example]](list)
    for example in task.train:
        rows[example.answer].append(example)
    each, short = (
        3 * _PROBES_FOR_A_LABEL,
        [one for one in record.labels if rows[one] and have[one] < _PROBES_FOR_A_LABEL],
    )
    if len(short) * each > _MOST_IN_A_ROUND:
        # The commonest labels are the ones to watch, and each needs only a few probes.
        each = _PROBES_FOR_A_LABEL
        short = sorted(short, key=lambda label: -len(rows[label]))[: _MOST_IN_A_ROUND // each]
    return [cue for label in short for cue in rng.choices(rows[label], k=each)]


def _openings(model: LanguageModel, task: TaskRecord, cues: Sequence[Example]) -> list[Encoded | None]:
    """What each cue's sample is given: its question, if that is stored, and its first tokens."""
    stored = task.stored_questions
    return [
        replace(one, context=one.context[:_CUE_TOKENS]) if cue.question in stored or not one.question_first else None
        for cue, one in zip(cues, model.encode(cues), strict=True)
    ]


def _writer(
    model: LanguageModel, task: Task, seed: int, listener: Listener
) -> Callable[[], AbstractContextManager[None]]:
    """A block in which a model that was taught only to answer has a copy of its weights, briefly taught to write."""
    from askfirst.lm.engine.shards import shard_of
    from askfirst.lm.engine.training import train

    weights = [shard_of(weight).values for weight in model.backbone.trainable().values()]
    others = [weight.clone() for weight in weights]

    def exchange() -> None:
        for weight, other in zip(weights, others, strict=True):
            kept = weight.clone()
            weight.copy_(other)
            other.copy_(kept)

    @contextmanager
    def as_writer() -> Iterator[None]:
        exchange()
        yield
        exchange()

    def report(done: int, steps: int, loss: float | None) -> None:
        listener(Progress(f"preparing probes of {task.name}", done, steps))

    begin = model.begin(task.name)
    examples = random.Random(seed).sample(task.train, min(len(task.train), _WRITER_EXAMPLES))
    items = [Item(example, begin) for example in model.encode(examples)]
    writing = Objective(model.layout, fused=True, asking=begin, lm_weight=1.0)
    batches = Batches(items, writing, 8, min(4, _WRITER_EXAMPLES // len(items)), seed)
    brisk = replace(optimisation(model), lr=max(model.settings.lr, _WRITER_LR))
    with as_writer():
        train(model.backbone, batches, brisk, seed, progress=report)
    return as_writer
