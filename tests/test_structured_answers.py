"""Sets of labels and JSON records, from training to answers."""

import shutil
from dataclasses import replace

import pytest

from askfirst import InputError, Learner, load_task
from askfirst.data import labels_in
from askfirst.data.kinds.records import common_fields
from askfirst.records import TaskRecord
from askfirst.records.describe import advice
from askfirst.records.structure import conforming
from askfirst.store.folder import ModelFolder
from tests import tiny

KNOWN = {"name": "desk", "slot": 0, "question": "?", "labels": {}, "metric": "em", "benchmark": False, "examples": 9}
SETS = TaskRecord(**KNOWN, answer_kind="set", set_labels={"a": 1, "b": 1}, renamed={"old": "b"}, retired=["gone"])
RECORDS = TaskRecord(**KNOWN, answer_kind="record", fields=["item", "size"])
TAGS = {"red": ["stop", "hot"], "green": ["go"], "blue": ["wait", "low"]}


def tags(size=96, seed=0, meaning=TAGS):
    rows = [{"text": one.context, "tags": meaning[one.answer]} for one in tiny.colours(size, seed).train]
    return load_task(rows, name="tags", question="Which signal?")


def records(size=12):
    rows = [{"text": one.context, "answer": {"pet": one.answer}} for one in tiny.animals(size).train]
    return load_task(rows, name="forms", question="Which animal?")


@pytest.mark.parametrize(
    ("task", "said", "expected"),
    [
        (SETS, "old; a; a; made up", "a; b"),
        (SETS, "gone", "(none)"),
        (SETS, "(none)", "(none)"),
        (SETS, "made up", None),
        (SETS, "", None),
        (RECORDS, '{"size": 2, "who": "Ann", "item": [{"size": 1, "x": 0}]}', '{"item": [{"size": 1}], "size": 2}'),
        (RECORDS, "{}", "{}"),
        (RECORDS, '{"size": NaN}', None),
        (RECORDS, '{"who": "Ann"}', None),
        (RECORDS, '{"item": "tent"', None),
    ],
)
def test_an_answer_is_held_to_what_its_task_has_had(task, said, expected):
    assert conforming(said, task) == expected


def test_a_field_of_one_record_is_not_stored():
    rows = [{"text": name, "answer": {"owes": {name: 1}}} for name in ("Ann", "Bo", "Cy")]
    assert common_fields(load_task(rows, name="debts", question="Who?", hold_out=False).test) == ["owes"]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    options = {"epochs": 20, "lr": 5e-3, "batch_size": 16, "gamma": 0.5, "top_k": 8, "precision": "fp32"}
    options |= tiny.FROM_NOTHING
    Learner.create(folder / "m", base=tiny.save_base(folder / "base", spread=0.1), **options).learn(tags())
    return folder / "m"


@pytest.fixture
def learner(taught, tmp_path):
    return Learner.open(shutil.copytree(taught, tmp_path / "m"), precision="fp32")


def test_sets_are_answered_replayed_guarded_and_relabelled(learner, tmp_path):
    assert learner.ask("big old wet new red") == "hot; stop"
    assert {probe.answer for probe in ModelFolder(tmp_path / "m").probes()["tags"]} >= {"hot; stop", "go", "low; wait"}
    more = tags(48, 1, {"red": ["stop", "big"], "green": ["go"], "blue": ["wait", "low"]})
    [stage] = learner.learn(more, rename={"hot": "big"}, retire=["low"]).stages
    assert set(learner.history.task("tags").set_labels) == {"stop", "big", "go", "wait"}
    assert stage.replay["tags"].kept and stage.retention["tags"].estimate > 70 and stage.scores["tags"] > 90
    assert [learner.ask(f"big old wet new {colour}") for colour in ("red", "blue")] == ["big; stop", "wait"]
    replayed = {label for sample in learner.replay(20) for label in labels_in(sample.example.answer)}
    assert {"go"} < replayed <= {"stop", "big", "go", "wait"}


def test_a_model_that_writes_no_valid_record_says_so(learner, monkeypatch):
    learner.learn(replace(records(), answers="text"), epochs=1, lr=1e-9, probes=False)
    assert learner.history.task("forms").fields == ["pet"]
    assert learner.ask("big cat", task="forms") == "{}"
    # This stands for a tokenizer that no grammar can guide.
    monkeypatch.setattr("askfirst.lm.language_model.LanguageModel.matcher", lambda self, grammar: None)
    assert [(one.answer, one.confidence) for one in learner.ask_many(["big cat"], task="forms")] == [(None, 0)]
    with pytest.raises(InputError, match="no valid answer"):
        learner.ask("big cat", question="Which animal?")


def test_a_task_keeps_its_kind_of_answer(learner):
    rows = [{"text": one.context, "answer": {"pet": one.answer}} for one in tiny.animals(12).train]
    with pytest.raises(InputError, match="answers with sets of labels, but this data has JSON records"):
        learner.learn(load_task(rows, name="tags", question="Which signal?"))
    with pytest.raises(InputError, match="'go, stop' looks like several labels"):
        learner.learn(load_task([{"text": "red", "label": "go, stop"}] * 2, name="tags", question="Which signal?"))


def test_sets_whose_labels_are_not_stored_are_pointed_out():
    assert "will not be held" in " ".join(advice(tags(3), []))
    assert not list(advice(tags(), []))
