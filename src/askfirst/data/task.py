"""A task: named splits of examples, and the metric that scores them."""

import random
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial

from askfirst.data.example import Example
from askfirst.data.kinds import AnswerKind, one_label_each
from askfirst.data.kinds.fields import Field, judge_fields
from askfirst.data.kinds.labels import LabelVerdict, judge_labels
from askfirst.data.source import Answers, ReadRules, TaskSource
from askfirst.errors import InputError

CHOSEN_METRIC = "you chose it"
SPLITS = ("train", "dev", "test", "all")


@dataclass(frozen=True)
class ReadingChoices:
    """The choices made in reading a task, for `inspect` to show. `again` reads the same data by other rules."""

    columns: dict[str, str] = field(default_factory=dict)
    metric_reason: str = CHOSEN_METRIC
    held_out_rows: tuple[int, ...] = ()
    again: "Callable[[ReadRules], Task] | None" = None


@dataclass(frozen=True)
class WholeTask:
    """What a subset remembers of the task it was drawn from, since a few rows cannot show it.

    `strays` are the answers that are not labels, and None if the task has no labels at all.
    """

    fixed_question: bool
    strays: frozenset[str] | None
    label_reason: str


@dataclass(frozen=True)
class Task:
    """A named set of examples to train and test on, with the metric that scores them.

    `notes` are what the user should be told about the reading. `source` is None for data that has no file.
    `answers` overrides the rule for whether the answers are labels.
    """

    name: str
    train: tuple[Example, ...] = field(repr=False)
    test: tuple[Example, ...] = field(default=(), repr=False)
    _: KW_ONLY
    dev: tuple[Example, ...] = field(default=(), repr=False)
    metric: str = "em"
    answer_kind: AnswerKind = "text"
    answers: Answers | None = None
    source: TaskSource | None = None
    notes: tuple[str, ...] = ()
    reading: ReadingChoices = field(default_factory=ReadingChoices, repr=False, compare=False)
    whole: WholeTask | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for split in ("train", "test", "dev"):
            object.__setattr__(self, split, examples := tuple(getattr(self, split)))
            if blank := next((example for example in examples if not example.answers), None):
                raise InputError(
                    f"A {split} example of {self.name}, about {blank.context[:40]!r}, has no answer. Give it one."
                )

    @cached_property
    def question(self) -> str | None:
        """The question, if every training example asks the same and there are at least two."""
        asked = {example.question for example in self.train}
        enough = self.whole.fixed_question if self.whole else len(self.train) > 1
        return asked.pop() if enough and len(asked) == 1 else None

    @property
    def labels(self) -> dict[str, int]:
        """Each label's count in the training split; empty unless every answer is one label of a closed set."""
        return self._verdict.labels if self.answer_kind == "text" else {}

    @property
    def set_labels(self) -> dict[str, int]:
        """Each label's count in the training split; empty unless every answer is a set of labels from a closed set."""
        return self._verdict.labels if self.answer_kind == "set" else {}

    def fields_given(self, known: Mapping[str, Field]) -> dict[str, Field]:
        """The fields of the training records, of which the `known` ones keep their kind."""
        key = tuple((name, form.model_copy(update={"rows": 0, "several": 0})) for name, form in known.items())
        if key not in (found := vars(self).setdefault("_fields", {})):
            found[key] = judge_fields(self.train, known) if self.answer_kind == "record" else {}
        return dict(found[key])

    @property
    def all_labels(self) -> dict[str, int]:
        return self.labels or self.set_labels

    @property
    def is_picked(self) -> bool:
        """Whether the rows come from a review sheet."""
        return self.source is not None and self.source.options.from_review

    @property
    def label_reason(self) -> str:
        """The part of the rule that decided whether the answers are labels."""
        return self._verdict.reason

    @cached_property
    def _verdict(self) -> LabelVerdict:
        rows = one_label_each(self.train, self.answer_kind)
        if self.whole:
            strays = self.whole.strays
            counts = Counter(example.answer for example in rows if strays is not None and example.answer not in strays)
            return LabelVerdict(dict(counts.most_common()), self.whole.label_reason)
        if self.metric == "dsem" or self.answer_kind == "record":
            return LabelVerdict({}, "they are dialogue states" if self.metric == "dsem" else "they are JSON records")
        if not rows:
            return LabelVerdict({}, "no training row has one")
        return judge_labels(rows, self.answers, one_label_each(self.test, self.answer_kind))

    @property
    def is_benchmark(self) -> bool:
        return self.source is not None and self.source.is_benchmark

    @property
    def metric_was_guessed(self) -> bool:
        return not self.is_benchmark and self.reading.metric_reason != CHOSEN_METRIC

    def split(self, name: str) -> tuple[Example, ...]:
        """The examples of train, dev, test or all. A split with no examples is refused."""
        if name not in SPLITS:
            raise InputError(f"There is no split called {name!r}. Use one of {', '.join(SPLITS)}.")
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        examples = self._all() if name == "all" else splits[name]
        if not examples:
            present = " or ".join(split for split, members in splits.items() if members)
            remedy = f"Use --split {present}." if present else "Give it some examples."
            raise InputError(" ".join([f"{self.name} has no {name} examples.", *self.notes, remedy]))
        return examples

    def subset(self, limit: int | None, test_limit: int | None, seed: int) -> "Task":
        """A seeded sample, in the original order, that keeps every label it has room for and splits no dialogue."""
        _check_limit("--limit", limit)
        rows, labels = one_label_each(self.train, self.answer_kind), self._verdict.labels
        strays = frozenset(example.answer for example in rows if example.answer not in labels) if labels else None
        again = self.reading.again and partial(_subset_of, self.reading.again, limit, test_limit, seed)
        return replace(
            self,
            train=self._sample_train(limit, seed),
            dev=sample_tests(self.dev, test_limit, seed),
            test=sample_tests(self.test, test_limit, seed),
            reading=replace(self.reading, held_out_rows=(), again=again),
            whole=WholeTask(self.question is not None, strays, self.label_reason),
        )

    def read_by(self, rules: ReadRules) -> "Task":
        """The task read again by the rules that it was first learned by, where those could make a difference."""
        matters = rules.earlier_reading or (rules.plain_answers and self.answer_kind != "text")
        if not (matters and self.reading.again):
            return self
        task = replace(self.reading.again(rules), name=self.name)
        if not rules.plain_answers or task.answer_kind == self.answer_kind:
            return task
        note = f"{self.name} was first learned without sets or records, so its answers are read that way again."
        return replace(task, notes=(*task.notes, f"{note} To change that, use a new --name."))

    def for_learning(self) -> "Task":
        """The task to train on. A user's data from which nothing was held out is all trained on, and not scored."""
        if self.train or not self.reading.columns:
            return self
        source = self.source and self.source.model_copy(update={"trained_on_all": True})
        return replace(self, train=self.test, test=(), source=source, whole=None)

    def _all(self) -> tuple[Example, ...]:
        if not self.reading.held_out_rows or len(self.reading.held_out_rows) != len(self.test):
            return self.train + self.dev + self.test
        held_out = dict(zip(self.reading.held_out_rows, self.test, strict=True))
        rows: list[Example] = []
        for example in self.train:
            while len(rows) in held_out:
                rows.append(held_out.pop(len(rows)))
            rows.append(example)
        return (*rows, *held_out.values(), *self.dev)

    def _sample_train(self, limit: int | None, seed: int) -> tuple[Example, ...]:
        if limit is None or limit >= len(self.train):
            return self.train
        order = random.Random(seed).sample(range(len(self.train)), len(self.train))
        one_of_each_label = {
            one.answer: row
            for row in reversed(order)
            for one in one_label_each([self.train[row]], self.answer_kind)
            if one.answer in self._verdict.labels
        }
        chosen = list(dict.fromkeys([*one_of_each_label.values(), *order]))[:limit]
        return tuple(self.train[row] for row in sorted(chosen))


def sample_tests(examples: tuple[Example, ...], limit: int | None, seed: int) -> tuple[Example, ...]:
    """A seeded sample of test examples: whole dialogues that fit in the limit, and at least one."""
    _check_limit("--test-limit", limit)
    if limit is None or limit >= len(examples):
        return examples
    groups: dict[str | int, list[int]] = {}
    for row, example in enumerate(examples):
        groups.setdefault(row if example.group is None else example.group, []).append(row)
    shuffled = random.Random(seed).sample(list(groups.values()), len(groups))
    chosen: list[int] = []
    for rows in shuffled:
        if len(chosen) + len(rows) <= limit:
            chosen += rows
    shortest = min(shuffled, key=len)
    return tuple(examples[row] for row in sorted(chosen or shortest))


def _subset_of(
    read: Callable[[ReadRules], Task], limit: int | None, test_limit: int | None, seed: int, rules: ReadRules
) -> Task:
    return read(rules).subset(limit, test_limit, seed)


def _check_limit(option: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise InputError(f"{option} is {value}. Give a number of at least 1, or leave it out to use everything.")
