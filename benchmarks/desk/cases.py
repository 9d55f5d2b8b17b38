"""The cases. Each yields measures, with our figure and the peer's where it has one."""

import csv
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier

from askfirst import RetentionError, load_task
from askfirst.data import labels_in, set_text
from askfirst.memory.encoder import Encoder, Placement
from askfirst.records.settings import Settings
from benchmarks.desk.data import (
    QUESTION,
    Corpus,
    Desk,
    Rows,
    boilerplate,
    corpus,
    labelled,
    peer,
    vectors,
    with_noise,
)

Measures = Iterator[tuple[str, float, float | None]]
_BINS = 15


def clean(family: str, data: Corpus, rng: random.Random) -> Measures:
    desk = Desk(*rng.sample(data.files, len(data.files)))
    yield "accuracy", desk.accuracy(data.asked), _peer_on_all(family, data.split)


def rounding(family: str, data: Corpus, rng: random.Random) -> Measures:
    """The peer is the memory itself, with the original encoder in the place of the one in int8."""
    files, asked, encoders = rng.sample(data.files, len(data.files)), data.asked, "askfirst.memory.encoder.load_encoder"
    with patch(encoders, lambda *ignored: _original_encoder()):
        exact = Desk(*files).accuracy(asked)
    yield "accuracy", Desk(*files).accuracy(asked), exact


@cache
def _original_encoder() -> Encoder:
    with patch("askfirst.memory.encoder.converted", lambda *ignored: None):
        return Encoder(Settings().encoder, None, Placement("cpu"))


@cache
def _peer_on_all(family: str, split: str) -> float:
    data = corpus(family, split)
    return peer(data.train, data.dev)(data.asked)


def few(family: str, data: Corpus, rng: random.Random) -> Measures:
    for count in (5, 10):
        rows = data.drawn(lambda label, count=count: count, rng)
        theirs = peer(rows, data.dev)(data.asked)
        yield f"{count} rows a label", Desk(rows).accuracy(data.asked), theirs
        yield f"{count} rows a label, exact sums", Desk(rows, exact_sums=True).accuracy(data.asked), theirs


def rare(family: str, data: Corpus, rng: random.Random) -> Measures:
    labels = set(rng.sample(data.labels, len(data.labels) // 5))
    rows = data.drawn(lambda label: 5 if label in labels else 100, rng)
    desk, theirs = Desk(rows), peer(rows, data.dev, balanced=True)
    own = [row for row in data.asked if row.answer in labels]
    yield "all labels", desk.accuracy(data.asked), theirs(data.asked)
    yield "the labels of 5 rows", desk.accuracy(own), theirs(own)


def new_topics(family: str, data: Corpus, rng: random.Random) -> Measures:
    left_out = set(rng.sample(data.labels, len(data.labels) // 4))
    rows = data.drawn(lambda label: 0 if label in left_out else 50, rng)
    known = numpy.array([row.answer not in left_out for row in data.asked])
    theirs = 100 * roc_auc_score(known, (vectors(data.asked) @ vectors(rows).T).max(1))
    for noise in (0, 0.1):
        found = numpy.array([one.familiarity for one in Desk(with_noise(rows, noise, rng)).ask(data.asked)])
        yield f"AUROC, {noise:.0%} wrong", 100 * roc_auc_score(known, found), theirs
        yield f"known texts withheld, {noise:.0%} wrong", 100 * (found[known] < 0.05).mean(), None
        yield f"new topics withheld, {noise:.0%} wrong", 100 * (found[~known] < 0.05).mean(), None


def long_texts(family: str, data: Corpus, rng: random.Random) -> Measures:
    def wrapped(rows: Rows, form: str) -> Rows:
        return [replace(row, context=form.format(row.context, boilerplate(data.split, rng))) for row in rows]

    rows, asked = data.drawn(lambda label: 20, rng), rng.sample(data.asked, 500)
    bare = Desk(rows)
    yield "bare", bare.accuracy(asked), None
    for place, form in (("before", "{0}\n\n{1}"), ("after", "{1}\n\n{0}")):
        yield f"{place} boilerplate, learned bare", bare.accuracy(wrapped(asked, form)), None
        yield f"{place} boilerplate, learned so", Desk(wrapped(rows, form)).accuracy(wrapped(asked, form)), None


def repeats(family: str, data: Corpus, rng: random.Random) -> Measures:
    rows = data.drawn(lambda label: 36, rng)
    months = [rows[: len(rows) * month // 12] for month in range(1, 13)]
    for name, files in (("three times", [rows * 3]), ("cumulative", months)):
        desk = Desk()
        for number, file in enumerate(files):
            with (path := Path(desk.folder.name, f"{number}.csv")).open("w", newline="", encoding="utf-8") as opened:
                csv.writer(opened).writerows([("text", "label"), *((row.context, row.answer) for row in file)])
            score = desk.learner.learn(load_task(path, name="desk", question=QUESTION, answers="labels")).scores["desk"]
        unseen = re.findall(r"alone gets ([\d.]+)%", " ".join(getattr(note, "text", "") for note in desk.notes))
        answers = desk.ask(data.asked)
        right = numpy.array([found.answer == row.answer for found, row in zip(answers, data.asked, strict=True)])
        confidence = numpy.array([found.confidence for found in answers])
        gaps = numpy.bincount(numpy.minimum(confidence * _BINS, _BINS - 1).astype(int), confidence - right)
        yield f"{name}: true accuracy", 100 * right.mean(), None
        yield f"{name}: the score", score, None
        yield f"{name}: the memory's own estimate", float(unseen[-1]), None
        yield f"{name}: calibration error", 100 * abs(gaps).sum() / len(right), None


def guard(family: str, data: Corpus, rng: random.Random) -> Measures:
    for count, noise in ((4, 0), (4, 0.1), (56, 0), (56, 0.1)):
        labels = rng.sample(data.labels, count + 4)
        after = dict(zip(labels[:count], [*labels[1:count], labels[0]], strict=True))
        desk = Desk(with_noise(data.drawn(lambda label, after=after: 30 * (label in after), rng), noise, rng))
        known = [row for row in data.asked if row.answer in after]
        months = {
            "shifted": [labelled(row, after[row.answer]) for row in known],
            "a tenth wrong": with_noise(known, 0.1, rng),
            "only new labels": [row for row in data.asked if row.answer in labels[count:]],
            "corrections": [row for row, one in zip(known, desk.ask(known), strict=True) if one.answer != row.answer][
                :100
            ],
        }
        for name, month in months.items():
            if month:
                yield f"refused: {name}", 100 * _is_refused(desk, month), None


def _is_refused(desk: Desk, month: Rows) -> bool:
    try:
        desk.learn(month)
    except RetentionError:
        return True
    desk.learner.undo()
    return False


def trickle(family: str, data: Corpus, rng: random.Random) -> Measures:
    labels = set(rng.sample(data.labels, len(data.labels) // 5))
    desk, rest = Desk(), data.drawn(lambda label: 6 if label in labels else 30, rng)
    rest.sort(key=lambda row: row.answer)
    for month in range(3):
        desk.learn(rest[month::3])
    own = [row for row in data.asked if row.answer in labels]
    theirs = peer(rest, data.dev, balanced=True)
    yield "all labels", desk.accuracy(data.asked), theirs(data.asked)
    yield "recall from two rows a month", desk.accuracy(own), theirs(own)
    wrong = [row for row, found in zip(data.asked, desk.ask(data.asked), strict=True) if found.answer != row.answer]
    for row in (corrected := rng.sample(wrong, 10)):
        desk.learn([row])
    yield "single corrections that hold", desk.accuracy(corrected), None


def sets(family: str, data: Corpus, rng: random.Random) -> Measures:
    """Late, a third of the labels are first marked in the third file, and a third in the fifth."""
    labels, rows = sorted({label for row in data.train for label in labels_in(row.answer)}), data.train
    rows, order = rng.sample(rows, len(rows)), rng.sample(labels, len(labels))
    for name, first in (("whole", {}), ("late", {label: 2 * (place % 3) for place, label in enumerate(order)})):
        desk = Desk()
        for month in range(6):
            marked = {label for label in labels if first.get(label, 0) <= month}
            desk.learn(
                [labelled(row, set_text(marked.intersection(labels_in(row.answer)))) for row in rows[month::6]], "set"
            )
        given = _flags([found.answer or "" for found in desk.ask(data.asked)], labels)
        ours = 100 * f1_score(_flags([row.answer for row in data.asked], labels), given, average="micro")
        yield f"micro-F1, {name}", ours, _peer_on_sets(family, data.split, tuple(labels))


def _flags(answers: list[str], labels: list[str] | tuple[str, ...]) -> numpy.ndarray:
    return numpy.array([numpy.isin(labels, labels_in(answer)) for answer in answers])


@cache
def _peer_on_sets(family: str, split: str, labels: tuple[str, ...]) -> float:
    """One regression for each label. Dev chooses the penalty and the threshold, and a text gets at least one label."""
    data = corpus(family, split)
    truth = _flags([row.answer for row in data.train], labels)
    models = [OneVsRestClassifier(LogisticRegression(C=one)).fit(vectors(data.train), truth) for one in (1, 3, 10, 30)]

    def f1(model: OneVsRestClassifier, threshold: float, rows: Rows) -> float:
        found = model.predict_proba(vectors(rows))
        given = found >= found.max(1, keepdims=True).clip(max=threshold)
        return 100 * f1_score(_flags([row.answer for row in rows], labels), given, average="micro")

    choices = [(model, threshold) for model in models for threshold in (0.15, 0.2, 0.25, 0.3, 0.4, 0.5)]
    return f1(*max(choices, key=lambda choice: f1(*choice, data.dev)), data.asked)
