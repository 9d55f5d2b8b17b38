"""What is written down about a model. These classes define its JSON files, so none holds an example's text."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from statistics import fmean

from pydantic import BaseModel, ConfigDict

from askfirst.basics.hashing import hash_of
from askfirst.data import LabelReport, TaskSource
from askfirst.data.kinds import AnswerKind
from askfirst.data.kinds.fields import Field
from askfirst.data.kinds.labels import WHOLE_NUMBER
from askfirst.errors import InputError, suggest
from askfirst.records.settings import Settings

ANY_TASK = "[GEN]"
"""Stands for the task of a sample that began with the common token and that its question does not place."""

BASE_SKILLS = "(the base's skills)"
"""Stands for the base's own skills where the guard reports on tasks."""

REBASE = "(rebase)"
"""Stands for the task of the stage that moved a model to its base."""

LOOSE = "~"


def tombstone(text: str) -> str:
    """What is kept of a forgotten label or question: enough to know it again, without spelling it."""
    return hash_of(text.strip())[:16]


def plainly(question: str) -> str:
    """A question without its case, spacing and closing mark."""
    return " ".join(question.casefold().split()).rstrip(" ?.:!？。：！")


def loose_tombstone(label: str) -> str:
    """A tombstone that knows a label in any case or spacing. Only these pass on to a new task of the same question."""
    return LOOSE + tombstone("".join(label.casefold().split()))


def tombstones_of(question: str) -> set[str]:
    return {tombstone(question), tombstone(plainly(question))}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class TestData(_Record):
    """Where to find a task's test examples again. `trained_on` has the places of those that later data trained on."""

    source: TaskSource
    limit: int | None
    seed: int
    trained_on: list[int] = []


class TaskRecord(_Record):
    """What a model knows of a task that it has learned. Lengths are in tokens.

    A task with no fixed `question` has its common ones, with their counts, in `questions`. `generative` is whether the
    model was taught to write its examples, and `label_first` whether also to write a text for a given label.
    One that is `shape_cued` can be written for a label of a set, for a field, or for one of its `answer_lengths`.
    With `question_last`, the weights have read the questions that are not stored after their texts.
    Answers that are sets draw on `set_labels`, and JSON records on `fields`, of which the outer ones have
    `field_forms`. A task with `plain_answers` reads neither. One declared `free_text` never gains labels.
    Every answer of a `verbatim` task was a piece of its text.
    The `untaught` labels were given to the label memory alone. `columns` are those that were last named for its file.

    Tombstones stand for what was `forgotten` of its labels, whose later rows are left out, and for the old names in
    `renamed_unspelt`. Those in `forgotten_questions` and `forgotten_answers` were other tasks', which the weights may
    still write; real rows can teach them again.
    """

    name: str
    slot: int
    question: str | None
    questions: dict[str, int] = {}
    labels: dict[str, int]
    answer_kind: AnswerKind = "text"
    plain_answers: bool = False
    free_text: bool = False
    verbatim: bool = False
    set_labels: dict[str, int] = {}
    fields: list[str] = []
    field_forms: dict[str, Field] = {}
    columns: dict[str, str | tuple[str, ...]] = {}
    renamed: dict[str, str] = {}
    renamed_unspelt: dict[str, str] = {}
    retired: list[str] = []
    forgotten: list[str] = []
    forgotten_questions: list[str] = []
    forgotten_answers: list[str] = []
    metric: str
    benchmark: bool
    examples: int
    generative: bool = False
    label_first: bool = False
    shape_cued: bool = False
    answer_lengths: dict[str, int] = {}
    question_last: bool = False
    untaught: list[str] = []
    longest_example: int = 0
    longest_answer: int = 0
    tests: list[TestData] = []

    def has_forgotten(self, label: str) -> bool:
        marks = self.forgotten + self.forgotten_answers
        return (
            bool(marks)
            and label not in self.all_labels
            and bool({tombstone(label), loose_tombstone(label)} & set(marks))
        )

    def has_forgotten_question(self, question: str) -> bool:
        marks = self.forgotten_questions
        return bool(marks) and question not in self.stored_questions and bool(tombstones_of(question) & set(marks))

    @property
    def changed_labels(self) -> bool:
        """Whether the weights may still give a label that is no longer the task's."""
        return bool(self.renamed or self.renamed_unspelt or self.retired or self.forgotten or self.forgotten_answers)

    @property
    def alters_examples(self) -> bool:
        """Whether an example of this task may have to be relabelled or left out."""
        numbered = any(map(WHOLE_NUMBER.fullmatch, self.all_labels))
        return self.changed_labels or bool(self.forgotten_questions) or numbered

    @property
    def stored_questions(self) -> set[str]:
        """The task's fixed question, or its common ones."""
        return {question for question in (self.question, *self.questions) if question is not None}

    @property
    def bound_to_labels(self) -> bool:
        """Whether every answer is one of `labels`. Those of several questions say nothing of any one of them."""
        return bool(self.labels) and not self.questions

    @property
    def has_shapes(self) -> bool:
        """Whether its answers are of one kind, and are no single labels."""
        return not (self.labels or self.questions)

    @property
    def all_labels(self) -> dict[str, int]:
        """The labels with their counts, whether an answer is one of them or a set. Fields count as labels too."""
        return self.labels or self.set_labels or {name: form.rows for name, form in self.field_forms.items()}

    def with_labels(self, counts: Mapping[str, int], **changes: object) -> "TaskRecord":
        """The task with these as `all_labels`. A field that is new to them needs its form among the `changes`."""
        if not self.field_forms:
            return self.model_copy(update={"set_labels" if self.set_labels else "labels": dict(counts), **changes})
        task = self.model_copy(update=changes)
        forms = {name: task.field_forms[name].model_copy(update={"rows": rows}) for name, rows in counts.items()}
        fields = sorted({*self.fields, *forms} - (self.field_forms.keys() - forms.keys()))
        return task.model_copy(update={"field_forms": forms, "fields": fields})

    def fields_that_are(self, kind: str) -> list[str]:
        return [name for name, form in self.field_forms.items() if form.kind == kind]

    @property
    def remembered(self) -> list[str]:
        """The labels or fields that a label memory could give."""
        free = self.fields_that_are("free")
        return [label for label in self.all_labels if label not in free]

    @property
    def has_label_question(self) -> bool:
        """Whether the task asks one question, and answers it with a label."""
        return bool(self.labels) and self.question is not None

    @property
    def suits_memory(self) -> bool:
        """Whether the task asks one question, and a label memory could give its answer or a part of it."""
        return bool(self.remembered) and self.question is not None


class ReplayCount(_Record):
    """The account of one old task's replay in a stage.

    `first_round` samples were well formed before any top-up, and `corresponding` of them fit their begin token.
    """

    asked: int = 0
    generated: int = 0
    kept: int = 0
    first_round: int = 0
    corresponding: int | None = None


class Retention(_Record):
    """Agreement, from 0 to 100, with the answers that the model gave to its probes when it had just learned them."""

    estimate: float
    probes: int
    dead_labels: list[str] = []


class Coverage(_Record):
    """What a score rests on: its test rows, and how many of the task's labels occur in them."""

    rows: int
    labels: int = 0
    of_labels: int = 0
    texts: str = ""
    """A short hash of the rows' texts, which tells whether two scores rest on the same."""

    def __str__(self) -> str:
        rows = "1 row" if self.rows == 1 else f"{self.rows:,} rows"
        return f"{rows}, {self.labels} of {self.of_labels} labels" if self.of_labels else rows


class TrainingRecord(_Record):
    """How a stage was trained. One that left the weights alone has no epochs."""

    task: str
    tasks: list[str]
    date: str
    hardware: str
    versions: dict[str, str]
    examples: int
    truncated: int = 0
    epochs: int = 0
    passes: int = 0
    loss: float = 0.0
    seconds: float
    training_seconds: float = 0.0
    replay: dict[str, ReplayCount] = {}


class StageRecord(TrainingRecord):
    """A finished stage: its training, its data and settings, and what was measured after it.

    `digests` identifies the training data. `request` is (the `learn` call, this stage's place in it, of how many).
    `weights_alone` has the scores of what the weights write, for the tasks where users may get something else.
    `forgot` has the tombstones of the task and the labels that the stage took out.
    """

    checksums: dict[str, str] = {}
    digests: list[str] = []
    request: tuple[str, int, int] | None = None
    settings: Settings
    scores: dict[str, float | None]
    coverage: dict[str, Coverage] = {}
    weights_alone: dict[str, float] = {}
    epoch_scores: list[dict[str, float | None]] = []
    label_reports: dict[str, LabelReport] = {}
    watched: dict[str, tuple[float, float]] = {}
    retention: dict[str, Retention] = {}
    memory_retention: dict[str, float] = {}
    copied: dict[str, float] = {}
    forgot: list[str] = []

    @property
    def scores_of_weights(self) -> dict[str, float | None]:
        return {**self.scores, **self.weights_alone}


FOR_RESUMING = {"digests", "request", "forgot"}
"""The fields of a stage that are stored but never shown."""


class History(_Record):
    """A model's settings, the tasks that it knows, and the stages that it has been through."""

    settings: Settings
    tasks: list[TaskRecord] = []
    stages: list[StageRecord] = []

    @property
    def has_weights(self) -> bool:
        """Whether any stage has trained the base. Until then, there is at most a label memory."""
        return any(stage.epochs for stage in self.stages)

    @property
    def takes_any_question(self) -> bool:
        """Whether every task had a new question in every row, as a file of chats with no system message has."""
        return bool(self.tasks) and all(task.question is None and not task.questions for task in self.tasks)

    def task(self, name: str) -> TaskRecord:
        return task_named(name, self.tasks)

    def own_question(self, task: str | None) -> str | None:
        """The task's question, or with no task the model's only one."""
        asked = {record.question for record in ([self.task(task)] if task is not None else self.tasks)}
        return asked.pop() if len(asked) == 1 else None

    def as_taught(self, question: str) -> str | None:
        """The stored question that this one spells, or None. A forgotten one is refused."""
        taught = taught_spelling(question, self.tasks)
        if taught is None and any(record.has_forgotten_question(question) for record in self.tasks):
            raise InputError(f"The task that asked {question!r} was forgotten. To ask it, learn it again.")
        return taught

    @property
    def has_fixed_questions(self) -> bool:
        """Whether the model can answer nothing but its tasks' own questions."""
        return bool(self.tasks) and all(task.question for task in self.tasks) and not self.settings.stays_chat

    def question(self, given: str | None, task: str | None) -> str:
        """The question given, or else the task's own or the model's only one.

        A taught question keeps its taught spelling. A chat model also takes requests, whose question is empty.
        """
        own = self.own_question(task)
        if self.settings.stays_chat and task is None and (not own if given is None else not given.strip()):
            return ""
        if own and plainly(given or "") in ("", plainly(own)):
            return own
        if question := (given or "").strip():
            taught = self.as_taught(question)
            if self.has_fixed_questions and task is not None:
                raise InputError(f"{task} asks {own!r}, and not {question!r:.80}. Leave out --question or --task.")
            if self.has_fixed_questions and taught is None:
                known = " or ".join(dict.fromkeys(repr(record.question) for record in self.tasks))
                raise InputError(f"No task asks {question!r:.80}, so its answer would mean nothing. Ask {known}.")
            return taught or question
        if not self.tasks:
            raise InputError("The model has learned nothing yet. Run `askfirst learn`, or run it again to finish it.")
        meant = self.tasks if task is None else [self.task(task)]
        common = " or ".join(dict.fromkeys(repr(question) for record in meant for question in record.questions))
        such = f", such as {common}" if common else ""
        if task is not None:
            raise InputError(f"{task} has no question of its own. Give one with --question{such}.")
        fixed = ", ".join(record.name for record in self.tasks if record.question)
        raise InputError(
            f"There is no question. Give --question{such}" + (f", or --task with one of: {fixed}." if fixed else ".")
        )


class Probe(_Record):
    """An input that the model made up, and its answer to it. Kept apart from all other records."""

    question: str
    context: str
    answer: str


Probes = dict[str, list[Probe]]
"""Each task's probes."""


def weights_know(tasks: Sequence[TaskRecord]) -> list[TaskRecord]:
    """The tasks without the labels that only the label memory was given, and without those that have no others."""
    known = []
    for task in tasks:
        labels = {label: count for label, count in task.all_labels.items() if label not in task.untaught}
        kept = task.with_labels(labels)
        known += [kept] if labels or not task.all_labels else []
    return known


def taught_spelling(question: str, tasks: Sequence[TaskRecord]) -> str | None:
    known = {asked for task in tasks for asked in task.stored_questions}
    return (
        question
        if question in known
        else min((one for one in known if plainly(one) == plainly(question)), default=None)
    )


def tasks_asking(question: str, tasks: Sequence[TaskRecord]) -> list[TaskRecord]:
    return [task for task in tasks if question in task.stored_questions]


def leading_questions(tasks: Sequence[TaskRecord]) -> set[str] | None:
    """The questions that stand before their texts, if any other stands after its text."""
    asked = {question.strip() for task in tasks for question in task.stored_questions}
    return asked if any(task.question_last for task in tasks) else None


def task_named(name: str, tasks: Sequence[TaskRecord]) -> TaskRecord:
    known = {task.name: task for task in tasks}
    if name not in known:
        remedy = suggest(name, known) if known else "Run `askfirst learn` first."
        raise InputError(f"This model has not learned a task called {name!r}. {remedy}")
    return known[name]


def mean_score(scores: Mapping[str, float | None]) -> float | None:
    return known_mean(scores.values())


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
