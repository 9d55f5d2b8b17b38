import datetime
import io
import json
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from askfirst.data import read_predictions, spreadsheet_safe, stream_inputs
from askfirst.data.files import limits
from askfirst.errors import InputError


def contexts(path, **options):
    return [context for _, _, context in stream_inputs(path, question="q", **options)]


def test_rows_keep_their_columns_and_their_place(write):
    path = write("t.csv", "April\nId,Text,Note,Note\n007,late,a,b\n008,,c,d\n")
    assert list(stream_inputs(path, question="q")) == [
        ({"Id": "007", "Text": "late", "Note": "a", "Note (4)": "b"}, "q", "late"),
        ({"Id": "008", "Text": "", "Note": "c", "Note (4)": "d"}, "q", ""),
    ]


def test_one_context_a_line(write):
    assert contexts(write("t.txt", 'text\r\n\r\n"a, b\r\n')) == ["text", "", '"a, b']
    assert contexts(write("t.csv", "text\na\n\nb; c\n")) == ["a", "", "b; c"]


@pytest.mark.parametrize(
    ("piped", "expected"),
    [("late, again\nlost\n", ["late, again", "lost"]), ("id,text\n1,late\n", ["late"]), ('{"text": "late"}', ["late"])],
)
def test_standard_input_is_lines_or_a_table_and_can_be_read_twice(monkeypatch, piped, expected):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    assert contexts("-") == contexts("-") == expected


def test_a_dataframe_gives_its_rows():
    import pandas

    assert contexts(pandas.DataFrame({"id": [1, 2], "text": ["late", "lost"]})) == ["late", "lost"]


def test_questions_come_from_their_column(write):
    path = write("t.jsonl", '{"question": "Who?", "context": "Ann", "n": 1.5}\n{"question": "Why?"}\n')
    assert list(stream_inputs(path)) == [
        ({"question": "Who?", "context": "Ann", "n": 1.5}, "Who?", "Ann"),
        ({"question": "Why?", "context": None, "n": None}, "Why?", ""),
    ]


def test_parquet_values_can_be_written_as_json(tmp_path):
    table = pyarrow.table(
        {"text": ["a"], "day": [datetime.date(2024, 3, 1)], "cost": [float("nan")], "most": [float("inf")]}
    )
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    [(row, _, _)] = stream_inputs(tmp_path / "t.parquet", question="q")
    assert json.dumps(row) == '{"text": "a", "day": "2024-03-01", "cost": null, "most": "inf"}'


@pytest.mark.parametrize("name", ["t.txt", "t.csv"])
def test_a_missing_question_is_refused_before_any_row_is_asked_for(write, name):
    with pytest.raises(InputError, match="--question"):
        stream_inputs(write(name, "text\na\n"))


@pytest.mark.parametrize(
    ("name", "header", "row"), [("t.csv", "text\n", "{}\n"), ("t.jsonl", "", '{{"text": "{}"}}\n')]
)
def test_a_stream_has_no_size_limit_and_memory_does_not_grow(write, monkeypatch, name, header, row):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    peaks = []
    for rows in (1500, 4500):
        path = write(name, header + row.format("x" * 2000) * rows)
        tracemalloc.start()
        assert sum(1 for _ in stream_inputs(path, question="q")) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1_000_000


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =x", "\t=x", "\r1", "＝1", "-1\n=x"])
def test_formulas_are_neutralised(text):
    assert spreadsheet_safe(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-12", "-0.5", "-1,200.50", "-1e-3", "a=b", ""])
def test_other_text_is_left_alone(text):
    assert spreadsheet_safe(text) == text


def test_predictions_in_a_table_are_read_as_they_were_before_it_was_made_safe(write):
    table = write("p.csv", "text;answer;confidence\na;'=1;0.5\nb;;0\nc;'tis;1\n")
    assert read_predictions(table) == ["=1", "", "'tis"]
    assert read_predictions(write("lines.csv", "no answer\nyes, sir\n")) == ["no answer", "yes, sir"]


def test_a_row_of_data_that_spells_two_roles_is_no_header(write):
    rows = "text,channel,kind\ncharged twice,email,complaint\nwhere is it,tweet,question\nit crashes,email,bug\n"
    assert contexts(write("t.csv", rows)) == ["charged twice", "where is it", "it crashes"]


@pytest.mark.parametrize("title", ["Team,Billing\n", "Team,Billing,March\n\n"])
def test_a_title_that_spells_a_role_is_no_header(write, title):
    assert contexts(write("t.csv", f"{title}id,text,label\n1,late,a\n2,lost,b\n")) == ["late", "lost"]


@pytest.mark.parametrize("blank", ["", '""'])
def test_a_blank_prediction_keeps_its_place_in_a_single_column(write, blank):
    assert read_predictions(write("p.csv", f"answer\na\n{blank}\nb\n")) == ["a", "", "b"]
