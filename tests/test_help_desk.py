"""A help desk's files, from `learn` to the answers."""

import json
from dataclasses import replace

import pandas as pd
import pytest

from askfirst import Learner, load_task
from askfirst.data import Example, Task
from askfirst.errors import InputError
from askfirst.records.known_tasks import load_for
from tests import tiny
from tests.cli.conftest import askfirst  # noqa: F401

PAGE = "<html><head><style>p {{margin: 0}}</style></head><body><p>{}</p></body></html>"


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def learner(tmp_path, encoder):
    return Learner.create(tmp_path / "m", method="memory", encoder=encoder)


def mail(labels="123", text="{}", fillers=tiny.FILLER):
    pairs = zip(tiny.COLOURS, labels, strict=True)
    return [{"text": text.format(f"{c} {c} {word}"), "label": label} for c, label in pairs for word in fillers]


def task_of(rows, name="desk", **options):
    return load_task(rows, name=name, question="Which desk?", **options)


@pytest.mark.parametrize("by_hand", [False, True])
def test_html_is_learned_and_asked_as_its_text(learner, by_hand):
    rows = mail(text=PAGE)
    learner.learn(Task("desk", [Example("q", r["text"], r["label"]) for r in rows]) if by_hand else task_of(rows))
    texts = [f"{colour} {colour} old" for colour in tiny.COLOURS]
    plain = list(learner.ask_many(texts))
    assert [one.answer for one in plain] == ["1", "2", "3"]
    assert list(learner.ask_many(map(PAGE.format, texts))) == plain


@pytest.mark.parametrize("in_one_call", [False, True])
@pytest.mark.parametrize(("first", "later"), [("123", ["1.0", "2.0", "3.0"]), (["1.0", "2.0", "3.0"], "123")])
def test_a_whole_number_is_the_known_label_however_it_is_spelled(learner, first, later, in_one_call):
    tasks = task_of(mail(first, text="one {}")), task_of(mail(later, text="{} one", fillers=tiny.FILLER))
    for call in [tasks] if in_one_call else zip(tasks):
        learned = learner.learn(*call)
    assert (set(learner.history.task("desk").labels), learned.scores) == (set(first), {"desk": 100})
    assert learner.evaluate(task_of(mail(later), "check", hold_out=False)).scores == {"check": 100}


def test_the_second_file_of_one_call_cannot_bring_a_customers_number(learner):
    with pytest.raises(InputError, match="may be a customer's"):
        learner.learn(task_of(mail()), task_of([*mail(fillers=tiny.ANIMALS), {"text": "hen", "label": "7700123"}]))
    assert not learner.history.stages


def test_a_task_with_no_hold_out_is_learned_whole_and_scored_only_on_request(learner, tmp_path):
    pd.DataFrame(mail()).to_csv(tmp_path / "desk.csv", index=False)
    task = task_of(tmp_path / "desk.csv", hold_out=False)
    assert learner.learn(task).scores == learner.evaluate().scores == {"desk": None}
    assert learner.history.task("desk").examples == learner.evaluate(task).coverage["desk"].rows == 36


@pytest.mark.parametrize("dtype", [object, "str", "string"])
def test_a_missing_text_in_a_column_is_answered_as_in_its_frame(learner, dtype):
    learner.learn(task_of(mail()))
    frame = pd.DataFrame({"text": ["red red", None, "blue blue"]}, dtype=dtype)
    answers = list(learner.ask_many(frame))
    assert answers[1].confidence == 0
    assert list(learner.ask_many(frame.text)) == answers
    assert list(learner.ask_many(("Which desk?", text) for text in frame.text)) == answers


def test_the_commands_join_columns_and_say_what_they_chose(askfirst, tmp_path, encoder):  # noqa: F811
    path, model = tmp_path / "desk.csv", tmp_path / "m"
    rows = mail([f"we will write back to you in {n} days" for n in "123"])
    pd.DataFrame(rows).assign(subject="cat").to_csv(path, index=False)
    columns = ("--context-column", "subject", "--context-column", "text")
    learn = ("learn", model, path, "--question", "q", *columns, "--method", "memory", "--encoder", encoder)
    assert "more than 5 words on average; --answers labels" in " ".join(askfirst(*learn, code=2).err.split())
    assert "not labels (they have more than 5" in askfirst("inspect", path, "--question", "q", *columns).out
    assert "context: subject + text; answer: label" in " ".join(askfirst(*learn, "--answers", "labels").err.split())
    assert json.loads(askfirst("eval", model, path, *columns, "--json").out)["scores"] == {"desk": 100}
    assert json.loads(askfirst("eval", model, "--json").out)["scores"] == {"desk": 100}
    asked = askfirst("ask", model, "--input", path, *columns, "--json").out.splitlines()
    assert json.loads(asked[0])["context"] == "cat\nred red one"
    (tmp_path / "said.jsonl").write_text("\n".join(asked))
    assert askfirst("score", path, tmp_path / "said.jsonl", *columns, "--answers", "labels").out == "em 100.00\n"


def test_later_files_are_read_by_the_columns_that_were_named_for_their_task(tmp_path):
    def write(name, seed, header="subject,body,queue"):
        rows = [f"{one.context},see photo,{one.answer}" for one in tiny.signals(24, seed).train]
        (tmp_path / name).write_text("\n".join([header, *rows]))
        return tmp_path / name

    learner = Learner.create(tmp_path / "model", method="memory")
    named = {"context_column": ["subject", "body"], "answer_column": "queue"}
    learner.learn(load_task(write("march.csv", 0), name="desk", question="Which signal?", **named))
    april = load_for(learner.history, write("april.csv", 1), name="desk")
    assert april.train[0].context.endswith("\nsee photo") and set(april.labels) == set(tiny.SIGNALS.values())
    [found] = learner.ask_many(pd.DataFrame({"subject": ["big old wet new red"], "body": ["see photo"]}))
    assert (found.context, found.answer) == ("big old wet new red\nsee photo", "stop")
    renamed = write("may.csv", 2, "subject,body,tags")
    with pytest.raises(InputError, match=r"no column called 'queue'.* desk is read with"):
        load_for(learner.history, renamed, name="desk")
    assert load_for(learner.history, renamed, name="desk", answer_column="tags").train[0].context.endswith("photo")


def test_a_whole_number_is_its_known_label_in_a_watched_file_and_in_a_new_task(tmp_path):
    def numbered(name, seed, ending):
        return replace(tiny.signals(48, seed, {"red": f"1{ending}", "green": f"2{ending}"}), name=name)

    learner = Learner.create(tmp_path, method="memory")
    learner.learn(numbered("march", 0, ""))
    [stage] = learner.learn(numbered("april", 1, ".0"), watch=[numbered("checked", 2, ".0")]).stages
    assert set(learner.history.task("april").labels) == {"1", "2"} and stage.watched["checked"] == (100, 100)
    assert next(learner.ask_many([""])).confidence == 0
