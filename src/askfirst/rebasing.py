"""`rebase`: every task moves to another base, taught from examples that the old model writes."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from askfirst.answerer import Answerer, last_recipe
from askfirst.engine.hardware import keep_freed_memory
from askfirst.engine.resuming import Checkpointer
from askfirst.errors import DivergedError, InputError, RetentionError
from askfirst.evaluation.guard import agreement, below, remedy_for
from askfirst.evaluation.scoring import evaluate
from askfirst.events import Listener, Note, StageFinished, ticker
from askfirst.methods.label_cues import LabelCues
from askfirst.methods.label_memory import LabelMemory
from askfirst.methods.language_modelling import LanguageModelling
from askfirst.methods.question_cues import QuestionCues
from askfirst.methods.recipes import recipe_for
from askfirst.methods.replay import Rehearsal
from askfirst.methods.sampling import Replay
from askfirst.model.answering import answer
from askfirst.model.language_model import LanguageModel
from askfirst.records import History, Probe, Probes, Retention, StageRecord, TaskRecord, weights_know
from askfirst.records.structure import conforming_example
from askfirst.seeds import derive
from askfirst.settings import Settings, fingerprint
from askfirst.store.eval_sets import EvalSets
from askfirst.store.folder import ModelFolder
from askfirst.store.models import untrained_model
from askfirst.store.unfinished import FolderCheckpointer
from askfirst.store.weights import save_weights
from askfirst.tasks import Example, Task
from askfirst.training.forecast import Forecast
from askfirst.training.part import Stage, StagePlan, answer_reviser, with_state
from askfirst.training.stage import train_stage

_FEWEST_EXAMPLES, _EXAMPLES_FOR_A_LABEL, _MOST_EXAMPLES = 200, 20, 5000
_TRIAL, _HELD_OUT = 16, 10
_ROUNDS = 3


def rebase(
    source: ModelFolder, old: Answerer, folder: ModelFolder, settings: Settings, eval_sets: EvalSets, listener: Listener
) -> None:
    """Fill the locked, empty `folder` from `old`, which is the current version of `source`."""
    probes, real, runtime = source.probes(), source.real_data(), old.model.runtime
    listener(Note(f"Running on {runtime}."))
    keep_freed_memory()
    new = untrained_model(History(settings=settings), settings, runtime, listener, with_base=True)
    text = folder.unfinished_text if settings.probes else None
    saver = FolderCheckpointer(fingerprint(settings, old.version), folder.unfinished, text, runtime.processes, listener)
    try:
        _Rebasing(old, new, folder, saver, eval_sets, listener).run(probes, real)
    except (DivergedError, RetentionError):
        runtime.processes.on_main(folder.drop_unfinished)
        raise


@dataclass(frozen=True)
class _Rebasing:
    """The move from the `old` model to the untrained `new` one, which is saved in the locked, empty `folder`."""

    old: Answerer
    new: LanguageModel
    folder: ModelFolder
    checkpointer: Checkpointer
    eval_sets: EvalSets
    listener: Listener

    def run(self, probes: Probes, real: Mapping[str, tuple[Example, ...]]) -> None:
        """`probes` and `real` examples are the old folder's."""
        history, new, known = self.old.history, self.new, weights_know(self.old.model.tasks)
        for task in known:
            self._check_writable(task)
        tasks = [self._written(task) for task in known]

        # The records keep their counts, since the data counts as repeated, and take the new tokenizer's lengths.
        for task in history.tasks:
            new.set_task(task.model_copy(update={"longest_example": 0, "longest_answer": 0}))
        memory = LabelMemory().state_name
        recipe = recipe_for(new.settings, with_memory=memory in self.old.model.state)
        # The memory comes along as it is, and nothing is old to the new base.
        parts = [part for part in recipe.parts if not isinstance(part, LabelMemory | Rehearsal)]
        plan = StagePlan(tasks, new.settings, parts, repeated={task.name for task in tasks})
        eval_sets = [self.eval_sets.of(task, history.stages) for task in history.tasks]
        asked = sum(len(one.examples) for one in eval_sets) + sum(len(task.test) for task in tasks)
        forecast = Forecast(self.listener, plan, [], pace=None, write=0, answer=asked)
        stage = Stage(plan, new, derive(new.settings.seed, "rebase"), {}, self.checkpointer, forecast)
        trained = train_stage(stage).record
        new.state |= {memory: self.old.model.state[memory]} if memory in self.old.model.state else {}

        retention = {task.name: self._agreement(task) for task in tasks}
        for part in with_state(parts, new):
            retention |= part.retention(new)
        self._check(retention)
        scored = evaluate(new, eval_sets, self.listener, answer_reviser(recipe.parts, new))
        record = StageRecord(
            **dict(trained) | {"task": "(rebase)", "tasks": []},
            checksums={},
            settings=new.settings,
            scores=scored.scores,
            coverage=scored.coverage,
            weights_alone=scored.weights_alone,
            label_reports=scored.label_reports,
            retention=retention,
        )
        moved = History(settings=new.settings, tasks=new.tasks, stages=[*history.stages, record])
        saved = moved, partial(save_weights, new), self._answered_anew(probes), dict(real)
        new.runtime.processes.on_main(partial(self.folder.commit, *saved))
        self.listener(StageFinished(record))

    def _check_writable(self, task: TaskRecord) -> None:
        if not task.generative or not self._samples(task, _TRIAL, "trial"):
            raise InputError(
                f"The model cannot write examples of {task.name}, so no other base can learn it. Learn it again with a "
                "method that replays, or take it out with `askfirst forget --task`."
            )

    def _written(self, task: TaskRecord) -> Task:
        """Distinct examples, about as many as the task had. A tenth is held out, to compare the two models on."""
        wanted = max(_FEWEST_EXAMPLES, _EXAMPLES_FOR_A_LABEL * len(task.labels), min(task.examples, _MOST_EXAMPLES))
        wanted, rows = min(wanted, self.new.settings.limit or wanted), dict[tuple[str, str], str]()
        for attempt in range(_ROUNDS):
            if (missing := wanted - len(rows)) > wanted / 10:
                write = partial(self._samples, task, missing, attempt)
                found = self.checkpointer.remember(f"rebase {task.name} {attempt}", write)
                rows |= {(question, context): text for question, context, text in found}
        if len(rows) < wanted / 2:
            self.listener(Note(f"The model wrote only {len(rows)} different examples of {task.name}, of {wanted}."))
        examples = [Example(*asked, (text,)) for asked, text in rows.items()]
        random.Random(derive(self.new.settings.seed, task.name)).shuffle(examples)
        held = len(examples) // _HELD_OUT
        train, test = tuple(examples[held:]), tuple(examples[:held] or examples)
        return Task(task.name, train, test, metric=task.metric, answer_kind=task.answer_kind)

    def _samples(self, task: TaskRecord, count: int, purpose: object) -> list[tuple[str, str, str]]:
        """Questions and contexts that the old model writes, each with the answer that it would give a user."""
        model = self.old.model
        parts = [part for part in last_recipe(model).parts if isinstance(part, LabelMemory)]
        plan = StagePlan([], model.settings, [*parts, LanguageModelling(1.0), QuestionCues(), LabelCues()])
        stage = Stage(plan, model, derive(self.new.settings.seed, "rebase", purpose), listener=self.listener)
        written = [sample.example for sample in Replay(stage, count).generate(task.name, count)]
        own = [example for example in written if task.question is None or example.question == task.question.strip()]
        answers = self.old.reviser(self.listener)(answer(model, own, progress=ticker(self.listener, "answering them")))
        examples = (_valid(Example(one.question, one.context, (one.answer or "",)), task) for one in answers)
        return [(example.question, example.context, example.answer) for example in examples if example]

    def _agreement(self, task: Task) -> Retention:
        answers = [found.answer or "" for found in answer(self.new, task.test)]
        return Retention(estimate=agreement(self.new.task(task.name), answers, task.test), probes=len(task.test))

    def _check(self, retention: Mapping[str, Retention]) -> None:
        least = self.new.settings.min_retention or 0
        if low := below(least, retention):
            raise RetentionError(
                f"The new model would keep {' and '.join(low)}, below --min-retention {least:g}, "
                f"so none is made. Try {remedy_for(low, 'more --epochs')}, or a larger --base."
            )

    def _answered_anew(self, probes: Probes) -> Probes:
        """The old probes, which were checked against the real rows, with the new weights' answers."""
        return {
            name: self._probes(self.new.task(name), own) for name, own in probes.items() if self.new.settings.probes
        }

    def _probes(self, task: TaskRecord, old: Sequence[Probe]) -> list[Probe]:
        asked = [Example(probe.question, probe.context, ("",)) for probe in old]
        pairs = zip(asked, answer(self.new, asked), strict=True)
        valid = (_valid(replace(example, answers=(found.answer or "",)), task) for example, found in pairs)
        return [Probe(question=one.question, context=one.context, answer=one.answer) for one in valid if one]


def _valid(example: Example, task: TaskRecord) -> Example | None:
    """The example under today's labels, if its answer is one that the task could have."""
    now = conforming_example(example, task)
    return now if now and (not task.bound_to_labels or now.answer in task.labels) else None
