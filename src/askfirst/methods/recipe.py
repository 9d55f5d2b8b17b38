"""What a recipe is: a named list of parts, with keywords as a short way to write the built-in ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any, Generic, Literal, TypeVar

from askfirst.data import Task, digest
from askfirst.errors import InputError
from askfirst.lm.writing import Sample
from askfirst.methods.anchor import Anchor
from askfirst.methods.distillation import Distillation
from askfirst.methods.frozen_embeddings import FrozenEmbeddings
from askfirst.methods.label_cues import LabelCues
from askfirst.methods.language_modelling import LanguageModelling
from askfirst.methods.penalty import Loss, Penalty
from askfirst.methods.question_cues import QuestionCues
from askfirst.methods.replay import FreshSamples, Rehearsal
from askfirst.methods.replay_questions import ReplayQuestions
from askfirst.methods.soft_targets import SoftTargets
from askfirst.records import TaskRecord
from askfirst.records.describe import describe, why_no_labels
from askfirst.records.settings import Settings
from askfirst.training.part import Part, StagePlan
from askfirst.training.sampling import Replay

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class Refinements:
    """The parts that `aqf-rq-plus` adds to the paper's method, each by its one setting. The defaults add nothing."""

    from_question: bool = False
    soft_targets: int = 0
    pool: int = 1
    from_label: bool = False
    still_words: bool = False
    anchor: float = 0.0


@dataclass(frozen=True)
class _Keyword(Generic[Value]):
    """A keyword that stands for a kind of part. Its value is the part's one setting, or `absent` without the part."""

    kind: Any
    absent: Value

    def __get__(self, recipe: Recipe, owner: object = None) -> Value:
        part: Any = next((part for part in getattr(recipe, "parts", ()) if isinstance(part, self.kind)), None)
        value: Any = self.absent if part is None else getattr(part, fields(part)[0].name) if fields(part) else True
        return value  # type: ignore[no-any-return]

    def applied(self, parts: tuple[Part, ...], value: Value) -> tuple[Part, ...]:
        """The parts with this one put in, in the place of any of its kind, or taken out."""
        place = next((at for at, part in enumerate(parts) if isinstance(part, self.kind)), len(parts))
        new = () if value in (self.absent, None) else (self.kind(value) if fields(self.kind) else self.kind(),)
        return parts[:place] + new + parts[place + 1 :]


_REFINEMENTS = [
    _Keyword(kind, absent)
    for kind, absent in zip(
        (QuestionCues, SoftTargets, FreshSamples, LabelCues, FrozenEmbeddings, Anchor),
        astuple(Refinements()),
        strict=True,
    )
]


@dataclass(frozen=True, init=False)
class Recipe:
    """A method: a format and a list of parts. `keeps_data` stores the real examples; `joint` learns all tasks at once.

    A method that `trains` no weights never loads the base. `keep_base` is its default for that setting in a chat model.
    The keywords below can be read, and given to the constructor or to `dataclasses.replace`, where they change `parts`.
    """

    name: str
    format: Literal["bqca", "bcqa", "chat"]
    parts: tuple[Part, ...] = field(hash=False)
    keeps_data: bool
    joint: bool
    trains: bool
    keep_base: float

    lm_weight = _Keyword(LanguageModelling, 0.0)
    rq_weight = _Keyword(ReplayQuestions, 0.0)
    replay = _Keyword[Callable[[Replay], list[Sample]] | None](Rehearsal, None)
    loss = _Keyword[Loss | None](Penalty, None)
    teacher_temperature = _Keyword[float | None](Distillation, None)

    def __init__(
        self,
        name: str,
        format: Literal["bqca", "bcqa", "chat"] = "bqca",
        parts: Iterable[Part] = (),
        *,
        keeps_data: bool = False,
        joint: bool = False,
        trains: bool = True,
        keep_base: float = 0.0,
        refinements: Refinements | None = None,
        **keywords: Any,
    ) -> None:
        parts = tuple(parts)
        for word, value in keywords.items():
            if not isinstance(keyword := vars(Recipe).get(word), _Keyword):
                raise TypeError(f"Recipe() got an unexpected keyword argument {word!r}")
            parts = keyword.applied(parts, value)
        for keyword, value in zip(_REFINEMENTS, astuple(refinements) if refinements else (), strict=False):
            parts = keyword.applied(parts, value)
        if not all(isinstance(part, Part) for part in parts) or len({part.state_name for part in parts}) < len(parts):
            raise InputError(f"The parts of {name} must be instances of Part, one of each class. Correct the list.")
        vars(self).update(name=name, format=format, parts=parts, keeps_data=keeps_data, joint=joint)
        vars(self).update(trains=trains, keep_base=keep_base)

    @property
    def refinements(self) -> Refinements:
        pairs = zip(fields(Refinements), _REFINEMENTS, strict=True)
        return Refinements(**{one.name: keyword.__get__(self) for one, keyword in pairs})

    def groups(self, tasks: Sequence[Task]) -> list[list[Task]]:
        """The tasks of each stage."""
        return [list(tasks)] if self.joint else [[task] for task in tasks]

    def check(self, tasks: Sequence[Task], known: Sequence[TaskRecord] = ()) -> None:
        """Refuse a task that this method could not answer."""
        for task in () if self.trains else tasks:
            if not describe(task, known, repeated=False).has_label_question:
                raise InputError(
                    f"{self.name} learns only tasks that ask one question and answer with one label of a closed set, "
                    f"and {task.name} does not: {why_no_labels(task, known)}. "
                    "See how it is read with `askfirst inspect`, or use another --method."
                )

    def stage(self, tasks: Sequence[Task], settings: Settings, number: int = 0) -> StagePlan:
        digests = [digest(task.train) for task in tasks]
        return StagePlan(
            tasks, settings, self.parts, number, keeps_data=self.keeps_data, trains=self.trains, digests=digests
        )

    def adding(self, name: str, *parts: Part) -> Recipe:
        """A new recipe that is this one with further parts."""
        return replace(self, name=name, parts=(*self.parts, *parts))
