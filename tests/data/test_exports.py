"""Files as help desks export them."""

import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askfirst.data import load_task, reload_test, stream_inputs
from askfirst.data.markup import visible_text
from askfirst.errors import InputError


def read(data, **options):
    task = load_task(data, name="t", question="q", hold_out=False, **options)
    assert task.source is None or reload_test(task.source) == task.test
    return [(example.context, example.answer) for example in task.test]


def table(header, *row):
    return [header.split(","), *([cell.format(n=n, team="ab"[n % 2]) for cell in row] for n in range(6))]


TITLE, TEXT = "Lamp {n}", "Lamp number {n} will not light"


@pytest.mark.parametrize(
    "rows",
    [
        table("Summary,Issue key,Component/s,Description", TITLE, "X-{n}", "{team}", TEXT),
        table("Summary,Description", TITLE, TEXT),
        table("Summary,Component/s", TITLE, "{team}"),
        table("summary,body,queue", TITLE, TEXT, "{team}"),
    ],
)
def test_a_title_is_the_answer_only_if_it_is_named(write, rows):
    with pytest.raises(InputError, match=r"no column is clearly the answer.*--answer-column"):
        read(write("t.csv", rows))
    assert read(write("t.csv", rows), answer_column="summary")[0][1] == "Lamp 0"


@pytest.mark.parametrize("header", ["summary,article,site", "summary,text,id", "summary,dialogue,id"])
def test_a_file_of_summaries_needs_no_option(write, header):
    assert read(write("t.csv", table(header, TITLE, TEXT, "{team}")))[0] == ("Lamp number 0 will not light", "Lamp 0")


def test_a_comment_is_not_guessed_beside_a_description(write):
    path = write("t.csv", table("Description,Comment,team", TEXT, "On it", "{team}"))
    for use in (read, lambda path: stream_inputs(path, question="q")):
        with pytest.raises(InputError, match=r"'Description', 'Comment'.*--context-column"):
            use(path)
    assert read(path, context_column="description")[0][0] == "Lamp number 0 will not light"


@pytest.mark.parametrize(
    ("name", "options"),
    [("Labels", {}), ("Labels", {"lists": "set"}), ("Component/s", {"answer_column": "component/s"})],
)
def test_a_repeated_column_of_answers_is_a_set(write, name, options):
    path = write("t.csv", f"{name},text,{name},{name}\nlate,a,,\nurgent,b,late,late\n,c,,bill\n,d,,\n")
    assert read(path, **options) == [("a", "late"), ("b", "late; urgent"), ("c", "bill")]
    assert read(pd.read_csv(path), **options) == read(path, **options)
    assert load_task(path, question="q", **options).answer_kind == "set"
    assert read(path, **options | {"lists": "alternatives"})[1] == ("b", "urgent")


def test_several_columns_of_text_are_joined_in_the_order_given(write):
    path = write("t.csv", "Note,subject,Note,team\n<p>one</p>,Lamp,two,a\n,Desk,,b\n")
    expected = [("Lamp\none\ntwo", "a"), ("Desk", "b")]
    assert read(path, context_column=["subject", "Note"]) == expected
    assert read(write("t.toml", 'train = "t.csv"\ncontext_column = ["subject", "Note"]')) == expected
    assert [row[2] for row in stream_inputs(path, question="q", context_column=["subject", "Note"])] == [
        text for text, _ in expected
    ]
    one, listed = (load_task(path, question="q", context_column=given).source for given in ("subject", ["subject"]))
    assert one == listed


@pytest.mark.parametrize(
    "document",
    [
        {"late": ["where is it", "still waiting"], "bill": ["wrong price", "paid twice"]},
        {"late": ["where is it", "still waiting"], "bill": ["wrong price", "paid twice"], "unused": []},
        {
            "rasa_nlu_data": {
                "regex_features": [{"name": "zip", "pattern": "[0-9]{5}"}],
                "common_examples": [
                    {"text": text, "intent": intent, "entities": []}
                    for intent, texts in (
                        ("late", ["where is it", "still waiting"]),
                        ("bill", ["wrong price", "paid twice"]),
                    )
                    for text in texts
                ],
            }
        },
    ],
)
def test_texts_under_their_labels_become_rows(write, document):
    expected = [("where is it", "late"), ("still waiting", "late"), ("wrong price", "bill"), ("paid twice", "bill")]
    assert read(write("t.json", json.dumps(document))) == expected


def test_columns_are_not_taken_for_labels(write):
    path = write("t.json", json.dumps({"en": ["a cat", "a dog"], "fr": ["un chat", "un chien"]}))
    assert read(path, context_column="en", answer_column="fr") == [("a cat", "un chat"), ("a dog", "un chien")]
    with pytest.raises(InputError, match="--context-column and --answer-column"):
        read(write("t.json", json.dumps({"mail": ["a cat", "a dog"], "queue": ["cats", "dogs"]})))


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("nlu.yml", "nlu:\n- intent: late\n  examples: |\n    - where is it, then\n", "YAML.*two columns"),
        ("t.csv", "late,bill\nwhere is it,wrong price\n", "texts of one label, make two columns"),
        ("t.json", '[{"label": "late", "text": ["a", "b"]}]', "each text a row of its own"),
        ("t.csv", "text,label,\nwell, no,late,\n", "row 2, has text beyond"),
        ("t.csv", "text,label,\nyes,late,\nwell, no,late\n", "row 3, has text beyond"),
    ],
)
def test_what_is_not_read_gets_advice(write, name, content, advice):
    with pytest.raises(InputError, match=advice):
        read(write(name, content))


def test_a_remark_in_a_column_with_no_name_is_passed_over(write, tmp_path):
    book = openpyxl.Workbook()
    for row in [("text", "label"), ("a", "late", "was bill"), ("b", "bill")]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    for path in (tmp_path / "t.xlsx", write("t.csv", "text,label,\na,late,was bill\nb,bill,\n")):
        assert read(path) == [("a", "late"), ("b", "bill")]
        assert "no name is not read in 1 row (row 2)" in load_task(path, question="q").notes[0]


def test_a_part_of_a_message_may_keep_its_text_under_value():
    def chat(kind):
        said = {"role": "user", "content": [{"type": kind, "value": "<p>a</p>"}]}
        return [{"messages": [said, {"role": "assistant", "content": "late"}]}]

    assert read(chat("text")) == [("a", "late")]
    with pytest.raises(InputError, match="not text"):
        read(chat("image"))


HTML = {
    "<!DOCTYPE html>\n<html><head><title>T</title><style>p {}</style></head><body><p>Late</p></body></html>": "Late",
    '<HTML><head><meta charset="koi8-r"></head><body>Déjà&nbsp;vu, cut sh': "Déjà vu, cut sh",
    '<div dir="ltr">Hi,<br>my <b>un</b>paid bill &amp; <a href="x">more</a></div>': "Hi,\nmy unpaid bill & more",
    "Hi,<br>it is late<br/>Ann": "Hi,\nit is late\nAnn",
    "Hello<div><br></div><div>It is late</div>": "Hello\nIt is late",
    '<p style="display: none">Teaser</p><table><tr><td>One</td><td>Two</td></tr></table>': "One\nTwo",
    "<p>&lt;div&gt;Mine&lt;/div&gt;</p>": "`<div>Mine</div>`",
    '<html><body><img src="a.png"></body></html>': "",
    "<html><body><p>Late</p></body></html>\nThis mail is confidential.": "Late\nThis mail is confidential.",
    "<p>Hi,</p><p>it is late</p>\n\nSent from my phone": "Hi,\nit is late\nSent from my phone",
    "My order\n<html><body><p>It is late</p></body></html>": "My order\nIt is late",
    "<div> my card is lost</div>": "my card is lost",
    "Dear team<br>my card is lost<br>Is it blocked?": "Dear team\nmy card is lost\nIs it blocked?",
    "Hello,<br />\nit is late<br />\nThanks": "Hello,\nit is late\nThanks",
}


@pytest.mark.parametrize("html", HTML)
def test_html_is_read_as_its_visible_text(html):
    assert visible_text(html) == HTML[html] == visible_text(HTML[html])


@pytest.mark.parametrize(
    "text",
    [
        "Why is <div>this</div> blank?",
        "Should I write <br> or <br/>",
        "<!-- Describe the bug -->\nCrash in List<String> when mail is from <bob@example.org>",
        "<html> is missing from my page",
        "<div> is not closed by </div>",
        "<b>this</b> is not bold",
        "<html><body>Hi</body></html> shows nothing. Why?",
        "This fails:\n<html><body>Hi</body></html>",
        "`<p>Hi</p>`",
        "<ann@example.org> wrote to <bob@example.org>",
        "<order><id>7</id></order>",
        "a < b, b<p and p > 3 &amp; more",
        "user: Hi,<br>late<br>Ann\nassistant: Sorry",
    ],
)
def test_text_about_markup_stays_as_typed(text):
    assert visible_text(text) == text


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(["<p>", "</p>", "<br>", "<html>", "&lt;p&gt;", "&lt;br&gt;", "&amp;", "Hi,", "a", " "]))
)
def test_a_second_reading_changes_nothing(pieces):
    once = visible_text("".join(pieces))
    assert visible_text(once) == once


def test_tags_beside_a_desk_s_group_are_a_toss_up():
    rows = [{"Description": f"text {n}", "Group": "ab"[n % 2], "Tags": "vip"} for n in range(9)]
    with pytest.raises(InputError, match="each of 'Group', 'Tags' could be the answer"):
        read(rows)
