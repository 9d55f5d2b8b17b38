"""Writing the forgetting guard's probes of a task, right after it was learned."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from askfirst.engine.training import train
from askfirst.evaluation.guard import blind_spots, extended
from askfirst.events import Listener, Note, Progress, ticker
from askfirst.model.answering import answer
from askfirst.model.language_model import LanguageModel
from askfirst.model.layout import Encoded
from askfirst.model.writing import Draft, write
from askfirst.records import Probe, Probes, TaskRecord
from askfirst.records.structure import conforming
from askfirst.seeds import derive
from askfirst.tasks import Example, Task, copy_check
from askfirst.training import quotas
from askfirst.training.batches import Batches
from askfirst.training.objective import Item, Objective
from askfirst.training.stage import optimisation

_SAMPLES = 96
_PROBES_FOR_A_LABEL = 4
_ROUNDS = 3
_CUE_TOKENS = 2
_WRITER_EXAMPLES = 320
_WRITER_LR = 3e-4


def add_probes(
    model: LanguageModel, tasks: Sequence[Task], old: Probes, listener: Listener, *, keep: bool
) -> tuple[Probes, dict[str, float]]:
    """All the probes, and how much of each new task the model recites, which is found even if none is to be kept."""
    probes, copied = dict(old), {}
    for task in tasks:
        record = model.task(task.name)
        if keep or record.generative:
            new, share = _make_probes(model, task, listener)
            if share is not None:
                copied[task.name] = share
            probes[task.name] = extended(record, old.get(task.name, []), new)
            for note in blind_spots(record, probes[task.name]) if keep else ():
                listener(Note(note))
    return probes if keep else {}, copied


def _make_probes(model: LanguageModel, task: Task, listener: Listener) -> tuple[list[Probe], float | None]:
    """New probes, and the percentage of the free, well-formed samples that repeat a training input."""
    record = model.task(task.name)
    copies = copy_check(task.train, record.questions)
    seed = derive(model.settings.seed, "probes", task.name, record.examples)
    as_writer = nullcontext if record.generative else _writer(model, task, seed, listener)
    probes: dict[tuple[str, str], Probe] = {}
    cues: list[Example | None] = [None] * max(_SAMPLES, 2 * _PROBES_FOR_A_LABEL * len(record.labels))
    copied = None
    for attempt in range(_ROUNDS):
        openings = enumerate(_openings(model, record, cues))
        drafts = [Draft(task.name, derive(seed, attempt, number), opening) for number, opening in openings]
        with as_writer():
            written = write(model, drafts, ticker(listener, f"writing probes of {task.name}"))
        formed = [example for example in written if example and _asks(record, example, model.tasks)]
        fresh = [example for example in formed if not copies(example)]
        if attempt == 0 and formed:
            copied = 100 * (1 - len(fresh) / len(formed))
        for found in answer(model, fresh):
            valid = conforming(found.answer or "", record)
            if valid and (not record.labels or valid in record.labels):
                probe = Probe(question=found.question, context=found.context, answer=valid)
                probes[found.question, found.context] = probe
        if not (cues := _next_cues(task, record, list(probes.values()), derive(seed, attempt))):
            break
    return list(probes.values()), copied


def _asks(task: TaskRecord, example: Example, tasks: Sequence[TaskRecord]) -> bool:
    if task.question is not None:
        return example.question == task.question.strip() and bool(example.context)
    return example.question in task.questions or all(example.question != other.question for other in tasks)


def _next_cues(task: Task, record: TaskRecord, probes: list[Probe], seed: int) -> list[Example | None]:
    """Real examples for further samples to open like, of each label that free sampling found too seldom."""
    chance, have, cues = random.Random(seed), Counter(p.answer for p in probes), list[Example | None]()
    for label in record.labels:
        if have[label] < _PROBES_FOR_A_LABEL and (examples := [e for e in task.train if e.answer == label]):
            cues += chance.choices(examples, k=3 * _PROBES_FOR_A_LABEL)
    return cues + [None] * (_SAMPLES if len(probes) < _SAMPLES // 3 else 0)


def _openings(model: LanguageModel, task: TaskRecord, cues: Sequence[Example | None]) -> list[Encoded | None]:
    """What each sample is given: a stored question, each as often as it was asked, and its cue's first tokens."""
    turns = Counter(quotas.of_questions(cues.count(None), task)).elements()
    stored = {task.question, *task.questions}
    questions = [next(turns) if cue is None else cue.question if cue.question in stored else None for cue in cues]
    blanks = [Example(q or "", cue.context if cue else "", ("",)) for q, cue in zip(questions, cues, strict=True)]
    return [
        None if question is None and model.layout.question_first else replace(one, context=one.context[:_CUE_TOKENS])
        for question, one in zip(questions, model.encode(blanks), strict=True)
    ]


def _writer(
    model: LanguageModel, task: Task, seed: int, listener: Listener
) -> Callable[[], AbstractContextManager[None]]:
    """A block in which a model that was taught only to answer has a copy of its weights, briefly taught to write."""
    weights = model.backbone.trainable()
    other = {name: weight.detach().clone() for name, weight in weights.items()}

    def exchange() -> None:
        for name, weight in weights.items():
            weight.data, other[name] = other[name], weight.data

    @contextmanager
    def as_writer() -> Iterator[None]:
        exchange()
        yield
        exchange()

    def report(done: int, loss: float | None) -> None:
        listener(Progress(f"preparing probes of {task.name}", done, len(batches)))

    begin = model.begin(task.name)
    examples = random.Random(seed).sample(task.train, min(len(task.train), _WRITER_EXAMPLES))
    items = [Item(example, begin) for example in model.encode(examples)]
    writing = Objective(model.layout, fused=True, asking=begin, lm_weight=1.0)
    batches = Batches(items, writing, 8, min(4, _WRITER_EXAMPLES // len(items)), seed)
    brisk = replace(optimisation(model), lr=max(model.settings.lr, _WRITER_LR))
    with as_writer():
        train(model.backbone, batches, brisk, seed, progress=report)
    return as_writer
