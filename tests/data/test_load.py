import json
from collections import Counter

import pytest

from askfirst.data import TaskSource, load_task, reload_test
from askfirst.data.holdout import exact_tenth
from askfirst.errors import InputError


def test_about_a_tenth_is_held_out_and_a_rare_label_is_trained_on_whole(write, tickets):
    task = load_task(write("tickets.csv", tickets), question="Which team?")
    assert (task.name, task.metric, len(task.test), len(task.labels)) == ("tickets", "em", 9, 8)
    assert min(task.labels[example.answer] for example in task.test) >= 4
    assert [(example.context, example.answer) for example in task.split("all")] == tickets[1:]
    assert "held out 9 of 100" in task.notes[0]
    rare = [{"text": f"text {n}", "label": f"kind {n // 3}"} for n in range(90)]
    assert not load_task(rare, name="t", question="q", answers="labels").test


def test_a_row_is_on_the_same_side_in_every_file():
    rows = [{"text": f"text {n}", "label": "abc"[n % 3]} for n in range(2000)]
    whole = load_task(rows, name="t", question="q")
    assert len(whole.test) == pytest.approx(200, abs=40)
    for part in (load_task(some, name="t", question="q") for some in (rows[:50], rows[:700], rows[::7])):
        assert set(part.test) <= set(whole.test) and set(part.train) <= set(whole.train)


def test_the_hold_out_does_not_depend_on_the_order_of_the_rows(write, tickets):
    forwards = load_task(write("a.csv", tickets), question="q")
    backwards = load_task(write("b.csv", [tickets[0], *tickets[:0:-1]]), question="q")
    assert set(forwards.test) == set(backwards.test)


def test_the_tenth_is_the_one_that_older_models_were_scored_on():
    rows = [{"text": f"text {n}", "label": "abc"[n % 3]} for n in range(60)]
    examples = load_task(rows, name="t", question="q").split("all")
    assert exact_tenth(examples, 0, by_label=True) == (5, 12, 16, 46, 48, 59)


def test_another_tenth_is_never_taken_for_the_one_that_was_held_out(write, tickets, monkeypatch):
    task = load_task(write("t.csv", tickets), question="q")
    assert reload_test(task.source) == task.test
    monkeypatch.setattr("askfirst.data.own_data.steady_tenth", lambda *given: tuple(range(10)))
    assert reload_test(task.source) is None


def test_repeated_inputs_stay_on_one_side(write, tickets):
    shouted = [(f"{text.upper()}!", "sales") for text, _ in tickets[1:]]
    task = load_task(write("t.csv", tickets + shouted), question="q")
    trained, tested = ({e.context.lower().rstrip("!") for e in split} for split in (task.train, task.test))
    assert tested
    assert not trained & tested


def test_questions_about_one_context_stay_on_one_side():
    task = load_task([{"question": f"q{n}", "context": f"c{n // 2}", "answer": f"a{n}"} for n in range(60)], name="t")
    assert len(task.test) == 6
    assert not {e.context for e in task.train} & {e.context for e in task.test}


@pytest.mark.parametrize("sizes", [(2, 2), (2, 3, 5), (7, 11, 13, 2)])
def test_a_tenth_is_held_out_where_each_text_has_several_labels(sizes):
    rows = [
        {"question": f"q{asked}", "context": f"text {n}", "answer": f"kind {asked} {n % size}"}
        for n in range(200)
        for asked, size in enumerate(sizes)
    ]
    task = load_task(rows, name="t")
    assert (len(task.test), len(task.labels)) == (19 * len(sizes), sum(sizes))
    assert not {e.context for e in task.train} & {e.context for e in task.test}


def test_dialogues_are_held_out_whole():
    rows = [{"dialogue_id": n // 4, "text": f"turn {n}", "answer": f"food: f{n};"} for n in range(80)]
    task = load_task(rows, name="t", question="q")
    assert (task.metric, list(Counter(turn.group for turn in task.test).values())) == ("dsem", [4, 4])


def test_too_few_rows_to_hold_out_is_said(write):
    task = load_task(write("t.csv", "text,label\na,x\nb,y\n"), question="q")
    assert (len(task.train), task.test, reload_test(task.source)) == (2, (), None)
    assert "too few" in task.notes[0]


def test_without_a_hold_out_every_row_is_a_test_row(write, tickets):
    task = load_task(write("t.csv", tickets), question="q", hold_out=False)
    assert (task.train, len(task.test), task.metric, reload_test(task.source)) == ((), 100, "em", task.test)


def test_rows_that_are_all_trained_on_never_come_back_as_test_rows(write, tickets):
    write("rows.csv", tickets[1:])
    path = write(
        "t.toml", 'train = "rows.csv"\nquestion = "q"\nno_header = true\nanswer_column = "2"\ntrain_on_all = true'
    )
    task = load_task(path)
    assert (len(task.train), task.test, reload_test(task.source)) == (100, (), None)
    assert len(load_task(path, hold_out=False).test) == 100
    split = load_task(path, train_on_all=False)
    assert (len(split.test), reload_test(split.source)) == (9, split.test)


@pytest.mark.parametrize(
    ("answer", "metric"),
    [("Paris{}", "nf1"), ("code{}", "em"), ("part {}", "nf1"), ("we will post you part {} today", "rouge")],
)
def test_the_metric_suits_the_answers(answer, metric):
    rows = [{"text": f"to Paris{n} please", "answer": answer.format(n)} for n in range(30)]
    assert load_task(rows, name="t", question="q").metric == metric


def test_labels_spelt_two_ways_are_pointed_out(write, tickets):
    task = load_task(write("t.csv", [*tickets, ("one more", "Billing.")]), question="q")
    assert "'billing' and 'Billing.'" in task.notes[-1]


def test_the_source_holds_no_example_and_reloads_until_the_file_changes(write, tickets):
    path = write("t.csv", tickets)
    task = load_task(path, question="q")
    stored = task.source.model_dump_json()
    source = TaskSource.model_validate_json(stored)
    assert "message" not in stored
    assert (list(source.checksums), source.is_benchmark, reload_test(source)) == (["t.csv"], False, task.test)
    write("t.csv", tickets[:-1])
    assert reload_test(source) is None
    path.unlink()
    assert reload_test(source) is None


def test_a_test_file_outlives_a_training_file_of_the_same_name(write, tickets):
    train = write("train/data.csv", tickets)
    task = load_task(train, question="q", test=write("test/data.csv", [*tickets[:3], ("new", "sales")]))
    train.unlink()
    assert (len(task.train), len(task.test), reload_test(task.source)) == (100, 3, task.test)
    assert "2 of 3 test inputs" in task.notes[0]


def test_a_toml_file_describes_a_task_and_arguments_override_it(write, tickets):
    write("data/rows.csv", [("a", "b"), *tickets[1:]])
    write("data/dev.csv", [("a", "b"), *tickets[1:4]])
    text = (
        'train = "rows.csv"\ndev = "dev.csv"\nquestion = "q"\ncontext_column = "a"\nanswer-column = "b"\nmetric = "nf1"'
    )
    task = load_task(write("data/support.toml", text), metric="rouge")
    assert (task.name, task.metric, len(task.train), len(task.dev)) == ("support", "rouge", 91, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('train = "a.csv"\nqestion = "q"', "'qestion'. Did you mean 'question'"),
        ("train = 3", "text in quotes"),
        ('name = "x"', "names no data"),
        ("train = a.csv", "line 1"),
        ('train = "a.csv"', "a.csv does not exist"),
    ],
)
def test_a_wrong_toml_file_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        load_task(write("t.toml", text))


def test_a_misspelt_file_name_gets_the_nearest(write, tickets):
    with pytest.raises(InputError, match=r"Did you mean .*tickets\.csv"):
        load_task(write("tickets.csv", tickets).with_name("tikets.csv"))


def test_a_dataframe_keeps_its_labels_and_loses_its_missing_rows():
    import pandas

    labels = pandas.array([7, None, 8], dtype="Int64")
    frame = pandas.DataFrame({"Text": ["a", "b", "c"], "label": labels})
    task = load_task(frame, name="t", question="q", hold_out=False)
    assert ([example.answer for example in task.test], task.source) == (["7", "8"], None)
    with pytest.raises(InputError, match="name="):
        load_task(frame, question="q")


def test_class_numbers_of_a_hugging_face_dataset_become_names(tmp_path):
    import datasets

    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["no", "yes"])})
    data = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, 0, -1]}, features)
    data.to_parquet(tmp_path / "t.parquet")
    for source in (data, tmp_path / "t.parquet"):
        assert [e.answer for e in load_task(source, name="t", question="q", hold_out=False).test] == ["yes", "no"]
    with pytest.raises(InputError, match="several splits"):
        load_task(datasets.DatasetDict(train=data), name="t")


def test_a_lamol_file_is_the_benchmark_that_it_is_named_for(real_data):
    task, benchmark = load_task(real_data / "lamol/e2enlg_to_squad-train-v2.0.json"), load_task("e2enlg")
    assert (task.name, task.metric, task.is_benchmark) == ("e2enlg", "rouge", True)
    assert (task.train, task.test) == (benchmark.train, benchmark.test)


def test_lamols_woz_is_scored_by_dialogue_only_with_its_answers_file(write):
    turns = {2: ("en_7_0", "None"), 0: ("en_3_10", "area: east;"), 1: ("en_3_2", "food: thai;")}
    paragraphs = [
        {"context": turn, "qas": [{"id": id, "question": "q", "answers": [{"text": answer, "answer_start": None}]}]}
        for id, (turn, answer) in turns.items()
    ]
    for split in ("test", "train"):
        path = write(f"woz.en_to_squad-{split}-v2.0.json", json.dumps({"data": [{"paragraphs": paragraphs}]}))
    alone = load_task(path)
    assert (alone.name, alone.metric) == ("woz", "em")
    assert "not comparable" in alone.notes[0]

    write("woz.en_answers.json", json.dumps([[turns[id]] for id in turns]))  # not in the order of the ids
    assert load_task(path).metric == "em"

    answers = write("woz.en_answers.json", json.dumps([[turns[id]] for id in sorted(turns)]))
    task = load_task(path)
    assert [(turn.context, turn.group) for turn in task.test] == [
        ("en_3_2", "en_3"),
        ("en_3_10", "en_3"),
        ("en_7_0", "en_7"),
    ]
    assert (task.metric, reload_test(task.source)) == ("dsem", task.test)
    answers.unlink()
    assert reload_test(task.source) is None


def test_a_description_that_holds_the_data_is_refused(write):
    with pytest.raises(InputError, match="too long to describe a task"):
        load_task(write("t.toml", f'train = "a.csv"\nquestion = "{"why " * 30_000}"'))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"answer_colum": "label"}, "There is no keyword 'answer_colum'. Did you mean 'answer_column'?"),
        ({"dev": None}, "There is no keyword 'dev'."),
        ({"sheet": 2}, "sheet cannot be 2. It should be a valid string."),
        ({"no_header": "perhaps"}, "no_header cannot be 'perhaps'. It should be true or false."),
    ],
)
def test_a_wrong_keyword_is_refused_by_name(keywords, message):
    with pytest.raises(InputError) as refusal:
        load_task([{"text": "a", "label": "b"}], name="t", question="q", **keywords)
    assert str(refusal.value).startswith(message)
