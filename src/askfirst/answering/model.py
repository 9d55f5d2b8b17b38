"""A model: its tasks, an optional label memory and optional weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from askfirst.lm.engine.hardware import Runtime
from askfirst.memory.encoder import Placement
from askfirst.memory.memory import Memory
from askfirst.records import TaskRecord, task_named, tasks_asking
from askfirst.records.settings import Settings

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel


@dataclass
class Model:
    """A model in working memory. It shares its list of `tasks` with its weights, which have a token for each."""

    settings: Settings
    runtime: Runtime
    tasks: list[TaskRecord] = field(default_factory=list)
    memory: Memory | None = None
    weights: LanguageModel | None = None

    @property
    def placement(self) -> Placement:
        return Placement(self.runtime.hardware.encoder_device, self.runtime.trust_remote_code)

    @property
    def language_model(self) -> LanguageModel:
        """The weights, for a caller that has made sure of them."""
        assert self.weights
        return self.weights

    def task(self, name: str) -> TaskRecord:
        return task_named(name, self.tasks)

    def askers(self, question: str) -> list[TaskRecord]:
        """The tasks of a question, if the memory has a say in it. It has none unless they all answer in one way."""
        tasks = tasks_asking(question, self.tasks)
        alike = all(task.all_labels and task.answer_kind == tasks[0].answer_kind for task in tasks)
        return tasks if self.memory and alike and any(task.suits_memory for task in tasks) else []

    def needs_weights_for(self, task: TaskRecord) -> bool:
        return not (self.memory and self.askers(str(task.question)) and self.memory.answers_for(task))

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        if self.weights:
            self.weights.configure(settings)
        if self.memory:
            self.memory.encoder.find_at(settings.encoder)

    def set_task(self, task: TaskRecord) -> None:
        """Add or update what is known of a task."""
        if self.weights:
            self.weights.set_task(task)
        else:
            self.tasks[task.slot : task.slot + 1] = [task]

    def set_weights(self, weights: LanguageModel) -> None:
        """Take these weights, which get a token for each task that they do not know yet."""
        unknown, self.weights, self.tasks = self.tasks[len(weights.tasks) :], weights, weights.tasks
        for task in unknown:
            weights.set_task(task)

    def revise_tasks(self, tasks: Sequence[TaskRecord]) -> None:
        """Replace the records of the known tasks."""
        self.tasks[:] = tasks
