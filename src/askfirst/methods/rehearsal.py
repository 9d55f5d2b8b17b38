"""Replay: training on samples of the old tasks beside the new task's examples."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from askfirst.basics.seeds import derive
from askfirst.data import Task
from askfirst.errors import InputError
from askfirst.events import Note
from askfirst.lm.writing import Sample
from askfirst.records import TaskRecord, weights_know
from askfirst.training import quotas
from askfirst.training.batches import Pool
from askfirst.training.objective import Item
from askfirst.training.part import Part, ReplayData, Stage, StagePlan, Workload, with_state
from askfirst.training.replay import Replay

_MOST_FOR_LABELS = 1000


def generated(replay: Replay) -> list[Sample]:
    """The source of replay in which the model writes every sample."""
    return replay.generate_all(replay.quotas)


def real(replay: Replay) -> list[Sample]:
    """The source of replay that draws stored examples."""
    return [sample for task, count in replay.quotas.items() for sample in replay.draw_real(task, count)]


@dataclass
class Rehearsal(Part):
    """Mixes samples from `source` into every epoch, γ of them for each new example.

    It takes samples for so many `epochs`, and shows them in turn. Unless γ was given, an epoch has at least `per_label`
    for each old label. Under the shortcuts, a task with free answers needs only `enough` of its samples, as a share,
    since a few late ones take as many decoding steps as all the first.
    """

    source: Callable[[Replay], list[Sample]]
    epochs: int = 1
    per_label: int = 0
    enough: float = 1.0
    needs_old_tasks = replays = True
    can_be_sharded = True

    def check(self, plan: StagePlan) -> None:
        if self.source is generated and not plan.lm_weight and plan.settings.lm_weight is None:
            raise InputError(
                f"{plan.settings.method} replays what the model writes, but never teaches it to write. "
                "Give its recipe an lm_weight, such as 0.25."
            )

    def before_stage(self, stage: Stage) -> ReplayData | None:
        model, settings = stage.model, stage.plan.settings
        if not (old := weights_know(model.tasks)):
            return None
        shown, turns = self._amount(stage.plan, old)
        if not shown:
            note = "Gamma is 0, so nothing is replayed. It stays so until you give another, such as --gamma 0.2."
            stage.listener(Note(note))
        # An epoch must not go short, so only the samples of further epochs can be spared.
        replay = Replay(stage, shown * turns, max(self.enough, 1 / turns) if settings.shortcuts else 1.0)
        samples = self.source(replay)
        if not isinstance(samples, list) or not all(isinstance(sample, Sample) for sample in samples):
            raise InputError(
                f"The replay of {settings.method} must return a list of Sample(task, example). Correct it."
            )
        counts, owed = replay.counts(samples), quotas.of_tasks(shown, old)
        for task in old:
            if settings.begin == "task" and counts[task.name].kept < owed[task.name] / 2:
                cause = "" if task.generative else " The method that taught it does not teach the model to write it."
                has = f"{counts[task.name].kept} of the {owed[task.name]} samples that an epoch should replay"
                stage.listener(Note(f"{task.name} has {has}, so it may be forgotten.{cause}"))

        encoded = zip(samples, model.layout.encode([sample.example for sample in samples]), strict=True)
        items = [Item(one, model.begin(sample.task), replayed=True, task=sample.task) for sample, one in encoded if one]
        for part in with_state(stage.plan.acting, model.state):
            items = part.revise(items, stage)
        return ReplayData(_in_turns(items, owed, stage) if turns > 1 else [Pool(items, len(items))], samples, counts)

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        sampling = None if self.source is real else (plan.settings.top_k, plan.settings.top_up_rounds)
        return self, self._amount(plan, old), plan.settings.begin, sampling

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        shown, turns = self._amount(plan, old) if old else (0, 0)
        return Workload(replayed=shown, written=0 if self.source is real else shown * turns)

    def _amount(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> tuple[int, int]:
        """The samples in an epoch, and how many epochs have samples of their own."""
        shown = plan.settings.replay_for(
            plan.size, max(len(t.train) if isinstance(t, Task) else t.examples for t in old)
        )
        if plan.settings.gamma is None:
            shown = max(shown, min(_MOST_FOR_LABELS, self.per_label * sum(len(task.labels) for task in old)))
        return shown, min(self.epochs, plan.settings.epochs_for(plan.size + shown))


def _in_turns(items: list[Item], owed: dict[str, int], stage: Stage) -> list[Pool]:
    # Each epoch takes a run of these, and should meet every question and label.
    random.Random(derive(stage.seed, "pool")).shuffle(items)
    if stage.plan.settings.begin == "gen":
        return [Pool(items, min(len(items), sum(owed.values())))]
    # A task that came up short shows its samples again sooner, rather than fewer of them.
    own = {task: [item for item in items if item.task == task] for task in owed}
    return [Pool(own[task], min(len(own[task]), owed[task])) for task in owed]
