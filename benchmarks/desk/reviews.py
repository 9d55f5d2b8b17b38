"""The cases of `review`. The peer of its picks is rows drawn at random."""

import json
import random
from collections import Counter
from pathlib import Path

from askfirst import load_task
from askfirst.memory.encoder import Placement
from askfirst.reviewing.review import review
from askfirst.reviewing.writing import write_sheet
from askfirst.store.models import memory_alone
from benchmarks.desk.cases import Measures
from benchmarks.desk.data import QUESTION, Corpus, Desk, Rows, with_noise

_ROUNDS = 2


def reviewed(desk: Desk, rows: Rows, count: int | None, labelled: bool = False):
    """The sheet, in which a row's `id` is its place."""
    file, workspace = Path(desk.folder.name, "rows.jsonl"), desk.learner._workspace
    records = (
        {"id": at, "text": row.context} | ({"label": row.answer} if labelled else {}) for at, row in enumerate(rows)
    )
    file.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    model = memory_alone(workspace.folder, workspace.runtime)
    return review(
        desk.learner.history,
        model and model.memory,
        file,
        {"question": QUESTION},
        count,
        Placement("cpu"),
        desk.notes.append,
    )


def wrong_labels(family: str, data: Corpus, rng: random.Random) -> Measures:
    noisy = with_noise(data.train, 0.05, rng)
    wrong = {at for at, (row, true) in enumerate(zip(noisy, data.train, strict=True)) if row != true}
    first = {row["id"] for row in reviewed(Desk(), noisy, len(noisy) * 8 // 100, labelled=True).rows}
    yield "wrong labels among the first 8%", 100 * len(wrong & first) / len(wrong), None


def labelling(family: str, data: Corpus, rng: random.Random) -> Measures:
    """From 10 rows a label, random labelling adds 10 more, and `review` half as many in two rounds."""
    start, size = data.drawn(lambda label: 10, rng), 10 * len(data.labels)
    pool = rng.sample(sorted(set(data.train) - set(start), key=repr), 6 * size)
    desk, at_random = Desk(start), Desk(start, pool[:size]).accuracy(data.asked)
    yield "at the start", desk.accuracy(data.asked), None
    for number in range(_ROUNDS):
        sheet = reviewed(desk, pool, size // 2 // _ROUNDS)
        for row in sheet.rows:
            row["label"] = pool[row["id"]].answer
        write_sheet(sheet, file := Path(desk.folder.name, f"{number}.jsonl"))
        desk.learner.learn(load_task(file))
        done = {row["id"] for row in sheet.rows}
        pool = [row for at, row in enumerate(pool) if at not in done]
    yield "half the rows, picked", desk.accuracy(data.asked), at_random


def topics(family: str, data: Corpus, rng: random.Random) -> Measures:
    """A group is an intent's own if at least three quarters of the texts that are shown of it have that intent."""
    left_out = set(rng.sample(data.labels, 5))
    desk = Desk([row for row in data.train if row.answer not in left_out])
    for name, rows in (
        ("five new intents", data.asked),
        ("none", [row for row in data.asked if row.answer not in left_out]),
    ):
        groups: dict[str, Counter[str]] = {}
        shown = [row for row in reviewed(desk, rows, 400).rows if row["reason"].startswith("new topic")]
        for row in shown:
            groups.setdefault(row["reason"], Counter())[rows[row["id"]].answer] += 1
        own = {label for counts in groups.values() for label, count in counts.items() if count >= 0.75 * counts.total()}
        yield f"{name}: groups", len(groups), None
        yield f"{name}: new intents with their own", len(own & left_out), None
        if shown:
            yield f"{name}: accuracy on their texts", desk.accuracy([rows[row["id"]] for row in shown]), None
