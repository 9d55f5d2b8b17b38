"""One stage of the lifelong loop: replay, mix, train, score."""

import random
import time
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from itertools import accumulate
from statistics import fmean

from torch import Tensor

from askfirst.engine.anchor import Anchor
from askfirst.engine.loss import Teacher, backpropagate
from askfirst.engine.optimizer import Optimisation
from askfirst.engine.packing import Tokens
from askfirst.engine.training import train
from askfirst.events import Listener, Note, Progress, ignore
from askfirst.method.enrolment import describe
from askfirst.method.layout import reserved_tokens
from askfirst.method.objective import Item, Lesson, Objective, Pool
from askfirst.method.recipes import Recipe, recipe_for
from askfirst.method.rehearsal import rehearse
from askfirst.method.replay import Sample
from askfirst.method.scoring import Evaluation, Exam, evaluate
from askfirst.method.student import Student
from askfirst.method.workspace import Workspace
from askfirst.records import History, StageRecord
from askfirst.seeds import derive
from askfirst.tasks import Example, Task

# The most that is read, of the old data and again of the new, to find the directions that each relies on.
_ANCHOR_EXAMPLES, _ANCHOR_TOKENS = 600, 32_768


@dataclass(frozen=True)
class Stage:
    """`tasks` is one task, or all of them for a joint recipe. `real` is the old data of a recipe that keeps it."""

    tasks: Sequence[Task]
    exams: Sequence[Exam]
    real: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    score_each_epoch: bool = False

    @property
    def name(self) -> str:
        return "+".join(task.name for task in self.tasks)


@dataclass(frozen=True)
class Outcome:
    """`epochs` holds an evaluation after each epoch if the stage asked for that, the last being `evaluation`."""

    record: StageRecord
    evaluation: Evaluation
    epochs: list[Evaluation]
    samples: list[Sample]


def learn_stage(student: Student, stage: Stage, workspace: Workspace, listener: Listener = ignore) -> Outcome:
    """Teach `student` in place, under its settings. The caller adds the record to its history."""
    started, settings, recipe = time.monotonic(), student.settings, recipe_for(student.settings)
    seed = derive(settings.seed, len(student.history.stages), stage.name)
    encoded = {task.name: student.encode(task.train) for task in stage.tasks}
    if truncated := sum(example.truncated for examples in encoded.values() for example in examples):
        listener(
            Note(
                f"Examples of {stage.name} whose context is cut to fit {student.layout.max_length} tokens: {truncated}."
            )
        )

    size = sum(len(task.train) for task in stage.tasks)
    rehearsal = rehearse(student, size, seed, stage.real, workspace, listener)

    for task in stage.tasks:
        student.record(describe(student, task, encoded[task.name]))
    new = [Item(example, student.begin(name), task=name) for name, examples in encoded.items() for example in examples]
    lesson = _lesson(student, recipe, new, seed, rehearsal.pools)
    anchor = _anchor(student, recipe, rehearsal.pools, new, seed)

    preparing = time.monotonic() - started
    teacher, teacher_seconds = _teacher(student, stage, recipe, new, seed, workspace, listener)

    def score_epoch(epoch: int) -> Evaluation:
        return evaluate(student, stage.exams, listener, workspace, f"epoch {epoch}")

    epochs: dict[int, Evaluation] = {}
    pauses: list[float] = []

    def after_step(done: int, loss: float | None) -> None:
        listener(Progress(f"learning {stage.name}", done, len(lesson), loss))
        if stage.score_each_epoch and done % lesson.steps_in_epoch == 0:
            paused = time.monotonic()
            epochs[done // lesson.steps_in_epoch] = score_epoch(done // lesson.steps_in_epoch)
            pauses.append(time.monotonic() - paused)

    penalty = partial(recipe.loss.value, dict(student.backbone.trainable()), student.kept) if recipe.loss else None
    trained = train(
        student.backbone,
        lesson,
        _with_still_words(student, recipe, new) if student.history.stages else optimisation(student),
        seed,
        teacher=teacher,
        penalty=penalty,
        anchor=anchor,
        checkpoint=workspace.checkpoint("student"),
        after_step=after_step,
    )
    trained_at = time.monotonic()
    if recipe.loss:
        student.kept = recipe.loss.keep(
            dict(student.backbone.trainable()), student.kept, _gradients(student, new, seed)
        )

    # Epochs that an earlier attempt scored come back from the workspace.
    scored = range(1 if stage.score_each_epoch else lesson.epochs, lesson.epochs + 1)
    evaluations = [epochs.get(epoch) or score_epoch(epoch) for epoch in scored]
    each_epoch = evaluations if stage.score_each_epoch else []
    record = StageRecord(
        task=stage.name,
        tasks=list(encoded),
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        checksums={name: sha for task in stage.tasks if task.source for name, sha in task.source.checksums.items()},
        settings=settings,
        hardware=str(student.runtime),
        versions={package: version(package) for package in ("askfirst", "torch", "transformers")},
        examples=len(new),
        truncated=truncated,
        epochs=lesson.epochs,
        passes=lesson.epochs * lesson.examples_in_epoch,
        loss=fmean(trained.losses[-lesson.steps_in_epoch :]),
        seconds=preparing + teacher_seconds + trained.seconds + time.monotonic() - trained_at,
        training_seconds=teacher_seconds + trained.seconds - sum(pauses),
        replay=rehearsal.counts,
        scores=evaluations[-1].scores,
        epoch_scores=[evaluation.scores for evaluation in each_epoch],
        label_reports=evaluations[-1].label_reports,
    )
    return Outcome(record, evaluations[-1], each_epoch, rehearsal.samples)


def optimisation(student: Student) -> Optimisation:
    settings = student.settings
    return Optimisation(
        lr=settings.lr,
        epsilon=settings.adam_epsilon,
        weight_decay=settings.weight_decay,
        warmup=settings.warmup,
        clip=settings.clip,
        dropout=None if settings.dropout == "base" else settings.dropout,
        softmax_floor=settings.softmax_floor if settings.objective == "fused" else 0.0,
        new_tokens=tuple(map(student.layout.token, reserved_tokens(len(student.history.tasks)))),
        new_token_pace=settings.new_token_pace,
        gradient_checkpointing=settings.gradient_checkpointing,
    )


def _with_still_words(student: Student, recipe: Recipe, new: Sequence[Item]) -> Optimisation:
    """Under LoRA no word's embedding learns anyway."""
    used = new if recipe.refinements.still_words and not student.settings.lora else ()
    words = {token for item in used for token in student.layout.sequence(item.begin, item.example)}
    return replace(optimisation(student), words=tuple(sorted(words)))


def _anchor(student: Student, recipe: Recipe, pools: Sequence[Pool], new: Sequence[Item], seed: int) -> Anchor | None:
    def some(items: Sequence[Item]) -> list[Tokens]:
        drawn = random.Random(seed).sample(items, min(len(items), _ANCHOR_EXAMPLES))
        asked = [student.layout.sequence(student.asking, item.example)[:-1] for item in drawn]
        return asked[: 1 + bisect(list(accumulate(map(len, asked))), _ANCHOR_TOKENS)]

    old, strength = [item for pool in pools for item in pool.items], recipe.refinements.anchor
    return Anchor(student.backbone, some(old), some(new), strength) if old and strength else None


def objective(student: Student, recipe: Recipe) -> Objective:
    return Objective(
        student.layout,
        fused=student.settings.objective == "fused",
        asking=student.asking,
        lm_weight=recipe.lm_weight,
        rq_weight=recipe.rq_weight,
        marker_weight=student.settings.marker_weight,
        taught=recipe.teacher_temperature is not None,
        label_first=frozenset(task.name for task in student.history.tasks if student.writes_from_labels(task)),
    )


def _lesson(student: Student, recipe: Recipe, items: list[Item], seed: int, pools: Sequence[Pool] = ()) -> Lesson:
    settings, size = student.settings, len(items) + sum(pool.shown for pool in pools)
    batch_size, epochs = settings.batch_size_for(size), settings.epochs_for(size)
    return Lesson(items, objective(student, recipe), batch_size, epochs, seed, pools)


def _teacher(
    student: Student, stage: Stage, recipe: Recipe, new: list[Item], seed: int, workspace: Workspace, listener: Listener
) -> tuple[Teacher | None, float]:
    """The base model trained on the new task alone, with the student's vocabulary; and the seconds that took."""
    if recipe.teacher_temperature is None:
        return None, 0.0
    teacher = Student.from_base(History(settings=student.settings), student.runtime)
    for task in student.history.tasks:
        teacher.record(task)
    lesson = _lesson(teacher, replace(recipe, teacher_temperature=None), new, derive(seed, "teacher"))
    trained = train(
        teacher.backbone,
        lesson,
        optimisation(teacher),
        derive(seed, "teacher"),
        checkpoint=workspace.checkpoint("teacher"),
        after_step=lambda done, loss: listener(Progress(f"teacher of {stage.name}", done, len(lesson), loss)),
    )
    return Teacher(teacher.backbone, recipe.teacher_temperature), trained.seconds


def _gradients(student: Student, items: list[Item], seed: int) -> Iterator[dict[str, Tensor]]:
    answering = Objective(student.layout, fused=False, asking=student.asking)
    for item in random.Random(derive(seed, "gradients")).sample(items, len(items)):
        backpropagate(student.backbone, answering.weigh([item]))
        found = {name: p.grad for name, p in student.backbone.trainable().items() if p.grad is not None}
        student.backbone.model.zero_grad()
        yield found
