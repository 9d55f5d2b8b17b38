"""Teaching the label memory a stage's rows, and any old task that was learned without it."""

from askfirst.answering.model import Model
from askfirst.data import Task
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ticker
from askfirst.learning.memory_guard import check_labels
from askfirst.lm.engine.resuming import Checkpointer
from askfirst.lm.writing import Sample
from askfirst.memory.features import Features
from askfirst.memory.memory import LEAST_ROWS, Memory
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
    labelled = any(task.has_label_question for task in known_after(plan.tasks, model.tasks))
    if model.memory is None and plan.remembers and labelled:
        model.memory = Memory(Features.new(plan.settings.encoder, model.placement))
    if model.memory:
        model.memory.features.encoder()
    return model.memory


def remember(
    model: Model, plan: StagePlan, seed: int, guarded: bool, checkpointer: Checkpointer, listener: Listener
) -> None:
    if not (memory := prepare_memory(model, plan)):
        return
    known, arriving = list(model.tasks), {(task.name, row.answer) for task in plan.tasks for row in task.train}
    memory.follow(known)
    for record in known:
        missing = any((record.name, label) not in arriving for label in record.labels)
        if record.has_label_question and missing and not memory.knows_of(record):
            if (weights := model.weights) and record.generative:
                count = max(_FEWEST_SAMPLES, _SAMPLES_FOR_A_LABEL * len(record.labels))
                orders = balanced(Order(record, count), weights, seed)
                _recall(memory, record, Sampler(weights, seed, listener, checkpointer).fill(orders), listener)
            else:
                lack = f"The model cannot write {record.name}, so the label memory lacks its labels"
                listener(Note(f"{lack}. To add them, learn its data with --again."))
    for task, digest in zip(plan.tasks, plan.digests, strict=True):
        record = describe(task, known, task.name in plan.repeated)
        known[record.slot : record.slot + 1] = [record]
        memory.follow(known)
        if record.has_label_question and memory.is_new(record, digest):
            if guarded and memory.trust(str(record.question)):
                check_labels(memory, str(record.question), task.name, task.train)
            _learn(memory, record, task, plan.trains, listener)


def note_untaught(model: Model, plan: StagePlan) -> None:
    """Record the tasks of a stage that leaves the weights alone, so that only the memory knows their new labels."""
    for task in plan.tasks:
        old = {label for known in model.tasks if known.name == task.name for label in known.labels}
        record = describe(task, model.tasks, task.name in plan.repeated, tests=plan.test_data(task))
        untaught = [*record.untaught, *(label for label in record.labels if label not in old)]
        model.set_task(record.model_copy(update={"untaught": untaught}))


def _learn(memory: Memory, record: TaskRecord, task: Task, trains: bool, listener: Listener) -> None:
    if memory.features.encoder().unknown_share([row.context for row in task.train[:_TEXTS_TO_CHECK]]) > _MOST_UNKNOWN:
        remedy = "For a new model, choose a multilingual --encoder."
        listener(Note(f"The encoder cannot read much of {task.name}. {remedy}"))
    if (right := memory.learn(record, task.train, ticker(listener, f"remembering {task.name}"))) is not None:
        listener(Note(f"The label memory alone gets {right:.1%} of the new rows of {task.name} right, unseen."))
    sums, cause = memory.sums.get(str(record.question)), f"come with {LEAST_ROWS} different texts at once"
    if not trains and (sums is None or len(sums.labels) < 2):
        raise InputError(f"A label memory needs two labels that each {cause}, and {task.name} has not. Add rows.")
    if rare := memory.lacks(record):
        fate = "only weights that were trained on them can give them"
        listener(Note(f"Some labels of {task.name} have not {cause} to the memory, so {fate}: {', '.join(rare)}."))


def _recall(memory: Memory, record: TaskRecord, samples: list[Sample], listener: Listener) -> None:
    memory.learn(record, [one.example for one in samples if one.example.question == str(record.question).strip()])
    known = len(record.labels) - len(memory.lacks(record))
    note = f"{record.name} was learned without the label memory, which now knows {known} of its labels"
    listener(Note(f"{note} from samples that the model wrote. That is rougher than real rows."))
