"""Learning, extending, renaming, retiring, forgetting and undoing in any order, beside a plain model of the docs."""

import shutil
import tempfile
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from askfirst import Example, InputError, Learner, load_task
from tests import tiny

# Each label's texts are one word over and over, so that even a random encoder tells them apart.
TOPICS = dict(zip(("other", "zqa", "zqb", "zqc", "zqd"), [*tiny.COLOURS, *tiny.ANIMALS], strict=False))
QUESTIONS = ("Which pet?", "Which team?")
NAMES, KEPT_VERSIONS = ("pets", "tickets", "orders"), 3
picks = st.integers(0, 59)


@dataclass
class Known:
    """A task. `names` has each name that one of its labels ever had, with today's."""

    question: str
    forgotten: set
    names: dict = field(default_factory=dict)
    retired: set = field(default_factory=set)

    @property
    def fate(self):
        """Today's label for the rows of each topic, or None if they are left out."""
        return {old: None if now in self.retired else now for old, now in self.names.items() if old in TOPICS}

    @property
    def labels(self):
        return sorted(set(self.names.values()) - self.retired)

    def rename(self, old, new):
        self.names = {name: new if now == old else now for name, now in self.names.items()} | {new: new}

    def forget(self, label):
        gone = {name for name, now in self.names.items() if now == label}
        self.names = {name: now for name, now in self.names.items() if name not in gone}
        self.retired.discard(label)
        self.forgotten |= gone
        return gone


def pick(options, number):
    return sorted(options)[number % len(options)]


class Desk(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.serial = Path(tempfile.mkdtemp()), count()
        self.learner = Learner.create(self.folder / "model", method="memory", keep_versions=KEPT_VERSIONS)
        self.versions, self.gone = [], set()

    def teardown(self):
        shutil.rmtree(self.folder)

    @property
    def tasks(self):
        return self.versions[-1] if self.versions else {}

    def next_version(self):
        self.versions = [*self.versions, deepcopy(self.tasks)][-KEPT_VERSIONS:]
        return self.tasks

    def data(self, name, question, labels):
        """A file to train on and one to test on, with texts that no earlier file had."""
        files = []
        for size in (4, 1):
            rows = [
                Example(question, f"{TOPICS[label]} " * 9 + f"n{next(self.serial)}", (label,))
                for label in labels
                for _ in range(size)
            ]
            files.append(tiny.write_csv(self.folder / f"{next(self.serial)}.csv", rows))
        return load_task(files[0], test=files[1], name=name)

    @initialize()
    def start(self):
        self.learn("pets", QUESTIONS[0], {"other", "zqa", "zqb"})
        self.learn("tickets", QUESTIONS[1], {"other", "zqb", "zqc"})

    @rule(
        name=st.sampled_from(NAMES),
        question=st.sampled_from(QUESTIONS),
        labels=st.sets(st.sampled_from(sorted(TOPICS)), min_size=2, max_size=4),
    )
    def learn(self, name, question, labels, **changes):
        alike = [task.forgotten for task in self.tasks.values() if task.question == question]
        task = deepcopy(self.tasks.get(name)) or Known(question, set.intersection(*alike or [set()]).copy())
        for old, new in changes.get("rename", {}).items():
            task.rename(old, new)
        task.retired.update(changes.get("retire", ()))
        taught = [label for label in labels if label not in task.forgotten and task.fate.get(label, label)]
        task.names = {label: label for label in taught} | task.names
        if taught and len(task.labels) > 1:
            self.learner.learn(self.data(name, task.question, sorted(labels)), **changes)
            self.next_version()[name] = task

    @rule(task=picks, label=picks, merge=st.booleans())
    def rename_label(self, task, label, merge):
        known = self.tasks[name := pick(self.tasks, task)]
        old = pick(known.labels, label)
        new = pick(set(known.labels) - {old}, label) if merge and len(known.labels) > 2 else f"zr{next(self.serial)}x"
        self.learn(name, known.question, {given for given, now in known.fate.items() if now}, rename={old: new})

    @rule(task=picks, label=picks)
    def retire(self, task, label):
        known = self.tasks[name := pick(self.tasks, task)]
        self.learn(name, known.question, set(known.fate), retire=[pick(known.labels, label)])

    @rule(task=picks, name=st.sampled_from(NAMES))
    def rename_task(self, task, name):
        if name not in self.tasks:
            self.learner.rename(old := pick(self.tasks, task), name)
            tasks = self.next_version()
            tasks[name] = tasks.pop(old)

    @rule(task=picks, label=picks, everywhere=st.booleans(), purge=st.booleans())
    def forget_label(self, task, label, everywhere, purge):
        name = pick(self.tasks, task)
        label = pick(self.tasks[name].labels, label)
        meant = [one for one in self.tasks if everywhere or one == name]
        if any(self.tasks[one].labels == [label] for one in meant):
            with pytest.raises(InputError, match="only label"):
                self.learner.forget(label=label, task=None if everywhere else name)
            return
        self.learner.forget(label=label, task=None if everywhere else name, purge=purge)
        tasks = self.next_version()
        for owner in [tasks[one] for one in meant if label in {*tasks[one].labels, *tasks[one].retired}]:
            names = owner.forget(label)
            for alike in (tasks[one] for one in meant if tasks[one].question == owner.question):
                alike.forgotten |= names - {given for given, now in alike.fate.items() if now}
        if purge:
            self.purged(label, stays=any(label in task.labels for task in tasks.values()))

    @precondition(lambda self: len(self.tasks) > 1)
    @rule(task=picks, purge=st.sampled_from(["no", "now", "later"]))
    def forget_task(self, task, purge):
        self.learner.forget(task=(name := pick(self.tasks, task)), purge=purge == "now")
        del self.next_version()[name]
        if purge == "later":
            self.learner.forget(task=name, purge=True)
        if purge != "no":
            self.purged(name, stays=False)

    def purged(self, name, stays):
        self.versions = self.versions[-1:]
        assert stays or not tiny.spelt_in(self.folder / "model", f'"{name}')

    @rule()
    def undo(self):
        if len(self.versions) == 1:
            with pytest.raises(InputError):
                self.learner.undo()
        else:
            self.learner.undo()
            self.versions.pop()

    @invariant()
    def answers_are_todays_labels(self):
        assert {task.name: sorted(task.labels) for task in self.learner.history.tasks} == {
            name: task.labels for name, task in self.tasks.items()
        }
        for question in QUESTIONS:
            labels = {label for task in self.tasks.values() if task.question == question for label in task.labels}
            asking = self.learner.ask_many(["red"], question=question.lower().rstrip("?"), top=99)
            if labels:
                assert {choice.answer for choice in next(asking).top} == labels
            else:
                with pytest.raises(InputError, match=r"forgotten|No task asks"):
                    next(asking)

    @invariant()
    def every_task_is_scored_on_all_its_labels(self):
        found = self.learner.evaluate()
        for name, task in self.tasks.items():
            assert found.coverage[name].labels == len(task.labels)
            # Where two labels of one question share a topic, no memory could tell them apart.
            fates = {pair for one in self.tasks.values() if one.question == task.question for pair in one.fate.items()}
            topics = [given for given, now in fates if now]
            if len(set(topics)) == len(topics) == len({now for _, now in fates if now}):
                assert found.scores[name] == 100
        assert self.learner.history.stages[-1].scores == found.scores


TestDesk = Desk.TestCase
TestDesk.settings = settings(max_examples=15, stateful_step_count=12)
