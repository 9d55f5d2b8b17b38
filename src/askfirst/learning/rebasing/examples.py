"""The examples that the old model writes for the new base to learn."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from askfirst.answering.answerer import Answerer, Query
from askfirst.basics.seeds import derive
from askfirst.data import Example, Task
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ticker
from askfirst.lm.engine.resuming import Checkpointer
from askfirst.records import ANY_TASK, TaskRecord
from askfirst.records.answer import Answer
from askfirst.records.settings import Settings
from askfirst.records.structure import conforming_example
from askfirst.training.orders import Order, balanced, undisputed
from askfirst.training.sampler import Sampler, belongs_to

_FEWEST_EXAMPLES, _EXAMPLES_FOR_A_LABEL, _MOST_EXAMPLES = 200, 20, 5000
# Samples cover less ground than real rows, and free answers have no label memory to make up for that.
_MORE_FOR_FREE_ANSWERS = 3
# Replay's narrower choice writes the commonest questions over and over.
_LEAST_TOP_K = 200
_TRIAL, _ONE_HELD_OUT_IN = 16, 10
_ROUNDS, _SHORTFALL_WORTH_A_ROUND = 3, 0.1


@dataclass(frozen=True)
class Writer:
    """The `old` model as a source of examples, with the seed and the limit of the new one's `settings`."""

    old: Answerer
    settings: Settings
    checkpointer: Checkpointer
    listener: Listener

    def check(self, task: TaskRecord) -> None:
        """Refuse a task of which a few trial samples give no example."""
        # The common begin token gives samples of every task.
        count = _TRIAL * (len(self.old.model.tasks) if self.old.model.settings.begin == "gen" else 1)
        # Nothing is saved yet, so that a refusal leaves no folder.
        if not task.generative or not replace(self, checkpointer=Checkpointer())._samples(task, count, "trial"):
            remedy = "more rows or --epochs" if task.generative else "a method that replays"
            raise InputError(
                f"The model cannot write examples of {task.name}, so no other base can learn it. "
                f"Learn it again with {remedy}, or take it out with `askfirst forget --task`."
            )

    def written(self, task: TaskRecord) -> Task:
        """Distinct examples of the task. A tenth of its texts is held out, to compare the two models on."""
        usual = max(_FEWEST_EXAMPLES, _EXAMPLES_FOR_A_LABEL * len(task.labels), min(task.examples, _MOST_EXAMPLES))
        wanted = usual if task.labels else min(_MORE_FOR_FREE_ANSWERS * usual, _MOST_EXAMPLES)
        wanted, rows = min(wanted, self.settings.limit or wanted), dict[tuple[str, str], str]()
        for attempt in range(_ROUNDS):
            if (missing := wanted - len(rows)) > wanted * _SHORTFALL_WORTH_A_ROUND:
                write = partial(self._samples, task, min(missing, usual), attempt)
                found = self.checkpointer.remember(f"rebase {task.name} {attempt}", write)
                rows |= {(question, context): text for question, context, text in found}
        if len(rows) < (expected := min(wanted, usual)) / 2:
            self.listener(Note(f"The model wrote only {len(rows)} different examples of {task.name}, of {expected}."))
        examples = [Example(*asked, (text,)) for asked, text in rows.items()][:wanted]
        texts = list(dict.fromkeys(map(_text, examples)))
        held = set(random.Random(derive(self.settings.seed, task.name)).sample(texts, len(texts) // _ONE_HELD_OUT_IN))
        train, test = (tuple(one for one in examples if (_text(one) in held) == out) for out in (False, True))
        return Task(task.name, train, test or train, metric=task.metric, answer_kind=task.answer_kind)

    def _samples(self, task: TaskRecord, count: int, purpose: object) -> list[tuple[str, str, str]]:
        """Questions and contexts that the old model writes, each with the answer that it would give a user."""
        model, seed = self.old.model.language_model, derive(self.settings.seed, "rebase", task.name, purpose)
        orders = balanced(undisputed(Order(task, count), self.old.model.memory), model, seed)
        samples = Sampler(model, seed, self.listener, self.checkpointer, least_top_k=_LEAST_TOP_K).fill(orders)
        written = [sample.example for sample in samples if sample.task in (task.name, ANY_TASK)]
        own = [example for example in written if belongs_to(task, example, model.tasks)]
        answers = self.old.answers(list(map(Query, own)), progress=ticker(self.listener, "answering them"))
        # A text of the old model's that lacks its own answer is no example of copying.
        answers = [one for one in answers if not task.verbatim or one.answer == one.weights_alone]
        return [(example.question, example.context, example.answer) for example in valid_examples(answers, task)]


def _text(example: Example) -> str:
    return example.context or example.question


def valid_examples(answers: Iterable[Answer], task: TaskRecord) -> list[Example]:
    """The answers that the task could have, as examples under today's labels."""
    examples = (conforming_example(Example(one.question, one.context, (one.answer or "",)), task) for one in answers)
    return [one for one in examples if one and (not task.bound_to_labels or one.answer in task.labels)]
