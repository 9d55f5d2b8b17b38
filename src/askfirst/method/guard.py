"""The forgetting guard: inputs that the model made up, and the answers that it once gave to them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean

from askfirst.engine.training import train
from askfirst.events import Listener, Note, Progress, ignore, ticker
from askfirst.method import quotas
from askfirst.method.layout import Encoded
from askfirst.method.objective import Item, Lesson, Objective
from askfirst.method.relabel import current_label, relabel_all
from askfirst.method.stage import optimisation
from askfirst.method.student import Draft, Student
from askfirst.records import Probe, Retention, TaskRecord
from askfirst.seeds import derive
from askfirst.tasks import Example, Task, copy_check, score

_SAMPLES = 96
_PROBES_FOR_A_LABEL = 4
_FEWEST_TO_JUDGE = 2
_FEW_PROBES = 20
_ROUNDS = 3
_CUE_TOKENS = 2
_WRITER_EXAMPLES = 320
_WRITER_LR = 3e-4


@dataclass(frozen=True)
class Watch:
    """`copied` is the percentage of the free, well-formed samples that repeat a training input, if there are any."""

    probes: list[Probe]
    copied: float | None


def make_probes(student: Student, task: Task, listener: Listener = ignore) -> Watch:
    """Call this right after `task` was learned, while its data is at hand. The weights end as they began."""
    record = student.task(task.name)
    copies = copy_check(task.train, record.questions)
    seed = derive(student.settings.seed, "probes", task.name, record.examples)
    progress = ticker(listener, f"writing probes of {task.name}")
    probes: dict[tuple[str, str], Probe] = {}
    cues: list[Example | None] = [None] * max(_SAMPLES, 2 * _PROBES_FOR_A_LABEL * len(record.labels))
    copied = None
    with _writer(student, task, seed, listener) as as_learned:
        for attempt in range(_ROUNDS):
            openings = enumerate(_openings(student, record, cues))
            drafts = [Draft(task.name, derive(seed, attempt, number), opening) for number, opening in openings]
            written = student.write(drafts, progress=progress)
            formed = [example for example in written if example and _asks(record, example, student.history.tasks)]
            fresh = [example for example in formed if not copies(example)]
            if attempt == 0 and formed:
                copied = 100 * (1 - len(fresh) / len(formed))
            with as_learned():
                answers = student.answer(fresh)
            for found in answers:
                if found.answer and (not record.labels or found.answer in record.labels):
                    probe = Probe(question=found.question, context=found.context, answer=found.answer)
                    probes[found.question, found.context] = probe
            if not (cues := _next_cues(task, record, list(probes.values()), derive(seed, attempt))):
                break
    return Watch(list(probes.values()), copied)


def add_probes(
    student: Student, tasks: Sequence[Task], old: Mapping[str, list[Probe]], listener: Listener, *, keep: bool = True
) -> tuple[dict[str, list[Probe]], dict[str, float]]:
    """All the probes, and how much of each new task the model recites, which is found even if none is to be kept."""
    probes, copied = dict(old), {}
    for task in tasks:
        record = student.task(task.name)
        if keep or record.generative:
            watch = make_probes(student, task, listener)
            if watch.copied is not None:
                copied[task.name] = watch.copied
            probes[task.name] = extended(record, old.get(task.name, []), watch.probes)
            for note in blind_spots(record, probes[task.name]) if keep else ():
                listener(Note(note))
    return probes if keep else {}, copied


def extended(task: TaskRecord, old: list[Probe], new: list[Probe]) -> list[Probe]:
    """New probes cannot be checked against a task's earlier rows, so they join old ones only to fill a gap."""
    labels, questions = unwatched_labels(task, old), unwatched_questions(task, old)
    return old + [probe for probe in new if not old or probe.answer in labels or probe.question in questions]


def unwatched_labels(task: TaskRecord, probes: Sequence[Probe]) -> list[str]:
    covered = Counter(current_label(probe.answer, task) for probe in probes)
    return [label for label in task.labels if covered[label] < _FEWEST_TO_JUDGE]


def unwatched_questions(task: TaskRecord, probes: Sequence[Probe]) -> list[str]:
    covered = Counter(probe.question for probe in probes)
    return [question for question in task.questions if covered[question] < _FEWEST_TO_JUDGE]


def blind_spots(task: TaskRecord, probes: Sequence[Probe]) -> Iterator[str]:
    if not probes:
        yield f"The model wrote no usable probe of {task.name}, so the guard cannot watch it."
        return
    if len(probes) < _FEW_PROBES:
        yield f"{task.name} has few probes ({len(probes)}), so its estimated retention will be rough."
    if rare := unwatched_labels(task, probes):
        yield f"The guard has too few probes to watch these labels of {task.name}: {', '.join(rare)}."
    if unasked := unwatched_questions(task, probes):
        yield f"The guard has too few probes to watch these questions of {task.name}: {', '.join(map(repr, unasked))}."


def estimate_retention(
    student: Student, probes: Mapping[str, Sequence[Probe]], listener: Listener = ignore
) -> dict[str, Retention]:
    """How far the model still gives its recorded answers, by each task's own measure of agreement."""
    found = {}
    for name, recorded in probes.items():
        task = student.task(name)
        examples = relabel_all([Example(p.question, p.context, (p.answer,)) for p in recorded], task)
        if not examples:
            continue
        answers = [a.answer for a in student.answer(examples, progress=ticker(listener, f"probing {name}"))]
        asked = Counter(example.answer for example in examples)
        alive = {answer for answer, example in zip(answers, examples, strict=True) if answer == example.answer}
        found[name] = Retention(
            estimate=agreement(task, answers, examples),
            probes=len(examples),
            dead_labels=[label for label in task.labels if asked[label] >= _FEWEST_TO_JUDGE and label not in alive],
        )
    return found


def agreement(task: TaskRecord, answers: Sequence[str], probes: Sequence[Example]) -> float:
    # Probes are single turns, which the dialogue metric cannot judge.
    metric = task.metric if task.metric in {"nf1", "rouge"} else "em"
    if task.labels:
        return score(metric, answers, probes)
    # Samples crowd around the easiest answer, which a model that has lost the task still gives. So each counts once.
    # That holds within a question: one with two answers must not vanish beside one with hundreds.
    groups: defaultdict[str | None, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for answer, probe in zip(answers, probes, strict=True):
        question = probe.question if probe.question in task.questions else None
        groups[question][probe.answer].append(score(metric, [answer], [probe]))
    means = [fmean(map(fmean, by_answer.values())) for by_answer in groups.values()]
    return fmean(means, [sum(map(len, by_answer.values())) for by_answer in groups.values()])


def _asks(task: TaskRecord, example: Example, tasks: Sequence[TaskRecord]) -> bool:
    if task.question is not None:
        return example.question == task.question.strip() and bool(example.context)
    return example.question in task.questions or all(example.question != other.question for other in tasks)


def _next_cues(task: Task, record: TaskRecord, probes: list[Probe], seed: int) -> list[Example | None]:
    """Free sampling seldom finds a rare label, so further samples open as real examples of that label do."""
    chance, have, cues = random.Random(seed), Counter(p.answer for p in probes), list[Example | None]()
    for label in record.labels:
        if have[label] < _PROBES_FOR_A_LABEL and (examples := [e for e in task.train if e.answer == label]):
            cues += chance.choices(examples, k=3 * _PROBES_FOR_A_LABEL)
    return cues + [None] * (_SAMPLES if len(probes) < _SAMPLES // 3 else 0)


def _openings(student: Student, task: TaskRecord, cues: Sequence[Example | None]) -> list[Encoded | None]:
    """A sample is given a stored question, each as often as it was asked, and the first tokens of its cue."""
    turns = Counter(quotas.of_questions(cues.count(None), task)).elements()
    stored = {task.question, *task.questions}
    questions = [next(turns) if cue is None else cue.question if cue.question in stored else None for cue in cues]
    blanks = [Example(q or "", cue.context if cue else "", ("",)) for q, cue in zip(questions, cues, strict=True)]
    return [
        None if question is None and student.layout.question_first else replace(one, context=one.context[:_CUE_TOKENS])
        for question, one in zip(questions, student.encode(blanks), strict=True)
    ]


@contextmanager
def _writer(student: Student, task: Task, seed: int, listener: Listener) -> Iterator["_Swap"]:
    """A model that was taught only to answer cannot write, so it is briefly taught to, and then put back."""
    swap = _Swap(student, copy=not student.task(task.name).generative)
    if swap.other:
        begin = student.begin(task.name)
        examples = random.Random(seed).sample(task.train, min(len(task.train), _WRITER_EXAMPLES))
        items = [Item(example, begin) for example in student.encode(examples)]
        writing = Objective(student.layout, fused=True, asking=begin, lm_weight=1.0)
        lesson = Lesson(items, writing, 8, min(4, _WRITER_EXAMPLES // len(items)), seed)

        def report(done: int, loss: float | None) -> None:
            listener(Progress(f"preparing probes of {task.name}", done, len(lesson)))

        brisk = replace(optimisation(student), lr=max(student.settings.lr, _WRITER_LR))
        train(student.backbone, lesson, brisk, seed, after_step=report)
    yield swap
    swap.exchange()


class _Swap:
    """A second set of weights. Calling it gives a block in which the model has those."""

    def __init__(self, student: Student, copy: bool) -> None:
        self._weights = student.backbone.trainable()
        self.other = {name: weight.detach().clone() for name, weight in self._weights.items()} if copy else {}

    def exchange(self) -> None:
        for name, other in self.other.items():
            self._weights[name].data, self.other[name] = other, self._weights[name].data

    @contextmanager
    def __call__(self) -> Iterator[None]:
        self.exchange()
        yield
        self.exchange()
