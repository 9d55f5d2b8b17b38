"""Fields as people's files mark them."""

import datetime
import json

import pytest

from askfirst.data import load_task
from askfirst.data.kinds.fields import located
from askfirst.errors import InputError

TEXT = "Ann flies to New York and Oslo"
RECORD = {"city": ["New York", "Oslo"], "name": "Ann"}
SPANS = [(0, 3, "name"), (13, 21, "city"), (26, 30, "city")]
TAGS = ["B-name", "O", "O", "B-city", "I-city", "O", "B-city"]
STUDIO = [{"start": start, "end": end, "text": TEXT[start:end], "labels": [name]} for start, end, name in SPANS]
CONLL = "".join(f"{word} NNP {tag}\n" for word, tag in zip(TEXT.split(), TAGS, strict=True))
ROWS = {
    "Hugging Face": {"id": 1, "tokens": TEXT.split(), "chunk_tags": ["B-NP"] * 7, "ner_tags": TAGS},
    "BILOU": {"words": TEXT.split(), "tags": ["U-name", "O", "O", "B-city", "L-city", "O", "U-city"]},
    "doccano": {"text": TEXT, "label": SPANS, "Comments": []},
    "doccano's relations": {
        "text": TEXT,
        "entities": [{"start_offset": a, "end_offset": b, "label": c} for a, b, c in SPANS],
    },
    "Prodigy": {"text": TEXT, "answer": "accept", "spans": [{"start": a, "end": b, "label": c} for a, b, c in SPANS]},
    "JSON-MIN": {"text": TEXT, "label": STUDIO, "annotator": 1},
    "Label Studio": {
        "data": {"text": TEXT},
        "annotations": [{"result": [{"type": "labels", "value": v} for v in STUDIO]}],
    },
}


def read(source, **options):
    task = load_task(source, name="t", question="q", hold_out=False, **options)
    return [(row.context, json.loads(row.answer)) for row in task.test]


@pytest.mark.parametrize("tool", ROWS)
def test_marks_in_the_text_become_a_record(write, tool):
    assert read(write("t.jsonl", json.dumps(ROWS[tool]) + "\n")) == read([ROWS[tool]]) == [(TEXT, RECORD)]


def test_conll(write):
    assert read(write("t.txt", f"-DOCSTART- -X- O\n\n# id = 1\n{CONLL}\n\n{CONLL}")) == [(TEXT, RECORD)] * 2


def test_a_text_with_no_span_has_no_value_unless_nobody_accepted_it():
    bare = {"text": "Hello", "answer": "accept"}
    assert read([ROWS["Prodigy"], bare, bare | {"answer": "ignore"}])[1:] == [("Hello", {})]
    assert len(read([ROWS["Label Studio"], {"data": {"text": "Hello"}, "annotations": []}])) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [(ROWS["doccano"] | {"text": "Ann"}, "no span"), (ROWS["BILOU"] | {"words": ["Ann"]}, "one tag")],
)
def test_marks_that_do_not_fit_their_text_are_refused(row, message):
    with pytest.raises(InputError, match=f"row 1, column .* {message}"):
        read([row])


def test_a_column_for_each_field(write):
    path = write("t.csv", f"text,name,city,seats\n{TEXT},Ann,New York; Oslo,\nbook 2,,,2.0\nHello,,,\n")
    found = read(path, answer_column=["name", "city", "seats"])
    assert [record for _, record in found] == [RECORD, {"seats": "2"}, {}]
    assert read(path, answer_column="name", answers="fields")[0][1] == {"name": "Ann"}


def test_a_date_or_a_number_in_a_cell_is_the_value_as_its_text_has_it():
    row = {"text": "Paid 1,219.50 on 21/03/2025", "amount": 1219.5, "day": datetime.datetime(2025, 3, 21)}
    assert read([row], answer_column=["amount", "day"])[0][1] == {"amount": "1,219.50", "day": "21/03/2025"}


def test_each_field_s_kind_is_judged_from_its_values():
    records = [{"n": n, "team": "ab"[n % 2] * 3, "note": f"n{n}", "in": {"a": 1}, f"once{n}": 1} for n in range(30)]
    task = load_task([{"text": f"order {one['n']}", "answer": one} for one in records], name="t", question="q")
    kinds = {name: form.kind for name, form in task.fields_given({}).items()}
    assert kinds == {"n": "copied", "team": "label", "note": "free", "in": "free"}


@pytest.mark.parametrize(
    ("text", "values", "wanted"),
    [
        ("İ an Anna, ann", {"a": ["Ann"]}, [(11, 14, "a")]),
        ("6 out of 6, not 66", {"a": [6], "b": [6.0], "c": [6]}, [(0, 1, "a"), (9, 10, "b")]),
        ("York or New\nYork", {"a": ["York"], "b": ["New York"]}, [(0, 4, "a"), (8, 16, "b")]),
        ("3.5 or 5, at 12.50", {"a": [5], "b": [12.5]}, [(7, 8, "a"), (13, 18, "b")]),
        ("我住在北京市", {"a": ["北京"]}, [(3, 5, "a")]),
    ],
)
def test_a_value_stands_as_whole_words_and_overlaps_no_other(text, values, wanted):
    assert located(text, values, values)[0] == wanted


def test_a_value_that_stands_twice_is_learned_where_it_was_marked():
    rows = [{"text": " May I come in May", "label": [[15, 18, "month"]]}]
    [row] = load_task(rows, name="t", question="q", hold_out=False).test
    assert located(row.context, {"month": ["May"]}, ["month"], row.marked_at)[0] == [(14, 17, "month")]


def test_offsets_in_utf_16_and_spans_that_come_late():
    span = {"start": 6, "end": 11, "text": "Paris", "labels": ["city"]}
    rows = [{"text": "Hello", "label": []}] * 60 + [{"text": "😀 to Paris", "label": [span]}]
    assert read(rows)[-2:] == [("Hello", {}), ("😀 to Paris", {"city": "Paris"})]
