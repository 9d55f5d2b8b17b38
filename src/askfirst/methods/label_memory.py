"""The label memory as a part: it learns each stage's labels, checks replayed samples, and has a say in answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log
from typing import TYPE_CHECKING

from askfirst.data import Task
from askfirst.errors import InputError
from askfirst.events import Note, ticker
from askfirst.lm.answering import Answer, ranked
from askfirst.lm.writing import Sample
from askfirst.methods.label_cues import LabelCues
from askfirst.methods.language_modelling import LanguageModelling
from askfirst.methods.question_cues import QuestionCues
from askfirst.records import TaskRecord
from askfirst.records.describe import describe
from askfirst.training.part import Stage
from askfirst.training.sampling import Order, Replay, SamplingPart

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel
    from askfirst.memory.memory import Memory

_SAMPLES_FOR_A_LABEL, _FEWEST_SAMPLES = 20, 200
_TEXTS_TO_CHECK, _MOST_UNKNOWN = 200, 0.2


@dataclass
class LabelMemory(SamplingPart):
    """Keeps running sums of an encoder's vectors for each question with labels. Other tasks never load the encoder."""

    needs_old_tasks = False
    _loaded: Memory | None = field(default=None, init=False, repr=False, compare=False)

    def before_stage(self, stage: Stage) -> None:
        plan, known = stage.plan, list(stage.model.tasks)
        memory = self._memory(stage.model)
        if memory.sums:
            # A wrong encoder must be found even by a stage that has no labels of its own.
            memory.encoder()
        arriving = {(task.name, example.answer) for task in plan.tasks for example in task.train}
        for record in known:
            missing = any((record.name, label) not in arriving for label in record.labels)
            if record.has_label_question and missing and not memory.knows_of(record):
                self._recall(record, stage)
        for task, digest in zip(plan.tasks, plan.digests, strict=True):
            record = describe(task, known, task.name in plan.repeated)
            known[record.slot : record.slot + 1] = [record]
            memory.follow(known)
            if record.has_label_question and memory.is_new(record, digest):
                self._learn(record, task, stage)
        self.state = memory.state()

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        from askfirst.answering.combining import trust

        memory, question = self._memory(stage.model), str(order.task.question)
        if not order.task.has_label_question or question not in memory.sums or trust(memory.sums[question].skill) < 0.5:
            return [order]

        def undisputed(samples: Sequence[Sample]) -> list[Sample]:
            views = memory.judge(question, [sample.example.context for sample in samples])
            unknown = memory.lacks(order.task)
            return [
                sample
                for sample, view in zip(samples, views, strict=True)
                if sample.example.question != question.strip()
                or sample.example.answer in (next(iter(view.chances)), *unknown)
            ]

        return [replace(order, checks=(*order.checks, undisputed))]

    def answer(self, model: LanguageModel, answers: list[Answer]) -> list[Answer]:
        from askfirst.answering.combining import combine, trust

        memory, revised = self._memory(model), dict(enumerate(answers))
        for question, sums in memory.sums.items():
            tasks = [task for task in model.tasks if question in task.stored_questions]
            places = [at for at, one in enumerate(answers) if one.question.strip() == question.strip()]
            # A task that answers the same question freely must not be given labels.
            if places and all(task.labels for task in tasks):
                own = [answers[at] for at in places]
                if trust(sums.skill) or not model.has_weights:
                    own = [replace(one, truncated=one.truncated or memory.encoder().cuts(one.context)) for one in own]
                views = list(memory.judge(question, [one.context for one in own]))
                revised.update(zip(places, combine(model, tasks, own, views, sums.skill), strict=True))
        for at, one in enumerate(() if model.has_weights else answers):
            # Forgetting can leave a question only such labels as had too few rows to be summed.
            counts = sum(
                (Counter(task.labels) for task in model.tasks if task.question == one.question), Counter[str]()
            )
            if counts and one.question not in memory.sums:
                revised[at] = replace(ranked(one, {label: log(n) for label, n in counts.items()}), familiarity=0.0)
        return list(revised.values())

    def _memory(self, model: LanguageModel) -> Memory:
        from askfirst.memory.memory import Memory

        if self._loaded is None:
            self._loaded = Memory(self.state, model.tasks, model.settings.encoder, model.runtime)
        return self._loaded

    def _learn(self, record: TaskRecord, task: Task, stage: Stage) -> None:
        from askfirst.memory.memory import LEAST_ROWS

        memory, listener = self._memory(stage.model), stage.listener
        if memory.encoder().unknown_share([row.context for row in task.train[:_TEXTS_TO_CHECK]]) > _MOST_UNKNOWN:
            listener(
                Note(f"The encoder cannot read much of {task.name}. For a new model, choose a multilingual --encoder.")
            )
        if (right := memory.learn(record, task.train, ticker(listener, f"remembering {task.name}"))) is not None:
            listener(Note(f"The label memory alone gets {right:.1%} of the new rows of {task.name} right, unseen."))
        sums, cause = memory.sums.get(str(record.question)), f"come with {LEAST_ROWS} different texts at once"
        if not stage.plan.trains and (sums is None or len(sums.labels) < 2):
            raise InputError(f"A label memory needs two labels that each {cause}, and {task.name} has not. Add rows.")
        if rare := memory.lacks(record):
            fate = "only weights that were trained on them can give them"
            listener(Note(f"Some labels of {task.name} have not {cause} to the memory, so {fate}: {', '.join(rare)}."))

    def _recall(self, record: TaskRecord, stage: Stage) -> None:
        """Fill the memory from samples, for a task that was learned without it."""
        if not record.generative:
            lack = f"The model cannot write {record.name}, so the label memory lacks its labels"
            stage.listener(Note(f"{lack}. To add them, learn its data with --again."))
            return
        count = max(_FEWEST_SAMPLES, _SAMPLES_FOR_A_LABEL * len(record.labels))
        cued = replace(stage.plan, parts=[LanguageModelling(1.0), QuestionCues(), LabelCues()])
        samples = Replay(replace(stage, plan=cued), count).generate(record.name, count)
        question = str(record.question).strip()
        examples = [sample.example for sample in samples if sample.example.question == question]
        memory = self._memory(stage.model)
        memory.learn(record, examples)
        known = len(record.labels) - len(memory.lacks(record))
        note = f"{record.name} was learned without the label memory, which now knows {known} of its labels"
        stage.listener(Note(f"{note} from samples that the model wrote. That is rougher than real rows."))


MEMORY_STATE = LabelMemory().state_name
"""The name of the memory among the state that a model keeps."""
