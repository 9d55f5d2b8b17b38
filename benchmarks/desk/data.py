"""Rows to make cases from, a desk that learns them, and the peer that keeps them all."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy
from sklearn.linear_model import LogisticRegression

from askfirst import Example, Learner, Task, load_task
from askfirst.data import BENCHMARKS
from askfirst.data.benchmarks.download import data_folder
from askfirst.data.holdout import hold_out
from askfirst.extend import Answer
from askfirst.memory.arrays import Floats, places_of
from askfirst.memory.encoder import Encoder, Placement, load_encoder
from askfirst.records.settings import Settings

QUESTION = "What is wanted?"
FREEDOMS = (3, 10, 30, 100, 300)
Rows = list[Example]


@dataclass(frozen=True)
class Corpus:
    """Training rows in `files`. The peer is tuned on `dev`, and all are scored on `asked`: dev again, or test."""

    files: list[Rows]
    dev: Rows
    asked: Rows
    split: str

    @property
    def train(self) -> Rows:
        return [row for file in self.files for row in file]

    @property
    def labels(self) -> list[str]:
        return sorted({row.answer for row in self.train})

    def drawn(self, count: Callable[[str], int], rng: random.Random) -> Rows:
        """So many training rows of each label, as far as it has them, in a random order."""
        rows = self.train
        own = places_of(row.answer for row in rows).items()
        found = [rows[at] for label, places in own for at in rng.sample(places, min(len(places), count(label)))]
        return rng.sample(found, len(found))


@cache
def corpus(family: str, split: str) -> Corpus:
    if family == "goemotions":
        read = (
            load_task(data_folder(None) / family / f"{one}.jsonl", question=QUESTION, hold_out=False)
            for one in ("train", "dev", split)
        )
        train, dev, asked = (list(task.split("all")) for task in read)
        return Corpus([train], dev, asked, split)
    files, dev, test = [], [], []
    for task in (load_task(name) for name in BENCHMARKS if name.startswith(f"{family}.")):
        train, held = (task.train, task.dev) if task.dev else hold_out(task.train)
        files.append(_asked(train if split == "dev" else task.train))
        dev, test = dev + _asked(held), test + _asked(task.test)
    return Corpus(files, dev, dev if split == "dev" else test, split)


def _asked(rows: Iterable[Example]) -> Rows:
    return [replace(row, question=QUESTION) for row in rows]


def labelled(row: Example, answer: str) -> Example:
    return replace(row, answers=(answer,))


def with_noise(rows: Rows, share: float, rng: random.Random) -> Rows:
    labels = sorted({row.answer for row in rows})
    others = {label: [one for one in labels if one != label] for label in labels}
    return [labelled(row, rng.choice(others[row.answer])) if rng.random() < share else row for row in rows]


def boilerplate(split: str, rng: random.Random, tokens: int = 200) -> str:
    """Sentences in a random order. Those of dev and of test have none in common."""
    lines = Path(__file__).with_name("boilerplate.txt").read_text("utf-8").splitlines()
    found = []
    for sentence in rng.sample(lines[:100] if split == "dev" else lines[100:], 100):
        found.append(sentence)
        if (tokens := tokens - len(encoder().runner.tokenizer.encode(sentence, add_special_tokens=False))) <= 0:
            break
    return " ".join(found)


def encoder() -> Encoder:
    return load_encoder(Settings().encoder, None, Placement("cpu"))


def vectors(rows: Sequence[Example]) -> Floats:
    return encoder().vectors([row.context for row in rows])


class Desk:
    """A label memory in a folder that goes with it, used as a program would."""

    def __init__(self, *files: Rows, **settings: object) -> None:
        self.folder, self.notes = TemporaryDirectory(), []
        self.learner = Learner.create(
            Path(self.folder.name, "model"), method="memory", device="cpu", listener=self.notes.append, **settings
        )
        for file in files:
            self.learn(file)

    def learn(self, rows: Rows, kind: str = "text") -> None:
        self.learner.learn(Task("desk", rows, answer_kind=kind, answers="labels"))

    def ask(self, rows: Rows) -> list[Answer]:
        return list(self.learner.ask_many(row.context for row in rows))

    def accuracy(self, rows: Rows) -> float:
        return accuracy([found.answer for found in self.ask(rows)], rows)


def accuracy(answers: Iterable[str | None], rows: Rows) -> float:
    return 100 * float(numpy.mean([given == row.answer for given, row in zip(answers, rows, strict=True)]))


def peer(train: Rows, dev: Rows, balanced: bool = False) -> Callable[[Rows], float]:
    """The accuracy of logistic regression on all the rows, with the penalty that is best on dev."""
    # Without a dev split of its own, the test run trains on the dev rows, which must not choose the penalty too.
    apart = set(dev)
    tuning = [row for row in train if row not in apart]

    def fitted(rows: Rows, freedom: float) -> Callable[[Rows], float]:
        model = LogisticRegression(C=freedom, class_weight="balanced" if balanced else None, max_iter=300)
        model.fit(vectors(rows), [row.answer for row in rows])
        return lambda asked: accuracy(model.predict(vectors(asked)), asked)

    freedom, best = max(((one, fitted(tuning, one)) for one in FREEDOMS), key=lambda pair: pair[1](dev))
    return best if len(tuning) == len(train) else fitted(train, freedom)
