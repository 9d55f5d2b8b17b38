"""Training one stage: the new examples and whatever the method's parts add to them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from statistics import fmean
from typing import TYPE_CHECKING, Any

from askfirst.data import Example
from askfirst.data.kinds import one_label_each
from askfirst.errors import InputError
from askfirst.events import Note, Progress
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.engine.stopping import Stopping
from askfirst.lm.layout import Encoded, Layout, reserved_tokens
from askfirst.lm.writing import Sample
from askfirst.records import TaskRecord, TrainingRecord
from askfirst.records.describe import describe
from askfirst.records.settings import Settings
from askfirst.records.shapes import lengths_of
from askfirst.training.batches import Batches
from askfirst.training.objective import Item, Objective
from askfirst.training.part import Part, Stage, StagePlan, Training, with_state

if TYPE_CHECKING:
    from askfirst.lm.engine.optimizer import Optimisation
    from askfirst.lm.language_model import LanguageModel


@dataclass(frozen=True)
class Trained:
    """The record of a stage's training, and the samples that it replayed."""

    record: TrainingRecord
    samples: list[Sample]


def train_stage(stage: Stage, after_epoch: Callable[[int], object] | None = None, began: float = 0) -> Trained:
    """Teach the weights in place. The stage's time counts from when it `began`, or from now."""
    from askfirst.lm.engine.training import train

    started, plan, model = began or time.monotonic(), stage.plan, stage.model
    parts = with_state(plan.acting, model.state)
    if dropped := sorted(model.state.keys() - {part.state_name for part in parts}):
        stage.listener(Note(f"{plan.settings.method} has no {' or '.join(dropped)}, so this stage deletes its state."))

    # Samples must come from the model as it was, so the new tasks get their records and tokens only afterwards.
    replay = [found for part in parts if (found := part.before_stage(stage))]
    training = prepare(stage, parts, {task.name: task.train for task in plan.tasks})
    if cut := sum(item.example.truncated for item in training.new):
        note = f"Examples of {plan.name} whose context is cut to fit {model.layout.max_length} tokens: {cut}."
        stage.listener(Note(note))
    training.old = [pool for found in replay for pool in found.pools]
    for part in parts:
        part.before_training(stage, training)
    _save_state(parts, model)
    batches, paused = batches_of(training, plan.settings, stage.seed), 0.0
    if training.enough is not None:
        stopping = Stopping(batches.steps_in_epoch, training.enough, _probability_by_guessing(training.new))
        training.optimisation = replace(training.optimisation, stopping=stopping)

    def progress(done: int, steps: int, loss: float | None) -> None:
        nonlocal paused
        if steps < len(batches) and done == steps - batches.steps_in_epoch:
            last = f"epoch {steps // batches.steps_in_epoch} of at most {batches.epochs}"
            stage.listener(Note(f"The answers of {plan.name} have levelled or are learned, so {last} is the last."))
        stage.listener(Progress(plan.activity, done, steps, loss))
        # The last epoch is over only once the parts have had their say.
        if after_epoch and done % batches.steps_in_epoch == 0 and done < steps:
            paused -= time.monotonic()
            after_epoch(done // batches.steps_in_epoch)
            paused += time.monotonic()

    saved = stage.checkpointer.checkpoint("model")
    fit = train(
        model.backbone, batches, training.optimisation, stage.seed, hooks=parts, checkpoint=saved, progress=progress
    )
    training.fits.append(fit)
    for part in parts:
        part.after_stage(stage, training)
    _save_state(parts, model)

    epochs = len(fit.losses) // batches.steps_in_epoch
    record = stage_facts(
        plan,
        model.runtime,
        truncated=cut,
        epochs=epochs,
        passes=epochs * batches.examples_in_epoch,
        loss=fmean(fit.losses[-batches.steps_in_epoch :]),
        seconds=time.monotonic() - started + sum(one.resumed for one in training.fits),
        training_seconds=sum(one.seconds for one in training.fits) - paused,
        replay={task: count for found in replay for task, count in found.counts.items()},
    )
    return Trained(record, [sample for found in replay for sample in found.samples])


def prepare(stage: Stage, parts: Sequence[Part], rows: Mapping[str, Sequence[Example]]) -> Training:
    """Give the model records of the stage's tasks, and set up training on these `rows` of theirs."""
    plan, model, settings = stage.plan, stage.model, stage.plan.settings
    # A question does not say which task it belongs to, so all that vary must stand in one place.
    places = [task.question_last for task in model.tasks if task.question is None and task.longest_example]
    # In a chat, the user's message would change places with any system message that is not a task's.
    question_last = all(places) if places else plan.question_last and settings.format != "chat"
    for task in plan.tasks:
        record = describe(task, model.tasks, task.name in plan.repeated, tests=plan.test_data(task))
        lengths = Counter(record.answer_lengths)
        if record.has_shapes and not (lengths and task.name in plan.repeated):
            lengths.update(lengths_of([row.answer for row in task.train], record))
        noted = {"question_last": question_last and record.question is None, "answer_lengths": dict(lengths)}
        model.set_task(record.model_copy(update=noted))
    encoded = {name: model.encode(own) for name, own in rows.items()}
    for name, examples in encoded.items():
        model.set_task(_with_room_for(examples, model.task(name), model.layout))
    for record in model.tasks:
        model.set_task(with_room_for_new_names(record, model.layout))
    fused = settings.objective == "fused"
    objective = Objective(model.layout, fused, model.asking, plan.lm_weight, plan.rq_weight, settings.marker_weight)
    for part in parts:
        if not isinstance(objective := part.objective(objective, stage), Objective):
            raise InputError(f"{part.state_name}.objective must return the objective, changed or not. Correct it.")
    for task in plan.tasks:
        record, answers = model.task(task.name), {row.answer for row in one_label_each(task.train, task.answer_kind)}
        taught = {"generative": objective.lm_weight > 0, "label_first": task.name in objective.label_first}
        taught["shape_cued"] = task.name in objective.shape_cues
        answers.update(task.fields_given({}))
        untaught = [label for label in record.untaught if label not in answers]
        model.set_task(record.model_copy(update={**taught, "untaught": untaught}))
    new = [Item(example, model.begin(name), task=name) for name, examples in encoded.items() for example in examples]
    return Training(new, [], objective, optimisation(model))


def _with_room_for(examples: Sequence[Encoded], task: TaskRecord, layout: Layout) -> TaskRecord:
    example = max(task.longest_example, *(layout.overhead + len(e.question + e.context + e.answer) for e in examples))
    answer = max(task.longest_answer, *(len(e.answer) for e in examples))
    return task.model_copy(update={"longest_example": example, "longest_answer": answer})


def with_room_for_new_names(task: TaskRecord, layout: Layout) -> TaskRecord:
    """The record with lengths that fit its renamed labels, which replay teaches though no new row may have them."""
    longest = max((len(layout.answer_tokens(name)) for name in task.renamed.values()), default=0)
    more = max(longest - task.longest_answer, 0)
    lengths = {"longest_answer": task.longest_answer + more, "longest_example": task.longest_example + more}
    return task.model_copy(update=lengths)


def _probability_by_guessing(items: Sequence[Item]) -> float:
    """The answers' mean probability under a model that reads the question and no context."""
    asked = Counter(item.example.question for item in items)
    answered = Counter((item.example.question, item.example.answer) for item in items)
    # An example does not count towards its own answer, or a question that is asked once would be certain.
    return sum(n * (n - 1) / asked[question] for (question, _), n in answered.items()) / len(items)


def stage_facts(plan: StagePlan, runtime: Runtime, **figures: Any) -> TrainingRecord:
    """The record of what was learned, when and on which hardware, with the measured `figures`."""
    return TrainingRecord(
        task=plan.name,
        tasks=[task.name for task in plan.tasks],
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        hardware=runtime.described(plan.trains),
        versions={package: version(package) for package in ("askfirst", "torch", "transformers")},
        examples=plan.size,
        **figures,
    )


def _save_state(parts: Sequence[Part], model: LanguageModel) -> None:
    from torch import Tensor

    for part in parts:
        if not all(isinstance(value, Tensor) for value in part.state.values()):
            raise InputError(f"The state of {part.state_name} can hold only tensors. Wrap values in torch.tensor.")
    model.state = {part.state_name: part.state for part in parts if part.state}


def batches_of(training: Training, settings: Settings, seed: int) -> Batches:
    size = len(training.new) + sum(pool.shown for pool in training.old)
    batch_size, epochs = settings.batch_size_for(size), settings.epochs_for(size)
    return Batches(training.new, training.objective, batch_size, epochs, seed, training.old)


def optimisation(model: LanguageModel) -> Optimisation:
    from askfirst.lm.engine.optimizer import Optimisation

    settings = model.settings
    return Optimisation(
        lr=settings.lr,
        epsilon=settings.adam_epsilon,
        weight_decay=settings.weight_decay,
        warmup=settings.warmup,
        clip=settings.clip,
        dropout=None if settings.dropout == "base" else settings.dropout,
        new_tokens=tuple(map(model.layout.token, reserved_tokens(len(model.tasks)))),
        new_token_pace=settings.new_token_pace,
        gradient_checkpointing=settings.gradient_checkpointing,
    )
