"""The interface of a part, which is one idea in a method, and what a part is given when it acts."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING

from askfirst.data import Example, Task
from askfirst.errors import InputError, suggest
from askfirst.events import Listener, ignore
from askfirst.lm.engine.resuming import Checkpointer
from askfirst.lm.writing import Sample
from askfirst.records import ReplayCount, Retention, TaskRecord, TestData
from askfirst.records.answer import Answer
from askfirst.records.settings import Settings
from askfirst.training.batches import Pool
from askfirst.training.objective import Item, Objective
from askfirst.training.orders import Order

if TYPE_CHECKING:
    from torch import Tensor

    from askfirst.lm.engine.optimizer import Optimisation
    from askfirst.lm.engine.training import Fit
    from askfirst.lm.language_model import LanguageModel
    from askfirst.memory.memory import Memory


class Part:
    """One idea in a method. A subclass holds its settings, and overrides the moments at which it acts.

    Each stage works on its own copy of a part, which may note on `self` whatever a later moment needs. Only the tensors
    in `state` outlive the stage: they are saved with the weights, and dropped by a stage that lacks the part.
    """

    state: dict[str, Tensor]
    needs_old_tasks = False
    """Whether a model's first stage leaves this part out, so that experiments can share that stage."""
    replays = False
    """Whether γ has any effect on this part, so that a report must name it."""

    def __init_subclass__(cls) -> None:
        """A misspelt moment would never be called, and the part would do nothing in silence."""
        known = [name for name in vars(Part) if not name.startswith("_")]
        for name in (name for name, value in vars(cls).items() if callable(value) and name[0] != "_"):
            near = name.startswith(("before_", "after_", "on_")) or get_close_matches(name, known, cutoff=0.8)
            if near and name not in known:
                alike = [one for one in known if one.startswith(name.partition("_")[0])]
                raise InputError(f"{cls.__name__}.{name} is no moment of a part. {suggest(name, alike or known)}")

    @property
    def state_name(self) -> str:
        """The name that the state is saved under. A method has one part of each name."""
        return type(self).__name__

    @property
    def can_be_sharded(self) -> bool:
        """Whether it works on weights that are divided among processes. A part that may touch them must say so."""
        moments = ("before_stage", "before_training", "loss", "after_step", "after_stage")
        return all(getattr(type(self), name) is getattr(Part, name) for name in moments)

    def check(self, plan: StagePlan) -> None:
        """Refuse a method or settings that this part cannot work with, before any work."""

    def acts(self, plan: StagePlan) -> bool:
        """Whether the stage has this part at all."""
        return bool(plan.number) or not self.needs_old_tasks

    def before_stage(self, stage: Stage) -> ReplayData | None:
        """Act while the model is as the last stage left it. Return any examples to train on beside the new ones."""
        return None

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        """Narrow or divide an order for replay's samples before they are written."""
        return [order]

    def revise(self, items: list[Item], stage: Stage) -> list[Item]:
        """Change the replayed examples before they are trained on."""
        return items

    def objective(self, objective: Objective, stage: Stage) -> Objective:
        """Change how tokens are weighed in the loss. The model now has records of the stage's tasks."""
        return objective

    def before_training(self, stage: Stage, training: Training) -> None:
        """Prepare for the steps, knowing their data and objective."""

    def loss(self, parameters: dict[str, Tensor]) -> Tensor | None:
        """Return a term to add to each step's loss."""
        return None

    def after_step(self, done: int, steps: int) -> None:
        """Act on the weights after each update."""

    def after_stage(self, stage: Stage, training: Training) -> None:
        """Leave in `state` what later stages and answers need, while the stage's data is still at hand."""

    def answer(self, model: LanguageModel | None, answers: list[Answer]) -> list[Answer]:
        """Revise the answers that the weights, if there are any, and the label memory gave."""
        return answers

    def retention(self, model: LanguageModel) -> dict[str, Retention]:
        """Tell the forgetting guard how well anything besides the tasks is kept."""
        return {}

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        """All that decides this part's effect on a stage that follows the `old` tasks, or None if it has none."""
        return self

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        """The work that this part adds to such a stage, from which its time is estimated."""
        return Workload()


def with_state(parts: Iterable[Part], state: Mapping[str, Mapping[str, Tensor]]) -> list[Part]:
    """Working copies of the parts, each with its own of the `state` that is saved with the weights."""
    copies = [copy.copy(part) for part in parts]
    for part in copies:
        own = {name: copy.copy(value) for name, value in vars(part).items() if isinstance(value, list | dict | set)}
        vars(part).update(own, state=dict(state.get(part.state_name, {})))
    return copies


@dataclass(frozen=True)
class StagePlan:
    """A stage to come: one task, or all of them for a joint method. `number` counts the stages before it."""

    tasks: Sequence[Task]
    settings: Settings
    parts: Sequence[Part]
    number: int = 0
    _: KW_ONLY
    lm_weight: float = 0.0
    rq_weight: float = 0.0
    remembers: bool = False
    """Whether a model that has no label memory gets one."""
    question_last: bool = False
    """Whether questions that vary stand after their texts, unless the weights have learned them in another place."""
    keeps_data: bool = False
    trains: bool = True
    """False if the weights are left alone, so that the parts act only when answering."""
    digests: Sequence[str] = ()
    """What identifies each task's training data."""
    request: tuple[str, int, int] | None = None
    """The `learn` call, this stage's place in it, and its number of stages."""
    repeated: Collection[str] = ()
    """The tasks that have been given this very data before."""

    @property
    def name(self) -> str:
        return "+".join(task.name for task in self.tasks)

    @property
    def activity(self) -> str:
        """What progress calls the stage's training steps."""
        return f"learning {self.name}"

    @property
    def acting(self) -> list[Part]:
        return [part for part in self.parts if part.acts(self)]

    @property
    def answering(self) -> list[Part]:
        """The parts that have a say in answers."""
        return [part for part in self.acting if type(part).answer is not Part.answer]

    @property
    def size(self) -> int:
        return sum(len(task.train) for task in self.tasks)

    def test_data(self, task: Task) -> list[TestData]:
        """Where the task's test examples can be found again, if anywhere."""
        limit, seed = self.settings.test_limit, self.settings.seed
        source = task.source
        return [TestData(source=source, limit=limit, seed=seed)] if source and not source.trained_on_all else []

    @property
    def checksums(self) -> dict[str, str]:
        return {name: sha for task in self.tasks if task.source for name, sha in task.source.checksums.items()}


@dataclass(frozen=True)
class Stage:
    """The training of a stage, under way. `real` has the old tasks' examples if the method keeps them."""

    plan: StagePlan
    model: LanguageModel
    seed: int = 0
    real: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    checkpointer: Checkpointer = field(default_factory=Checkpointer)
    listener: Listener = ignore
    memory: Memory | None = None


@dataclass(frozen=True)
class ReplayData:
    """Examples to train on beside the new ones, the samples that they were made from, and an account of those."""

    pools: list[Pool]
    samples: list[Sample]
    counts: dict[str, ReplayCount]


@dataclass
class Training:
    """What a stage's steps are made of. A part may replace the objective or the optimisation before they begin."""

    new: list[Item]
    old: list[Pool]
    objective: Objective
    optimisation: Optimisation
    fits: list[Fit] = field(default_factory=list)
    """The stage's training runs, which count towards its time."""
    enough: float | None = None
    """The new answers' mean probability at which training may end early."""

    @property
    def replayed(self) -> list[Item]:
        """All the old examples, of which an epoch may show only some."""
        return [item for pool in self.old for item in pool.items]


@dataclass(frozen=True)
class Workload:
    """Work beyond one training on the new examples."""

    replayed: int = 0
    """Old examples in each epoch."""
    written: int = 0
    """Samples that are generated."""
    read: int = 0
    """Examples that pass once through a model, without a gradient."""
    trained: int = 0
    """Examples that another model is trained on, over all its epochs."""
    stored: int = 0
    """Tensors of the weights' size that are saved."""
