"""The rest of a month's work: `review`, handing over to a person, and comparing versions."""

import csv
import json
import re
from dataclasses import replace

import numpy
import openpyxl
import pytest

from askfirst import Example, InputError, Learner, Task
from askfirst.reviewing.unlabelled import new_topics
from tests import tiny
from tests.cli.conftest import askfirst  # noqa: F401
from tests.memory.conftest import blobs
from tests.tiny import files_of

# ruff: noqa: F811
SLIPS = {"stop": "go", "go": "wait", "wait": "stop"}
ASKING = ["--question", "Which signal?"]


def written(path, rows, header=("id", "Message", "Team")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *([f"{at:03}", *row] for at, row in enumerate(rows))])
    return path


@pytest.fixture
def desk(tmp_path):
    Learner.create(tmp_path / "desk", method="memory").learn(tiny.signals(96))
    return tmp_path / "desk"


@pytest.mark.parametrize("learned", [False, True], ids=["a new model", "one that has learned them"])
def test_wrong_labels_come_first_and_nothing_changes(askfirst, tmp_path, learned):
    rows = [
        (row.context, SLIPS[row.answer] if at % 20 == 0 else row.answer)
        for at, row in enumerate(tiny.signals(240).train)
    ]
    file, model = written(tmp_path / "march.csv", rows), tmp_path / "m"
    if learned:
        said = askfirst("learn", model, file, *ASKING, "--method", "memory", "--no-hold-out").err
        assert 6 <= int(re.search(r"probably wrong: about (\d+)", said)[1]) <= 18
    before = files_of(tmp_path)
    found = list(map(json.loads, askfirst("review", model, file, *ASKING, "--json").out.splitlines()))
    assert {row["id"] for row in found[:12]} == {f"{at:03}" for at in range(0, 240, 20)}
    assert all(row["Team"] == SLIPS[row["suggestion"]] for row in found[:12]) and files_of(tmp_path) == before


def filled_in(path, labels):
    """As a person would: only the label column is touched."""
    if path.suffix == ".xlsx":
        page = (book := openpyxl.load_workbook(path))["review"]
        head = [cell.value for cell in page[1]]
        assert page.data_validations.dataValidation[0].formula1 == "labels!$A$1:$A$3"
        assert all(cell.data_type != "f" for row in page for cell in row)
        for row in page.iter_rows(min_row=2):
            row[head.index("label")].value = labels.get(row[head.index("id")].value)
        book.save(path)
    elif path.suffix == ".csv":
        rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        assert not any(cell.startswith("=") for row in rows for cell in row.values())
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([rows[0], *((row | {"label": labels.get(row["id"])}).values() for row in rows)])
    else:
        rows = map(json.loads, path.read_text("utf-8").splitlines())
        path.write_text("".join(json.dumps(row | {"label": labels.get(row["id"])}) + "\n" for row in rows))


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".jsonl"])
def test_a_sheet_goes_back_into_learn_and_a_suggestion_is_no_label(askfirst, desk, tmp_path, suffix):
    texts = [("=cat cat",), ("red green",), ("blue red far",), ("green blue low",)]
    sheet, inbox = tmp_path / f"sheet{suffix}", written(tmp_path / "inbox.csv", texts, ("id", "Message"))
    askfirst("review", desk, inbox, "--output", sheet)
    assert "may hold somebody's labels" in askfirst("review", desk, inbox, "--output", sheet, code=2).err
    assert suffix == ".xlsx" or "review sheet" in askfirst("ask", desk, "--input", inbox, "--output", sheet, code=2).err
    assert "a suggestion is never learned" in askfirst("learn", desk, sheet, code=2).err
    filled_in(sheet, {"000": "purr"})
    askfirst("learn", desk, sheet)
    [task] = Learner.open(desk).history.tasks
    assert (task.examples, task.labels["purr"], Learner.open(desk).ask("=cat cat")) == (97, 1, "purr")
    askfirst("learn", desk, tiny.write_csv(tmp_path / "signals.csv", tiny.signals(seed=1).train))


def test_the_unsure_texts_are_picked_and_no_two_alike(askfirst, desk, tmp_path):
    texts = [(row.context,) for row in tiny.signals(seed=1).train] + [("red green",), ("RED green!",), ("green red",)]
    inbox = written(tmp_path / "inbox.csv", texts, ("id", "Message"))
    found = list(map(json.loads, askfirst("review", desk, inbox, "-n", 3, "--json").out.splitlines()))
    assert [len(row["Message"]) < 12 for row in found] == [True, False, False]


def test_only_texts_that_are_unfamiliar_together_are_a_topic():
    topics, vectors = blobs(400, labels=10, noise=0.5)
    familiarities = numpy.random.default_rng(0).random(400)
    assert new_topics(vectors, familiarities, numpy.ones(len(topics))) == []
    # The first topic has only a new wording, which leaves no doubt of its label.
    confidences = numpy.where((topics == 0) | (topics > 2), 1, 0.8)
    groups = new_topics(vectors, numpy.where(topics < 3, familiarities / 10, familiarities), confidences)
    assert sorted(tuple(set(topics[group])) for group in groups) == [(1,), (2,)]


def test_what_cannot_be_reviewed_is_refused(askfirst, tmp_path):
    inbox = written(tmp_path / "inbox.csv", [("red",)], ("id", "Message"))
    assert "Learn some labelled rows first" in askfirst("review", tmp_path / "m", inbox, *ASKING, code=2).err
    essays = written(tmp_path / "essays.csv", [(f"text {n}", f"essay {n}") for n in range(30)])
    assert "checks labels" in askfirst("review", tmp_path / "m", essays, *ASKING, code=2).err


def test_the_confidence_that_eval_names_withholds_what_it_says(askfirst, desk, tmp_path):
    hard = [
        (f"{one} {other} {word}", tiny.SIGNALS[one])
        for one in tiny.COLOURS
        for other in tiny.COLOURS
        for word in tiny.FILLER
    ]
    file = written(tmp_path / "signals.csv", hard)
    steps = json.loads(askfirst("eval", desk, file, "--json").out)["handover"]["signals"]
    assert steps[0]["answered"] == 100 and steps[-1]["score"] > steps[0]["score"]
    asked = askfirst("ask", desk, "--input", file, "--min-confidence", steps[-1]["min_confidence"], "--json")
    given = [row for row in map(json.loads, asked.out.splitlines()) if row["answer"] is not None]
    assert 100 * len(given) / len(hard) == pytest.approx(steps[-1]["answered"])
    assert 100 * numpy.mean([row["answer"] == row["Team"] for row in given]) == pytest.approx(steps[-1]["score"])
    with pytest.raises(InputError, match="from 0 to 1"):
        next(Learner.open(desk).ask_many(["red"], min_confidence=80))


def test_every_version_is_scored_on_the_same_rows_under_today_s_labels(askfirst, desk, tmp_path):
    learner, rows = Learner.open(desk), tiny.signals(seed=2).test
    learner.rename("stop", "halt", label=True)
    learner.learn(Task("signals", [Example("Which signal?", "cat", "purr"), replace(rows[1], answers=("wait",))]))
    file = written(tmp_path / "signals.csv", [("cat", "purr"), *((row.context, row.answer) for row in rows[:9])])
    found = json.loads(askfirst("eval", desk, file, "--all-versions", "--json").out)
    assert [own["signals"] for own in found["versions"].values()] == [90, 90, 90]
    assert [[one["context"] for one in found[name]] for name in ("fixed", "broke")] == [["cat"], [rows[1].context]]
    assert "newest version broke: 1" in askfirst("eval", desk, file, "--all-versions").out
    assert learner.evaluate(file, version=1).label_reports["signals"].recall["purr"] == 0
    assert "keeps no version '9'" in askfirst("eval", desk, file, "--version", 9, code=2).err


def test_a_report_compares_only_scores_on_the_same_rows(askfirst, desk, tmp_path):
    Learner.open(desk).learn(tiny.signals(seed=1), tiny.signals(seed=1, labels={"cat": "purr", "dog": "bark"}))
    askfirst("report", desk)
    page, files = (tmp_path / "desk-report.html").read_text("utf-8"), tmp_path / "desk-report_files"
    assert "Precision" in page and not any(word in page for word in ("gpt2", "objective", "bqca"))
    rows = list(csv.DictReader((files / "scores.csv").read_text("utf-8-sig").splitlines()))
    assert [row["Change"] for row in rows] == ["", "", ""]
    Learner.open(desk).learn(tiny.write_csv(tmp_path / "other.csv", tiny.signals(96, seed=3).train), again=True)
    Learner.open(desk).learn(Task("more", tiny.signals(seed=4).train))
    askfirst("report", desk)
    assert "other,5. more,100.0,0.0," in (files / "scores.csv").read_text("utf-8-sig")
