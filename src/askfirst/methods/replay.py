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
from askfirst.training.part import Part, ReplayData, Stage, StagePlan, Workload
from askfirst.training.sampling import Replay, SamplingPart, sampling_parts


def generated(replay: Replay) -> list[Sample]:
    """The source of replay in which the model writes every sample."""
    return replay.generate_all(replay.quotas)


def real(replay: Replay) -> list[Sample]:
    """The source of replay that draws stored examples."""
    return [sample for task, count in replay.quotas.items() for sample in replay.draw_real(task, count)]


@dataclass
class FreshSamples(SamplingPart):
    """Takes samples for several epochs and shows them in turn, instead of the same ones in every epoch."""

    epochs_of_samples: int


@dataclass
class Rehearsal(Part):
    """Mixes samples from `source` into every epoch, γ of them for each new example."""

    source: Callable[[Replay], list[Sample]]

    def before_stage(self, stage: Stage) -> ReplayData | None:
        model, settings = stage.model, stage.plan.settings
        if not (old := weights_know(model.tasks)):
            return None
        shown, turns = replay_amount(stage.plan, old)
        if not shown:
            note = "Gamma is 0, so nothing is replayed. It stays so until you give another, such as --gamma 0.2."
            stage.listener(Note(note))
        replay = Replay(stage, shown * turns)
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
        items = replay.revise(items)
        return ReplayData(_in_turns(items, owed, stage) if turns > 1 else [Pool(items, len(items))], samples, counts)

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        if not old:
            return None
        sampling = None if self.source is real else (plan.settings.top_k, plan.settings.top_up_rounds)
        return self, replay_amount(plan, old), plan.settings.begin, sampling

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        shown, turns = replay_amount(plan, old) if old else (0, 0)
        return Workload(replayed=shown, written=0 if self.source is real else shown * turns)


def replay_amount(plan: StagePlan, old: Sequence[Task | TaskRecord]) -> tuple[int, int]:
    """The samples in an epoch, and how many epochs have samples of their own."""
    parts, largest = sampling_parts(plan.parts), max(len(t.train) if isinstance(t, Task) else t.examples for t in old)
    shown = plan.settings.replay_for(plan.size, largest)
    if plan.settings.gamma is None:
        shown = max([shown, *(part.fewest_samples(old) for part in parts)])
    wanted = max((part.epochs_of_samples for part in parts), default=1)
    return shown, min(wanted, plan.settings.epochs_for(plan.size + shown))


def _in_turns(items: list[Item], owed: dict[str, int], stage: Stage) -> list[Pool]:
    # Each epoch takes a run of these, and should meet every question and label.
    random.Random(derive(stage.seed, "pool")).shuffle(items)
    if stage.plan.settings.begin == "gen":
        return [Pool(items, min(len(items), sum(owed.values())))]
    # A task that came up short shows its samples again sooner, rather than fewer of them.
    own = {task: [item for item in items if item.task == task] for task in owed}
    return [Pool(own[task], min(len(own[task]), owed[task])) for task in owed]
