import csv
import datetime
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from askfirst.data import MissingQuestionError, load_task
from askfirst.data.files import limits
from askfirst.errors import InputError

ROWS = [("Café, déjà vu", "007"), ('He said "no"', "NA"), ("two\nlines", "None"), ("a; b | c", "1.0")]
seeded = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def read(path, **options):
    task = load_task(path, hold_out=False, **{"question": "q", **options})
    return [(example.context, example.answer) for example in task.test]


def delimited(rows, header=("text", "label"), **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def records(rows):
    return [{"text": text, "label": label} for text, label in rows]


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def parquet(rows):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records(rows)), content)
    return content.getvalue()


FORMATS = {
    "csv": lambda rows: delimited(rows).encode(),
    "tsv": lambda rows: delimited(rows, delimiter="\t").encode(),
    "json": lambda rows: json.dumps(records(rows), indent=1).encode(),
    "jsonl": lambda rows: "\n".join(json.dumps(record, ensure_ascii=False) for record in records(rows)).encode(),
    "parquet": parquet,
    "xlsx": lambda rows: workbook(data=[("text", "label"), *rows]),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_plain_or_gzipped_gives_the_rows_as_typed(write, kind):
    content = FORMATS[kind](ROWS)
    assert read(write(f"t.{kind}", content)) == ROWS
    assert read(write(f"t.{kind}.gz", gzip.compress(content))) == ROWS
    assert read(write("no ending", content)) == ROWS


PIECES = [
    "[ANS]",
    "[SEP]",
    "<|endoftext|>",
    '"',
    ",",
    ";",
    "\t",
    "\n",
    "\\",
    "007",
    "NA",
    "null",
    "\u2028",
    "\x85",
    "{",
]
ANY_TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\ufeff\0"), max_size=6)
CELLS = st.lists(st.sampled_from(PIECES) | ANY_TEXT, min_size=1, max_size=5).map("".join).map(str.strip).filter(bool)


@pytest.mark.parametrize("kind", ["csv", "tsv", "json", "jsonl", "parquet"])
@seeded
@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6))
def test_any_text_survives_reading(write, kind, rows):
    assert read(write(f"t.{kind}", FORMATS[kind](rows))) == rows


@pytest.mark.parametrize("kind", FORMATS)
@seeded
@given(start=st.floats(0, 1), length=st.integers(0, 30), noise=st.binary(max_size=6))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(write, kind, start, length, noise):
    content = FORMATS[kind](ROWS)
    cut = int(start * len(content))
    try:
        assert read(write(f"t.{kind}", content[:cut] + noise + content[cut + length :]))
    except InputError as error:
        assert f"t.{kind}" in str(error)


CLEAN = delimited(ROWS)
SAVED_ANOTHER_WAY = {
    "semicolons": delimited(ROWS, delimiter=";"),
    "pipes": delimited(ROWS, delimiter="|"),
    "declared separator": "sep=;\r\n" + delimited(ROWS, delimiter=";"),
    "old Mac line ends": CLEAN.replace("\r\n", "\n").replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "Windows": CLEAN.encode("cp1252"),
    "untidy header": delimited(ROWS, header=(" Sentence ", "CATEGORY")),
    "title rows": "Tickets, March\nExported,2024-03-31\n\n" + CLEAN,
    "title over semicolons": "Tickets, March, all teams\n" + delimited(ROWS, delimiter=";"),
    "empty rows": "\n" + CLEAN.replace("\r\n", "\r\n,\r\n\r\n"),
    "empty columns": delimited([("", *row, "") for row in ROWS], header=("", "text", "label", "")),
    "repeated header": delimited(ROWS[:2]) + "\ufeff" + delimited(ROWS[2:]),
    "one unknown name": delimited([(n, *row) for n, row in enumerate(ROWS)], header=("Ticket ID", "text", "queue")),
}


@pytest.mark.parametrize("way", SAVED_ANOTHER_WAY)
def test_a_file_saved_another_way_gives_the_same_examples(write, way):
    assert read(write("t.csv", SAVED_ANOTHER_WAY[way])) == ROWS


def test_a_tab_separated_file_may_use_no_quoting(write):
    assert read(write("t.tsv", 'text\tlabel\n"Great" film\tgood\n"Dull\tbad\n')) == [
        ('"Great" film', "good"),
        ('"Dull', "bad"),
    ]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Größe für 5 € – it’s “très” bien, ¿no?"),
        ("cp1251", "Моя посылка до сих пор не пришла, помогите пожалуйста найти её"),
        ("cp1253", "Η παραγγελία μου δεν έχει φτάσει ακόμα, παρακαλώ βοηθήστε με"),
        ("cp1250", "Moja przesyłka jeszcze nie dotarła, proszę sprawdzić gdzie się znajduje, dziękuję"),
        ("cp1250", "Moje zásilka ještě nepřišla, děkuji za odpověď"),
        ("cp1254", "Siparişim hala gelmedi, lütfen yardımcı olur musunuz"),
        ("cp932", "注文した商品がまだ届いていません。確認をお願いします。"),
        ("gb18030", "我的包裹还没有到，请帮我查一下现在在哪里，谢谢你们"),
        ("mac-roman", "Le café était déjà fermé à côté"),
    ],
)
def test_an_old_encoding_is_guessed_and_named(write, encoding, text):
    rows = [(f"{text} {n}", "x") for n in range(5)]
    path = write("t.csv", delimited(rows).encode(encoding))
    assert read(path) == read(path, encoding=encoding) == rows
    assert f"was read as {encoding}." in load_task(path, question="q").notes[0]


def test_the_encoding_is_guessed_from_where_the_accents_are(write):
    rows = [("plain " * 100 + "text", "x")] * 2000 + ROWS
    assert read(write("t.csv", delimited(rows).encode("cp1252"))) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "text,label\n", "is empty"),
        ("t.csv", "text,label,category\na,b,c\n", "'label', 'category'.*--answer-column"),
        ("t.csv", "text,label,Label\na,b,c\n", "--answer-column"),
        ("t.csv", "text,sentence,label\na,b,c\n", "--context-column"),
        ("t.csv", "my card,billing\nmy parcel,shipping\n", "--context-column and --answer-column.*header"),
        ("t.csv", "text,label\na,b\nwell, no,b\n", "row 3, has text beyond 'label'.*--separator"),
        ("t.csv", 'text,label\na,b\n"open,b\nc,d\n', "row 3, has a quotation mark.*--no-quoting"),
        ("t.txt", "__label__late my parcel\n__label__bill my card\n", "fastText.*two columns"),
        ("t.csv", "label\nbilling\n", "only column is 'label'"),
        ("t.csv", "a;b|c\nd;e|f\n", "--separator"),
        ("t.csv", "text,label\na,\n", "dropped 1 row with no answer.*No row is left"),
        ("t.csv", "text,label\né,a\nü,b\n".encode() + b"\xe9,c\n", "line 4, is not UTF-8"),
        ("t.csv", b"\xd0\xcf\x11\xe0 old", r"\.xls"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        ("t.xlsx", CLEAN, "not really"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n\n{"text": \n', "line 3, is not valid JSON"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n["a", "b"]\n', "line 2, has no named fields"),
        ("t.jsonl", '{"text": {"a": 1}, "label": "b"}\n', "line 1, column 'text', holds an object"),
        ("t.jsonl", '{"text": "\\ud83d", "label": "b"}\n', "line 1, column 'text', has half of a Unicode character"),
        ("t.jsonl", '{"text": "a", "label": "b", "label": "c"}\n', "'label' appears twice"),
        ("t.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "--test"),
        ("t.json", '{"data": [{"paragraphs": [{"context": "c"}]}]}', "article 1"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_with_its_place_and_remedy(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(write(name, content))


def test_options_settle_what_is_ambiguous(write):
    path = write("t.csv", "Notes\na;B col|c\nd;e|f\n")
    assert read(path, separator=";", context_column="b_col|c", answer_column="a") == [("e|f", "d")]
    for option, value in {"answer_column": "z", "encoding": "klingon", "separator": ";;"}.items():
        with pytest.raises(InputError, match=f"--{option.replace('_', '-')}"):
            read(write("t.csv", CLEAN), **{option: value})


def test_a_file_with_no_question_asks_for_one(write):
    with pytest.raises(MissingQuestionError, match="--question"):
        load_task(write("t.csv", CLEAN))


def test_one_question_with_no_context_is_refused(write):
    with pytest.raises(InputError, match="--context-column"):
        load_task(write("t.csv", "question,answer\nWhich team?,a\nWhich team?,b\n"))


def test_every_dropped_row_is_counted_with_its_reason(write):
    path = write("t.csv", "question,context,answer\nq,a,x\nq,b,\nq,,x\n\n,c,x\nq,d\n")
    assert sorted(note.removeprefix(f"{path}: ") for note in load_task(path, hold_out=False).notes) == [
        "dropped 1 row with no context (row 4).",
        "dropped 1 row with no question (row 6).",
        "dropped 2 rows with no answer (rows 3, 7).",
        "skipped 1 row with nothing in any column (row 5).",
    ]


def test_rows_swallowed_by_a_stray_quotation_mark_are_pointed_out_with_the_option_that_frees_them(write):
    path = write("t.tsv", 'text\tlabel\n"a\tx\nb\ty\nsize 5"\tz\n')
    assert "stray quotation mark" in (note := load_task(path, question="q", hold_out=False).notes[0])
    assert "--no-quoting" in note
    assert read(path, no_quoting=True) == [('"a', "x"), ("b", "y"), ('size 5"', "z")]


HEADERLESS = [("my card", "billing"), ("1", "2"), ("my parcel", "shipping"), ("my refund", "billing")]


@pytest.mark.parametrize("content", [delimited(HEADERLESS[1:], HEADERLESS[0], delimiter=";"), workbook(a=HEADERLESS)])
def test_a_file_with_no_header_is_read_by_column_number(write, content):
    path = write("t", content)
    assert read(path, no_header=True, context_column="1", answer_column="2") == HEADERLESS
    assert read(path, no_header=True, answer_column="1") == [row[::-1] for row in HEADERLESS]
    with pytest.raises(InputError, match="--context-column a number from 1 to 2"):
        read(path, no_header=True, context_column="3")
    for options in ({}, {"context_column": "1"}):
        with pytest.raises(InputError, match="--no-header") as refusal:
            read(path, **options)
        assert "my card" not in str(refusal.value)
    assert "--no-header" in " ".join(load_task(path, question="q", answer_column="billing").notes)


def test_json_labels_keep_their_spelling(write):
    lines = (f'{{"text": "t", "label": {label}}}\n' for label in ["1.0", "1.10", "0", "true", "null", "NaN"])
    assert [label for _, label in read(write("t.jsonl", "".join(lines)))] == ["1.0", "1.10", "0", "true"]


def test_workbook_cells_are_read_as_they_are_shown(tmp_path):
    cells = [
        (7, "000", "007"),
        (-7, "000", "-007"),
        (1, "0.0", "1.0"),
        (2.5, "0", "3"),
        (-2.5, "0", "-3"),
        (-0.4, "0", "0"),
        (1.005, "0.00", "1.01"),
        (1234.5, "#,##0", "1,235"),
        (3, "General", "3"),
        (0.125, "0%", "13%"),
        (0.05, "00%", "05%"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 3, 1), "d-m", "2024-03-01"),
    ]
    book = openpyxl.Workbook()
    book.active.append(("text", "label"))
    for value, number_format, _ in cells:
        book.active.append(("t", value))
        book.active.cell(book.active.max_row, 2).number_format = number_format
    book.save(tmp_path / "t.xlsx")
    assert [label for _, label in read(tmp_path / "t.xlsx")] == [shown for _, _, shown in cells]


def test_the_sheet_is_chosen_only_when_one_holds_a_table(write):
    table = [("text", "label"), *ROWS]
    assert read(write("t.xlsx", workbook(about=[("Exported in March",)], data=table))) == ROWS
    path = write("t.xlsx", workbook(March=table, June=table[:2]))
    assert read(path, sheet="june") == ROWS[:1]
    with pytest.raises(InputError, match=r"--sheet.*'March', 'June'"):
        read(path)


def message(role, content):
    return {"role": role, "content": content}


SQUAD_QUESTIONS = [
    {"question": "Who?", "answers": [{"text": "Ann", "answer_start": 0}, {"text": "Ann Lee", "answer_start": 0}]},
    {"question": "Why?", "answers": [], "is_impossible": True},
]
SQUAD_EXAMPLES = [("Who?", "Ann Lee ran", ("Ann", "Ann Lee")), ("Why?", "Ann Lee ran", ("unanswerable",))]
SHAPES = {
    "SQuAD": ({"data": [{"paragraphs": [{"context": "Ann Lee ran", "qas": SQUAD_QUESTIONS}]}]}, SQUAD_EXAMPLES),
    "SQuAD in rows": (
        [
            {"question": question, "context": "Ann Lee ran", "answers": {"text": texts, "answer_start": []}}
            for question, texts in (("Who?", ["Ann", "Ann Lee"]), ("Why?", []))
        ],
        SQUAD_EXAMPLES,
    ),
    "Alpaca": (
        [
            {"instruction": "Greet", "output": "Hi", "category": "chat"},
            {"instruction": "Add", "input": "1 2", "output": 3},
        ],
        [("Greet", "", ("Hi",)), ("Add", "1 2", ("3",))],
    ),
    "chat": (
        [
            {"messages": [message("system", "Team?"), message("user", [{"text": "late"}]), message("assistant", "x")]},
            {"messages": [message("user", "Capital?"), message("assistant", "Rome")]},
            {
                "messages": [
                    message(*turn) for turn in zip(["system", *["user", "assistant"] * 2], "Qabcd", strict=True)
                ]
            },
        ],
        [("Team?", "late", ("x",)), ("Capital?", "", ("Rome",)), ("Q", "user: a\nassistant: b\nuser: c", ("d",))],
    ),
    "wrapped": ({"version": 1, "rows": [{"Question": "q", "Answer": "a"}]}, [("q", "", ("a",))]),
    "columns": ({"question": ["q", "r"], "answer": ["a", "b"]}, [("q", "", ("a",)), ("r", "", ("b",))]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_json_shapes(write, shape):
    document, expected = SHAPES[shape]
    task = load_task(write("t.json", json.dumps(document)), hold_out=False)
    assert [(example.question, example.context, example.answers) for example in task.test] == expected


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_the_cell_limit(write, kind):
    longest = "x" * limits.MAX_CELL_CHARACTERS
    assert read(write(f"t.{kind}", FORMATS[kind]([(longest, "a")]))) == [(longest, "a")]
    with pytest.raises(InputError, match="limit of 1,000,000 characters"):
        read(write(f"t.{kind}", FORMATS[kind]([(longest + "x", "a")])))


@pytest.mark.parametrize("depth", [limits.MAX_JSON_DEPTH, 200_000])
def test_the_nesting_limit(write, depth):
    line = '{{"text": "[[[", "label": "b", "extra": {}{}}}'.format
    assert read(write("t.jsonl", line("[" * 99, "]" * 99)))
    with pytest.raises(InputError, match="line 1, is nested deeper"):
        read(write("t.jsonl", line("[" * depth, "]" * depth)))


def test_the_file_limit_is_checked_before_reading(write):
    path = write("t.csv", CLEAN)
    with path.open("ab") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1,073,741,824 bytes"):
        read(path)


def test_the_limits_on_lines(write):
    with pytest.raises(InputError, match="limit of 10,000,000 rows"):
        read(write("t.csv", CLEAN + "\n" * limits.MAX_ROWS))
    with pytest.raises(InputError, match="line 2, is longer"):
        read(write("t.csv", "text,label\n" + "," * (limits.MAX_LINE_CHARACTERS + 1)))


def test_the_expansion_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 2**20)
    padding, archive = b" " * 2**23, io.BytesIO(FORMATS["xlsx"](ROWS))
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/padding.xml", padding)
    repeats = parquet([("x" * 2**15, "a")] * 200)
    for name, content in {
        "t.csv.gz": gzip.compress(padding),
        "t.xlsx": archive.getvalue(),
        "t.parquet": repeats,
    }.items():
        with pytest.raises(InputError, match="200 times its size"):
            read(write(name, content))
