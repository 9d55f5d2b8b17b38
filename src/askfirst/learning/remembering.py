"""Teaching the label memory a stage's rows, and any old task that was learned without it."""

from askfirst.answering.model import Model
from askfirst.data import Task
from askfirst.data.kinds import one_label_each
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ticker
from askfirst.learning.memory_guard import MemoryGuard
from askfirst.lm.engine.resuming import Checkpointer
from askfirst.lm.writing import Sample
from askfirst.memory.encoder import PinnedEncoder
from askfirst.memory.fields.learning import RecordLesson
from askfirst.memory.lesson import Lesson
from askfirst.memory.memory import Memory, labels_of
from askfirst.memory.passages import MOST_CHARACTERS
from askfirst.records import TaskRecord
from askfirst.records.describe import describe, known_after
from askfirst.training.orders import Order, balanced
from askfirst.training.part import StagePlan
from askfirst.training.sampler import Sampler

_SAMPLES_FOR_A_LABEL, _FEWEST_SAMPLES = 20, 200
_TEXTS_TO_CHECK, _MOST_UNKNOWN = 200, 0.2


def prepare_memory(model: Model, plan: StagePlan) -> Memory | None:
    """The model's memory, with its encoder loaded. It gets one with its first labels, if the method remembers.

    A memory cannot be made again once its rows are gone, so it then stays under any method.
    """
    labelled = any(task.suits_memory for task in known_after(plan.tasks, model.tasks))
    if model.memory is None and plan.remembers and labelled:
        model.memory = Memory(PinnedEncoder.new(plan.settings.encoder, model.placement))
    if model.memory:
        model.memory.encoder.load()
    return model.memory


def remember(
    model: Model, plan: StagePlan, seed: int, guard: MemoryGuard | None, checkpointer: Checkpointer, listener: Listener
) -> None:
    if not (memory := prepare_memory(model, plan)):
        return
    known = list(model.tasks)
    arriving = {(task.name, row.answer) for task in plan.tasks for row in one_label_each(task.train, task.answer_kind)}
    arriving |= {(task.name, name) for task in plan.tasks for name in task.fields_given({})}
    memory.follow(known)
    for record in known:
        missing = any((record.name, label) not in arriving for label in record.remembered)
        if memory.takes(record) and missing and not memory.knows_of(record):
            if (weights := model.weights) and record.generative:
                count = max(_FEWEST_SAMPLES, _SAMPLES_FOR_A_LABEL * len(record.all_labels))
                orders = balanced(Order(record, count), weights, seed)
                _recall(memory, record, Sampler(weights, seed, listener, checkpointer).fill(orders), listener)
            else:
                lack = f"The model cannot write {record.name}, so the label memory lacks its labels"
                listener(Note(f"{lack}. To add them, learn its data with --again."))
    for task, digest in zip(plan.tasks, plan.digests, strict=True):
        record = describe(task, known, task.name in plan.repeated)
        known[record.slot : record.slot + 1] = [record]
        memory.follow(known)
        if memory.takes(record) and memory.admits(record, digest):
            _learn(memory, record, task, plan, guard, listener)


def note_untaught(model: Model, plan: StagePlan) -> None:
    """Record the tasks of a stage that leaves the weights alone, so that only the memory knows their new labels."""
    for task in plan.tasks:
        old = {label for known in model.tasks if known.name == task.name for label in known.all_labels}
        record = describe(task, model.tasks, task.name in plan.repeated, tests=plan.test_data(task))
        untaught = [*record.untaught, *(label for label in record.all_labels if label not in old)]
        model.set_task(record.model_copy(update={"untaught": untaught}))


def _learn(
    memory: Memory, record: TaskRecord, task: Task, plan: StagePlan, guard: MemoryGuard | None, listener: Listener
) -> None:
    texts, question = [row.context[:MOST_CHARACTERS] for row in task.train[:_TEXTS_TO_CHECK]], str(record.question)
    if memory.encoder.load().unknown_share(texts) > _MOST_UNKNOWN:
        remedy = "For a new model, choose a multilingual --encoder."
        listener(Note(f"The encoder cannot read much of {task.name}. {remedy}"))
    lesson = memory.lesson(
        record, task.train, plan.settings.exact_sums, ticker(listener, f"remembering {task.name}"), task.is_picked
    )
    if isinstance(lesson, RecordLesson):
        _learn_records(memory, lesson, guard, listener)
    else:
        _learn_labels(memory, record, task, lesson, guard, listener)
    known = memory.sums[question].labels if question in memory.sums else []
    if not plan.trains and len(known) < (1 if record.fields else 2):
        raise InputError(f"A label memory needs two labels, and {task.name} has not. Add rows.")
    if old := memory.lacks(record):
        listener(
            Note(
                f"The label memory has no row of these labels of {task.name}, so it cannot give them: {', '.join(old)}."
            )
        )


def _learn_labels(
    memory: Memory, record: TaskRecord, task: Task, lesson: Lesson, guard: MemoryGuard | None, listener: Listener
) -> None:
    if repeats := sum(bool(labels_of(row.answer, record)) for row in task.train) - len(lesson.rows):
        listener(Note(f"Rows of {task.name} that repeat others, and that the label memory counts once: {repeats:,}."))
    if lesson.may_repeat:
        listener(
            Note(f"The label memory of {task.name} is from an earlier release, so any row that it had counts twice.")
        )
    if lesson.rows:
        if guard:
            guard.check(lesson, listener)
        memory.sums[str(record.question)], right = lesson.learned()
        if right is not None:
            gets = f"has an F1 of {100 * right:.1f}" if record.set_labels else f"gets {right:.1%} right"
            listener(Note(f"On new rows of {task.name} that it has not seen, the label memory alone {gets}."))
        if suspected := round(lesson.suspected * len(lesson.rows)):
            listener(
                Note(
                    f"Rows of {task.name} whose label is probably wrong: about {suspected:,}. "
                    "`askfirst review` lists them."
                )
            )


def _learn_records(memory: Memory, lesson: RecordLesson, guard: MemoryGuard | None, listener: Listener) -> None:
    name = lesson.task.name
    if guard:
        guard.check_records(memory, lesson)
    if lesson.lost:
        lost = ", ".join(f"{field} ({count:,})" for field, count in lesson.lost.most_common())
        listener(Note(f"Rows of {name} that the label memory leaves out, as a value is not in their text: {lost}."))
    if lesson.repeats:
        listener(
            Note(f"Rows of {name} that repeat earlier ones, or all but their names and numbers: {lesson.repeats:,}.")
        )
    sums, f1 = lesson.learned()
    if sums.centres:
        memory.sums[str(lesson.task.question)] = sums
    if f1 is not None:
        listener(
            Note(f"On new rows of {name} that it has not seen, the label memory copies with an F1 of {100 * f1:.1f}.")
        )


def _recall(memory: Memory, record: TaskRecord, samples: list[Sample], listener: Listener) -> None:
    question = str(record.question)
    if examples := [one.example for one in samples if one.example.question == question.strip()]:
        lesson = memory.lesson(record, examples)
        if lesson.rows:
            memory.sums[question], _ = lesson.learned()
    known = len(record.remembered) - len(memory.lacks(record))
    note = f"{record.name} was learned without the label memory, which now knows {known} of its labels"
    listener(Note(f"{note} from samples that the model wrote. That is rougher than real rows."))
