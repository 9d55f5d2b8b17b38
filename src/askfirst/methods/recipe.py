"""What a recipe is: a named list of parts."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal, Self

from askfirst.data import Task, digest
from askfirst.errors import InputError
from askfirst.methods.base_replay import BaseReplay
from askfirst.records import TaskRecord
from askfirst.records.describe import describe, why_no_labels
from askfirst.records.settings import Settings
from askfirst.training.part import Part, StagePlan


@dataclass(frozen=True)
class Recipe:
    """A method: its parts, and its defaults for the settings `format`, `lm_weight`, `rq_weight` and `keep_base`.

    One that `remembers` gives a model a label memory, and one that `trains` no weights never loads the base.
    With `question_last`, a row's own question follows its text, where a small model makes better use of it.
    `keeps_data` stores the real examples, and `joint` learns all tasks at once.
    """

    name: str
    format: Literal["bqca", "bcqa", "chat"] = "bqca"
    parts: Sequence[Part] = field(default=(), hash=False)
    _: KW_ONLY
    lm_weight: float = 0.0
    rq_weight: float = 0.0
    keep_base: float = 0.0
    remembers: bool = False
    question_last: bool = False
    trains: bool = True
    keeps_data: bool = False
    joint: bool = False

    def __post_init__(self) -> None:
        _check_name(self.name)
        object.__setattr__(self, "parts", parts := tuple(self.parts))
        if not all(isinstance(part, Part) for part in parts) or len({part.state_name for part in parts}) < len(parts):
            raise InputError(f"The parts of {self.name} must be instances of Part, one of each class. Correct them.")
        moments = [name for name, value in vars(Part).items() if callable(value) and not name.startswith("_")]
        for kind in map(type, parts):
            if all(getattr(kind, name) is getattr(Part, name) for name in moments):
                raise InputError(f"{kind.__name__} acts at no moment. Define one of: {', '.join(moments)}.")

    def adding(self, name: str, *parts: Part) -> Self:
        """A new recipe that is this one with further parts."""
        return replace(self, name=name, parts=(*self.parts, *parts))

    def replacing(self, name: str, *parts: Part) -> Self:
        """A new recipe that has each of these parts in the place of this one's of its class."""
        new = {type(part): part for part in replace(self, name=name, parts=parts).parts}
        self._check_has(new)
        return replace(self, name=name, parts=[new.get(type(part), part) for part in self.parts])

    def without(self, name: str, *kinds: type[Part]) -> Self:
        """A new recipe that is this one less its parts of these classes."""
        _check_name(name)
        if not all(isinstance(kind, type) for kind in kinds):
            raise InputError(f"{name} must name the classes to leave out, as in Anchor, and not instances of them.")
        self._check_has(kinds)
        return replace(self, name=name, parts=[part for part in self.parts if type(part) not in kinds])

    def groups(self, tasks: Sequence[Task]) -> list[list[Task]]:
        """The tasks of each stage."""
        return [list(tasks)] if self.joint else [[task] for task in tasks]

    def check(self, tasks: Sequence[Task], known: Sequence[TaskRecord] = ()) -> None:
        """Refuse a task that this method could not answer."""
        for task in () if self.trains else tasks:
            if not (record := describe(task, known, repeated=False)).suits_memory or record.fields_that_are("free"):
                raise InputError(
                    f"{self.name} learns only tasks that ask one question and answer with labels or with parts of "
                    f"the text, and {task.name} does not: {why_no_labels(task, known)}. "
                    "See how it is read with `askfirst inspect`, or use another --method."
                )

    def stage(self, tasks: Sequence[Task], settings: Settings, number: int = 0) -> StagePlan:
        """A stage by this method. Any method can keep the base, whose texts come first, as old data for the others."""
        return StagePlan(
            tasks,
            settings,
            (BaseReplay(), *self.parts),
            number,
            lm_weight=self.lm_weight if settings.lm_weight is None else settings.lm_weight,
            rq_weight=self.rq_weight if settings.rq_weight is None else settings.rq_weight,
            remembers=self.remembers,
            question_last=self.question_last,
            keeps_data=self.keeps_data,
            trains=self.trains,
            digests=[digest(task.train) for task in tasks],
        )

    def _check_has(self, kinds: Iterable[type[Part]]) -> None:
        if missing := [kind for kind in kinds if kind not in map(type, self.parts)]:
            own = ", ".join(type(part).__name__ for part in self.parts) or "none"
            raise InputError(f"{self.name} has no part of the class {missing[0].__name__}. Its parts are: {own}.")


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise InputError(f"A recipe's name cannot be {name!r}. Give the new name first, and then the parts.")
