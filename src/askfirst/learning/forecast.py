"""How long a stage takes: the estimate that `learn` and a dry run share, and the time left as it goes on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from askfirst.data import Task
from askfirst.events import Event, Listener, Note, Progress
from askfirst.records import TaskRecord, duration
from askfirst.training.part import StagePlan

# Rough costs, in passes of one example through training.
_WRITING, _READING = 1.0, 0.4
_STEPS_TO_TIME, _SECONDS_WORTH_A_NOTE = 3, 60


@dataclass(frozen=True)
class Cost:
    """The seconds that one example takes to be trained on, and to be generated."""

    training: float
    writing: float


def examples_in_epoch(plan: StagePlan, old: Sequence[Task | TaskRecord]) -> int:
    return plan.size + sum(part.workload(plan, old).replayed for part in plan.acting)


def training_seconds(plan: StagePlan, old: Sequence[Task | TaskRecord], new: Cost, replay: Cost) -> float:
    """The time to a stage's last step if it runs every epoch, from the cost of a new example and of a replayed one."""
    epochs = plan.settings.epochs_for(examples_in_epoch(plan, old))
    seconds = epochs * plan.size * new.training
    for work in (part.workload(plan, old) for part in plan.acting):
        seconds += (work.trained + work.read * _READING) * new.training
        seconds += epochs * work.replayed * replay.training + work.written * replay.writing
    return seconds


class Forecast:
    """A listener that passes events on, and adds to each `Progress` the time that the stage has left.

    Until a few steps are timed it goes by `pass_seconds`, the seconds of a pass in the last stage, if that is known.
    After training, the stage has so many examples to `write` and to `answer`.
    """

    def __init__(
        self,
        listener: Listener,
        plan: StagePlan,
        old: Sequence[TaskRecord],
        pass_seconds: float | None,
        write: int,
        answer: int,
    ) -> None:
        self._listener, self._plan, self._began = listener, plan, time.monotonic()
        self._batch = plan.settings.batch_size_for(examples_in_epoch(plan, old))
        self._afterwards = write * _WRITING + answer * _READING
        self._first_step: tuple[int, float] | None = None
        self._end: float | None = None
        self._said: float | None = None
        if pass_seconds and plan.trains:
            cost = Cost(pass_seconds, pass_seconds * _WRITING)
            self._expect(training_seconds(plan, old, cost, cost) + pass_seconds * self._afterwards)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress):
            if event.activity == self._plan.activity:
                self._time_step(event)
            if self._end is not None and (left := self._end - time.monotonic()) > 0:
                event = replace(event, stage_seconds_left=left)
        self._listener(event)

    def _time_step(self, step: Progress) -> None:
        # The first step allocates memory, so the clock starts after it.
        done, then = self._first_step = self._first_step or (step.done, time.monotonic())
        if step.done - done >= _STEPS_TO_TIME:
            each = (time.monotonic() - then) / (step.done - done)
            left = each * (step.total - step.done + self._afterwards / self._batch)
            # The last stage's speed misleads if these examples are far longer or shorter, or if this stage is resumed.
            whole = time.monotonic() - self._began + left
            if step.done - done == _STEPS_TO_TIME and self._said and not 1 / 2 < whole / self._said < 2:
                self._listener(Note(f"Going by its first steps, the stage has about {duration(left)} left."))
            self._expect(left)

    def _expect(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        if not self._said and seconds >= _SECONDS_WORTH_A_NOTE:
            about = duration(round(seconds, -1))
            self._listener(Note(f"The stage of {self._plan.name} will take about {about}, if it runs every epoch."))
            self._said = seconds
