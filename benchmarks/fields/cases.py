"""The cases. Each yields measures with their figures."""

import json
import random
import resource
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy

from askfirst import Example, Learner, Task, load_task
from askfirst.data.benchmarks.download import data_folder
from askfirst.data.kinds.fields import values_in
from askfirst.data.kinds.records import record_text
from benchmarks.desk.data import boilerplate
from benchmarks.fields.peers import Answers, crf, fine_tuned
from benchmarks.speed import alone

DOMAINS = "GetWeather BookRestaurant PlayMusic AddToPlaylist RateBook SearchScreeningEvent SearchCreativeWork"
Rows = list[Example]
Figures = Iterator[tuple[str, float]]


def stream(split: str) -> list[Rows]:
    files = (data_folder(None) / "snips" / f"{domain}.{split}.jsonl" for domain in DOMAINS.split())
    return [list(load_task(file, question="Which details are given?", hold_out=False).test) for file in files]


def pairs(answer: str) -> Counter[tuple[str, str]]:
    return Counter((name, one.lower()) for name, values in values_in(answer).items() for one in values)


def score(answers: Answers, domains: Sequence[Rows]) -> float:
    def f1(rows: Rows) -> float:
        both = [
            (pairs(one), pairs(row.answer))
            for one, row in zip(answers([row.context for row in rows]), rows, strict=True)
        ]
        return (
            200 * sum((ours & true).total() for ours, true in both) / sum((ours + true).total() for ours, true in both)
        )

    return fmean(map(f1, domains))


class Ours:
    """A model that has learned the files, in a folder that goes with it."""

    def __init__(self, files: Sequence[Rows], **settings: object) -> None:
        self.folder = TemporaryDirectory()
        self.learner = Learner.create(
            self.folder.name, device="cpu", **{"method": "memory", "keep_versions": 1} | settings
        )
        self.learner.learn(*(Task("details", rows, answer_kind="record", metric="field-f1") for rows in files))

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return [found.answer or "" for found in self.learner.ask_many(texts)]


def timed(name: str, learn: Callable[[], Answers], asked: list[Rows]) -> Figures:
    started = time.process_time()
    answers = learn()
    yield f"{name}: CPU-seconds", time.process_time() - started
    yield name, score(answers, asked)
    if isinstance(answers, Ours):
        yield f"{name}: MB", sum(file.stat().st_size for file in Path(answers.folder.name).rglob("*")) / 1e6
        rows = [row for own in asked for row in own]
        found = zip(answers.learner.ask_many(row.context for row in rows), rows, strict=True)
        spans = [
            (one.confidence, (one.field, row.context[one.start : one.end].lower()) in pairs(row.answer))
            for own, row in found
            for one in own.spans
        ]
        confidence, right = numpy.array(spans).T
        gaps = numpy.bincount((confidence * 15).clip(max=14).astype(int), confidence - right)
        yield f"{name}: calibration error", 100 * abs(gaps).sum() / len(spans)


def whole(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    yield from timed("the stream", lambda: Ours(train), asked)


def peers(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    for size in (300, 30):
        rows = [row for own in train for row in own[:size]]
        yield from timed(f"CRF, {size} rows", lambda rows=rows: crf(rows), asked)
        yield from timed(f"fine-tuned, {size} rows", lambda rows=rows: fine_tuned(rows, rng.randrange(1000)), asked)


def orders(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    yield "another order", score(Ours(rng.sample(train, len(train))), asked)
    yield "one file", score(Ours([[row for own in train for row in own]]), asked)
    yield "one file, exact sums", score(Ours([[row for own in train for row in own]], exact_sums=True), asked)


def few(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    yield "30 rows a domain", score(Ours([own[:30] for own in train]), asked)
    yield "30 rows a domain, exact sums", score(Ours([own[:30] for own in train], exact_sums=True), asked)


def halves(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    """Each domain by itself, in two files of 150 rows."""

    def marking(rows: Rows, fields: Sequence[str]) -> Rows:
        records = ({name: value for name, value in json.loads(row.answer).items() if name in fields} for row in rows)
        return [replace(row, answers=(record_text(record),)) for row, record in zip(rows, records, strict=True)]

    found = []
    for rows, own in zip(train, asked, strict=True):
        fields = sorted({name for row in rows for name in values_in(row.answer)})
        rng.shuffle(fields)
        cases = (
            [rows[:150], rows[150:]],
            [marking(rows[:150], fields[::2]), marking(rows[150:], fields[1::2])],
            [rows[:150]],
        )
        found.append([score(Ours(files), [own]) for files in cases])
    yield from zip(
        ("both files fully marked", "each marks half", "one file fully marked"), numpy.mean(found, 0), strict=True
    )


def long_texts(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    def wrapped(rows: Rows) -> Rows:
        return [
            replace(row, context=f"{boilerplate(split, rng, 100)}\n{row.context}\n{boilerplate(split, rng, 100)}")
            for row in rows
        ]

    for name, files in (("learned so", list(map(wrapped, train))), ("learned bare", train)):
        yield f"in boilerplate, {name}", score(Ours(files), list(map(wrapped, asked)))


def default(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    yield "the default method", score(Ours(train, method="aqf-rq-memory", base="distilbert/distilgpt2"), asked)


def scaling(train: list[Rows], asked: list[Rows], rng: random.Random, split: str) -> Figures:
    (seconds, peak), (more_seconds, more_peak) = (alone(_cost, train, times) for times in (1, 10))
    yield from {
        "one file: peak MB": peak,
        "ten times the rows: peak MB": more_peak,
        "times as long": more_seconds / seconds,
    }.items()


def _cost(train: list[Rows], times: int) -> tuple[float, float]:
    started, rows = time.process_time(), [row for own in train for row in own]
    Ours([[replace(row, context=f"{row.context} {'!' * copy} {copy}") for copy in range(times) for row in rows]])
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


CASES = {case.__name__: case for case in (whole, peers, orders, few, halves, long_texts, scaling, default)}
