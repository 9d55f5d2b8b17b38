import json
from dataclasses import replace

import numpy
import pyarrow
import pyarrow.parquet
import pytest

from askfirst.data import (
    Example,
    TaskSource,
    check_task,
    load_task,
    read_predictions,
    register_metric,
    reload_test,
    score,
)
from askfirst.errors import InputError

SETS = [["returns", "billing"], ["delivery"], []]
CANONICAL = ["billing; returns", "delivery", "(none)"]


def load(column, cells, **options):
    rows = [{"text": f"text {n}", column: cell} for n, cell in enumerate(cells)]
    return load_task(rows, name="t", question="q", **{"hold_out": False, **options})


def answers(task):
    return [example.answer for example in task.test]


@pytest.mark.parametrize("form", [list, tuple, set, numpy.array, json.dumps, repr])
@pytest.mark.parametrize("column", ["labels", "Tags", "intents"])
def test_a_list_of_labels_is_one_answer_in_one_order(column, form):
    task = load(column, map(form, SETS))
    assert (answers(task), task.answer_kind, task.metric) == (CANONICAL, "set", "set-f1")


def test_the_name_decides_what_a_list_is_unless_the_user_does():
    assert (
        load("answers", SETS).test[0].answers
        == load("labels", SETS, lists="alternatives").test[0].answers
        == tuple(SETS[0])
    )
    assert answers(load("answers", SETS, lists="set")) == CANONICAL
    assert "--lists set" in " ".join(load("desks", SETS).notes)
    assert load("labels", [["a"], ["b"]]).answer_kind == "text"
    with pytest.raises(InputError, match="'set' or 'alternatives'"):
        load("labels", SETS, lists="both")


@pytest.mark.parametrize("sign", [", ", "|", ";"])
def test_labels_joined_in_a_cell_are_divided_on_request(sign):
    cells = [f"returns{sign}billing", "billing"]
    assert answers(task := load("labels", cells)) == cells
    assert "--lists set" in task.notes[0]
    assert answers(load("labels", cells, lists="set")) == ["billing; returns", "billing"]


@pytest.mark.parametrize("nest", [lambda label: {"feature": label}, lambda label: [label]])
def test_class_numbers_in_a_list_become_names(tmp_path, nest):
    about = {"info": {"features": {"labels": nest({"names": ["billing", "delivery", "returns"]})}}}
    table = pyarrow.table({"text": ["a", "b", "c"], "labels": [[2, 0], [1], []]})
    pyarrow.parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(about)}), tmp_path / "t.parquet"
    )
    assert answers(load_task(tmp_path / "t.parquet", question="q", hold_out=False)) == CANONICAL


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("labels", [[1, 0, 1], [0, 1, 0]], "vectors of 0 and 1.*names"),
        ("target", [[0.2, 0.8], [1.0, 0.0]], "vectors of 0 and 1"),
        ("labels", ["[1, 0]", "[0, 1]"], "vectors of 0 and 1"),
        ("ner_tags", [["O", "O", "B-LOC"], ["B-PER", "O", "O"]], "a tag for each word.*`tokens`"),
        ("labels", [["a; b", "c"]], "row 1, column 'labels', has the label 'a; b'"),
    ],
)
def test_lists_that_are_no_sets_are_refused(column, cells, message):
    with pytest.raises(InputError, match=message):
        load(column, cells)


def test_tags_are_known_by_their_number_when_none_repeats():
    rows = [{"text": "Ann rows boats", "tags": ["NAME", "VERB", "NOUN"]}, {"text": "Go home", "tags": ["VERB", "NOUN"]}]
    with pytest.raises(InputError, match="a tag for each word"):
        load_task(rows, name="t", question="q")


def test_a_task_of_sets_counts_single_labels_and_never_takes_a_set_for_one():
    task = load("labels", SETS * 20, hold_out=True, train_on_all=True)
    assert (task.labels, task.set_labels) == ({}, {"billing": 20, "returns": 20, "delivery": 20})
    assert task.subset(2, None, seed=0).set_labels == {"billing": 1, "returns": 1, "delivery": 1}
    tested = replace(task, test=[Example("q", "new", "billing; legal")])
    assert (check_task(tested).labels["billing"], check_task(tested).untrained_labels) == ((20, 1), ["legal"])


@pytest.mark.parametrize(
    ("said", "true", "expected"),
    [
        ("Returns;billing; billing", "billing; returns", 100),
        ("returns, billing", "billing; returns", 100),
        ("billing", "billing; returns", 200 / 3),
        ("arts", "arts, crafts; toys", 0),
        ("", "(none)", 100),
        ("(none)", "billing", 0),
    ],
)
def test_set_f1(said, true, expected):
    assert score("set-f1", [said], [Example("q", "c", true)]) == pytest.approx(expected)


RECORDS = [{"text": "tént", "count": 2}, [{"from": "Leeds", "value": 1}], []]
RECORD_TEXTS = ['{"count": 2, "text": "tént"}', '[{"from": "Leeds", "value": 1}]', "[]"]


@pytest.mark.parametrize("form", [lambda record: record, lambda record: json.dumps(record, indent=2)])
def test_an_object_or_its_json_is_one_answer_in_one_form(form):
    task = load("output", map(form, RECORDS))
    assert (answers(task), task.answer_kind, task.metric) == (RECORD_TEXTS, "record", "field-f1")


def test_json_among_other_text_is_left_as_it_is():
    cells = ['{"b":1,"a":2}', "no idea"]
    assert (answers(task := load("output", cells)), task.answer_kind) == (cells, "text")


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ('{"via": ["B", "a"], "to": {"city": "york"}, "from": "Leeds", "n": 2.0, "by": null}', 100),
        ('{"from": "York", "to": {"city": "Leeds"}, "n": 2, "via": ["a", "b"]}', 60),
        ('{"from": "Leeds"}', 100 / 3),
        ('{"from": "Leeds"', 0),
    ],
)
def test_field_f1(said, expected):
    true = '{"from": "Leeds", "n": 2, "to": {"city": "York"}, "via": ["a", "b"]}'
    assert score("field-f1", [said], [Example("q", "c", true)]) == pytest.approx(expected)


def test_predictions_may_be_lists_or_objects_where_the_answers_are(write):
    assert read_predictions(write("p.jsonl", json.dumps({"answer": SETS[0]})), "set") == CANONICAL[:1]
    path = write("p.jsonl", json.dumps({"answer": RECORDS[0]}))
    assert read_predictions(path, "record") == RECORD_TEXTS[:1]
    with pytest.raises(InputError, match="no text under `answer`"):
        read_predictions(path)


@pytest.mark.parametrize("name", ["set-f1", "Field-F1"])
def test_a_plug_in_cannot_take_the_name_of_a_built_in_metric(name):
    with pytest.raises(InputError, match="built-in"):
        register_metric(name, lambda predictions, examples: 7)
    assert score(name, ["a"], [Example("q", "c", "a")]) == 100


@pytest.mark.parametrize(
    ("column", "cell", "old"), [("labels", ["b", "a"], ("b", "a")), ("output", '{"a":1}', ('{"a":1}',))]
)
def test_a_source_reloads_its_answers_as_they_were_learned(write, column, cell, old):
    task = load_task(write("t.jsonl", json.dumps({"text": "t", column: cell})), question="q", hold_out=False)
    assert reload_test(TaskSource.model_validate_json(task.source.model_dump_json())) == task.test
    older = TaskSource(path=task.source.path, options={"question": "q"}, checksums=task.source.checksums)
    assert reload_test(older)[0].answers == old != task.test[0].answers


def test_a_record_with_only_a_text_stays_a_record_among_others():
    answers = [{"lang": "en", "text": "hi"}, {"text": "yo"}]
    task = load_task([{"text": "a", "answer": one} for one in answers], name="t", question="q", hold_out=False)
    assert task.answer_kind == "record" and [json.loads(example.answer) for example in task.test] == answers
