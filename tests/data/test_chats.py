import json

import pandas
import pyarrow
import pyarrow.parquet
import pytest

from askfirst.data import MissingQuestionError, load_task, stream_inputs
from askfirst.errors import InputError


def chat(*texts, system=None):
    """Messages that alternate between the user and the assistant."""
    turns = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    return [{"role": "system", "content": system}, *turns] if system else turns


def reply(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def load(data, **options):
    return load_task(data, name="t", hold_out=False, **options)


def read(data, **options):
    return [(e.question, e.context, e.answer) for e in load(data, **options).test]


ASKED, GOOD, BAD = chat("late", system="Team?"), reply("post"), reply("no idea")
WHOLE = [*ASKED, GOOD]
SHAPES = {
    "messages": {"messages": WHOLE},
    "a bare chat": WHOLE,
    "JSON in a cell": {"conversation": json.dumps(WHOLE)},
    "printed by Python": {"messages": repr(WHOLE)},
    "prompt and completion": {"prompt": ASKED, "completion": [GOOD]},
    "a completion as text": {"prompt": ASKED, "completion": "post"},
    "a pair of replies": {"conversations": ASKED, "chosen": GOOD, "rejected": BAD},
    "a pair of chats": {"rejected": [*ASKED, BAD], "chosen": WHOLE},
    "a pair of chats with their prompt": {"prompt": ASKED, "chosen": WHOLE, "rejected": [*ASKED, BAD]},
    "a pair of texts": {"system": "Team?", "prompt": "late", "chosen": "post", "rejected": "no idea"},
    "a text and a pair of replies": {"prompt": "Team?", "input": "late", "chosen": [GOOD], "rejected": [BAD]},
    "a system column": {"system": "Team?", "input": "late", "output": "post"},
    "a system column beside a chat": {"system": "Team?", "conversations": chat("late", "post")},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_a_chat_is_the_same_example(write, shape):
    line = json.dumps(SHAPES[shape])
    for path in (write("t.jsonl", f"{line}\n{line}\n"), write("t", f"[{line},\n{line}]")):
        assert read(path) == [("Team?", "late", "post")] * 2
    assert read(write("one.json", line if isinstance(SHAPES[shape], dict) else f"[{line}]")) == read(path)[:1]


def test_chats_in_a_dataframe_that_came_from_parquet(tmp_path):
    rows = [{"messages": [*ASKED, reply("post", tool_calls=[])]}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "t.parquet")
    assert read(pandas.read_parquet(tmp_path / "t.parquet")) == [("Team?", "late", "post")]


def test_chats_in_a_spreadsheet_under_a_title(write):
    rows = [("Chats of March",), ("messages",), (json.dumps(WHOLE),), (json.dumps(WHOLE),)]
    assert read(write("t.csv", rows)) == [("Team?", "late", "post")] * 2
    with pytest.raises(InputError, match="row 5, column 'messages', holds text that is not valid JSON"):
        read(write("t.csv", [*rows, (json.dumps(WHOLE)[:-5],)]))


def test_a_misspelt_role_is_noted():
    [note] = load([[{"role": "sytem", "content": "Team?"}, *chat("late", "post")]]).notes
    assert "a role other than" in note


def test_natural_instructions_are_read_without_their_demonstrations(write):
    shown = [{"input": "shown", "output": "x"}]
    document = {
        "Definition": ["Team?"],
        "Positive Examples": shown,
        "Instances": [{"input": "late", "output": ["a", "b"]}],
    }
    [example] = load(write("t.json", json.dumps(document))).test
    assert (example.question, example.context, example.answers) == ("Team?", "late", ("a", "b"))


def test_earlier_turns_are_context_and_their_replies_are_counted():
    task = load([{"messages": chat("a", "b", "c", "d", "e", "f")}, {"messages": chat("g", "h")}])
    assert [(e.question, e.context, e.is_chat) for e in task.test] == [
        ("e", "user: a\nassistant: b\nuser: c\nassistant: d", True),
        ("g", "", False),
    ]
    assert "earlier replies (2)" in task.notes[0]


def test_system_and_history_columns_are_read_as_a_chat_is():
    row = {"instruction": "c", "output": "d"}
    rows = [row | {"system": "Be brief.", "history": [["a", "b"]]}, row | {"history": [["a", "b"]]}, row]
    chats = [chat(*"abcd", system="Be brief."), chat(*"abcd"), chat(*"cd")]
    assert read(rows) == read(chats)
    assert read(rows, question="q") == read(chats, question="q")


def test_columns_that_only_share_a_name_with_a_chats_are_not_read_as_one(write):
    task = load([{"question": "q", "answer": "a", "system": "SAP", "history": "had a cough last week"}])
    assert (task.test[0].question, task.test[0].context) == ("q", "")
    assert "'history'" in task.notes[0]
    assert read([{"messages": "win a prize", "label": "spam"}], question="q") == [("q", "win a prize", "spam")]
    mails = {"mails": [{"from": "ann@example.org", "content": "late", "label": "post"}]}
    assert read(write("t.json", json.dumps(mails)), question="q") == [("q", "late", "post")]


def test_an_answer_column_makes_the_whole_chat_the_context():
    rows = [{"messages": chat("late", "Sorry."), "label": "post", "ask": "Team?"}]
    expected = [("Team?", "user: late\nassistant: Sorry.", "post")]
    assert read(rows, question="Team?", answer_column="label") == expected
    assert read(rows, question_column="ask", answer_column="label") == expected
    assert next(stream_inputs(rows, question="Team?", context_column="messages"))[1:] == expected[0][:2]
    assert next(stream_inputs(rows, question="Team?"))[2] == "late"
    assert "last reply, not 'label'" in load(rows).notes[0]
    with pytest.raises(MissingQuestionError):
        load(rows, answer_column="label")


def test_system_messages_that_the_question_replaces_are_counted():
    rows = [chat("cat", "x", system=system) for system in ("To French.", "To German.", "To German.", "Translate.")]
    assert "in place of 2 different system messages" in load(rows, question="Translate.").notes[0]
    assert load(rows[3:], question="Translate.").notes == ()


def test_a_reply_that_is_marked_unwanted_is_dropped_but_still_asked():
    rows = [[*ASKED, reply("post", weight=1, reasoning_content="It is late.")], [*ASKED, reply("no", weight=0)]]
    assert read(rows) == [("Team?", "late", "post")]
    assert [note.partition(": ")[2] for note in load(rows).notes] == [
        "the reasoning before the last reply is not learned in 1 row (row 1).",
        "dropped 1 row whose last reply is marked as not to be trained on (row 2).",
    ]
    assert len(list(stream_inputs(rows))) == 2


TEXT, IMAGE = {"type": "text", "text": "What is it?"}, {"type": "image", "url": "a.png"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [*ASKED, reply("Wait.", tool_calls=[{"id": "1"}])]}, "1, column 'messages', has tool_calls"),
        ({"messages": chat([TEXT, IMAGE], [TEXT])}, "1, column 'messages', has an image"),
        ({"messages": WHOLE, "image": "a.png"}, "column 'image', holds images"),
        ({"question": "q", "answer": "a", "images": [{"path": "a.png"}]}, "column 'images', holds images"),
    ],
)
def test_what_is_not_text_is_refused_in_any_format(write, tmp_path, row, message):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "t.parquet")
    for path in (tmp_path / "t.parquet", write("t.jsonl", json.dumps(row))):
        with pytest.raises(InputError, match=message):
            load(path)
