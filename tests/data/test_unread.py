import pytest

from askfirst.data import load_task
from askfirst.errors import InputError


def load(data, **options):
    return load_task(data, name="t", **{"question": "q", "hold_out": False, **options})


@pytest.mark.parametrize(
    ("column", "good", "bad", "answer"),
    [
        ("label", True, False, "completion"),
        ("label", "True", "False", "completion"),
        ("weight", 1.0, 0, "output"),
        ("answer", "accept", "reject", "label"),
        ("answer", "accept", "ignore", "label"),
    ],
)
def test_rows_that_the_file_marks_as_bad_are_dropped_and_counted(column, good, bad, answer):
    task = load(
        [{"text": "a", answer: "x", column: good}, {"text": "b", answer: "y", column: bad}], answer_column=answer
    )
    assert [example.answer for example in task.test] == ["x"]
    assert task.notes == (f"t: dropped 1 row that {column!r} marks as bad (row 2).",)


@pytest.mark.parametrize(
    "other", [{"label": False}, {"label": "x", "weight": 0}, {"team": "x", "label": False}, {"answer": "reject"}]
)
def test_a_mark_that_is_the_answer_or_is_not_about_it_drops_nothing(other):
    assert len(load([{"text": "a", **other}], answer_column=next(iter(other))).test) == 1


@pytest.mark.parametrize(
    ("column", "value", "noted"),
    [
        ("text_pair", "broken", True),
        ("Subject", "my lamp is broken", True),
        ("choices", ["red", "green", "blue"], True),
        ("image", "a.png", True),
        ("mail", "ann.lee@example.org", False),
        ("created at", "Monday the first of May", False),
        ("agent", "Ann Lee", False),
    ],
)
def test_more_text_that_is_not_read_is_noted(column, value, noted):
    notes = load([{"text": "a", column: value, "label": "x"}]).notes
    assert [repr(column) in note for note in notes] == [True] * noted


def test_a_field_that_first_appears_far_down_is_noted():
    rows = [{"text": "a", "label": "x"}] * 1000 + [{"Text": "b", "label": "x", "system": "Be brief."}]
    [note] = load(rows).notes
    assert "not read: 'system'." in note


@pytest.mark.parametrize(
    ("cell", "what"),
    [
        ("#N/A", "error"),
        ("#DIV/0!", "error"),
        ("{'text': array(['Ann'])}", "printed"),
        ("['a' 'b']", "printed"),
        ("[0 1 0]", "printed"),
    ],
)
def test_accidents_of_export_are_noted_with_their_column_and_row(write, cell, what):
    task = load(write("t.csv", [("text", "label"), ("[1] a [2]", "#1"), ("b", cell)]))
    [note] = task.notes
    assert (task.test[1].answer, what in note, "'label'" in note, note.endswith("(row 3).")) == (cell, True, True, True)


def test_test_labels_that_were_never_trained_on_are_noted(write, tickets):
    test = write("test.csv", [("text", "label"), ("a", "BILLING"), ("b", "-1"), ("c", "-1")])
    [note] = load(write("t.csv", tickets), test=test).notes
    assert "2 of 3 test labels are not in the training data" in note
    assert "'-1'" in note


def test_a_class_number_is_not_passed_over_as_an_id(write):
    with pytest.raises(InputError, match="--answer-column one of 'Class Index'"):
        load(write("t.csv", "Class Index,Title,Description\n1,Oars,They were stolen\n"))
    assert load(write("t.csv", "id,label_id,text\n7,1,a\n")).test[0].answer == "1"
    assert load(write("t.csv", "label_id,label_text,text\n1,sport,a\n")).test[0].answer == "sport"
