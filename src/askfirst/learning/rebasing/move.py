"""The move itself: the new base is taught, compared with the old model and saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from askfirst.answering.answerer import Answerer
from askfirst.answering.scoring import evaluate
from askfirst.basics.seeds import derive
from askfirst.data import Example, Task
from askfirst.data.words import words
from askfirst.errors import DivergedError, RetentionError
from askfirst.events import Listener, Note, StageFinished
from askfirst.learning.eval_sets import EvalSets
from askfirst.learning.forecast import Forecast
from askfirst.learning.guard import agreement, below, retention_remedy
from askfirst.learning.rebasing.examples import Writer, valid_examples
from askfirst.lm.answering import answer
from askfirst.lm.engine.hardware import keep_freed_memory
from askfirst.lm.engine.resuming import Checkpointer
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.label_memory import MEMORY_STATE, LabelMemory
from askfirst.methods.recipes import recipe_for
from askfirst.methods.replay import Rehearsal
from askfirst.records import REBASE, History, Probe, Probes, Retention, StageRecord, TaskRecord, weights_know
from askfirst.records.settings import Settings, fingerprint
from askfirst.store.folder import ModelFolder
from askfirst.store.models import untrained_model
from askfirst.store.unfinished import FolderCheckpointer
from askfirst.store.weights import save_weights
from askfirst.training.part import Stage, StagePlan, answer_reviser, with_state
from askfirst.training.stage import train_stage

_POOR_AGREEMENT = 50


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
        writer = Writer(self.old, new.settings, self.checkpointer, self.listener)
        for task in known:
            writer.check(task)
        tasks = [writer.written(task) for task in known]

        # The records keep their counts, since the data counts as repeated, and take the new tokenizer's lengths.
        for task in history.tasks:
            new.set_task(task.model_copy(update={"longest_example": 0, "longest_answer": 0}))
        memory = self.old.model.state.get(MEMORY_STATE)
        recipe = recipe_for(new.settings, with_memory=memory is not None)
        # The memory comes along as it is, and nothing is old to the new base.
        parts = [part for part in recipe.parts if not isinstance(part, LabelMemory | Rehearsal)]
        plan = StagePlan(tasks, new.settings, parts, repeated={task.name for task in tasks})
        eval_sets = [self.eval_sets.of(task, history.stages) for task in history.tasks]
        asked = sum(len(one.examples) for one in eval_sets) + sum(len(task.test) for task in tasks)
        forecast = Forecast(self.listener, plan, [], pace=None, write=0, answer=asked)
        stage = Stage(plan, new, derive(new.settings.seed, "rebase"), {}, self.checkpointer, forecast)
        trained = train_stage(stage).record
        new.state |= {} if memory is None else {MEMORY_STATE: memory}

        retention = {task.name: self._agreement(task) for task in tasks}
        for part in with_state(parts, new):
            retention |= part.retention(new)
        self._check(retention)
        scored = evaluate(new, eval_sets, self.listener, answer_reviser(recipe.parts, new))
        record = StageRecord(
            **dict(trained) | {"task": REBASE, "tasks": []},
            checksums={},
            settings=new.settings,
            scores=scored.scores,
            coverage=scored.coverage,
            weights_alone=scored.weights_alone,
            label_reports=scored.label_reports,
            retention=retention,
        )
        # What was asked of the move alone must not bind a later `learn`.
        settings = new.settings.updated(
            history.settings.model_dump(include={"limit", "min_retention"}) | {"epochs": None}
        )
        moved = History(settings=settings, tasks=new.tasks, stages=[*history.stages, record])
        saved = moved, partial(save_weights, new), self._answered_anew(probes), dict(real)
        new.runtime.processes.on_main(partial(self.folder.commit, *saved))
        self.listener(StageFinished(record))

    def _agreement(self, task: Task) -> Retention:
        answers = [found.answer or "" for found in answer(self.new, task.test)]
        return Retention(estimate=agreement(self.new.task(task.name), answers, task.test), probes=len(task.test))

    def _check(self, retention: Mapping[str, Retention]) -> None:
        least = self.new.settings.min_retention or 0
        if low := below(least, retention):
            raise RetentionError(
                f"The new model would keep {' and '.join(low)}, below --min-retention {least:g}, "
                f"so none is made. Try {retention_remedy(low, 'more --epochs')}, a larger --base, or a lower "
                "--min-retention, which is the old model's unless you give one."
            )
        if low := below(_POOR_AGREEMENT, retention):
            remedy = f"Try {retention_remedy(low, 'more --epochs')}, a higher --limit, or a larger --base."
            fewest = min(found.probes for found in retention.values())
            finding = f"The new weights agree little with the old model: {' and '.join(low)}"
            self.listener(Note(f"{finding}, judged by as few as {fewest} of a task's texts. {remedy}"))

    def _answered_anew(self, probes: Probes) -> Probes:
        """The old probes, which were checked against the real rows, with the new weights' answers."""
        return {
            name: self._probes(self.new.task(name), own) for name, own in probes.items() if self.new.settings.probes
        }

    def _probes(self, task: TaskRecord, old: Sequence[Probe]) -> list[Probe]:
        asked = [Example(probe.question, probe.context, ("",)) for probe in old]
        answered = valid_examples(answer(self.new, asked), task)
        # With the rows gone, only the words that have passed for common are known to be no one's name.
        texts = [*task.all_labels, *task.fields, *(text for probe in old for _, text in probe)]
        common = {word for text in texts for word in words(text)}
        kept = (one for one in answered if common.issuperset(words(one.answer)))
        return [Probe(question=one.question, context=one.context, answer=one.answer) for one in kept]
