"""Files as a support desk has them: with repeats, long texts, corrections and sets of labels."""

import random
import re
from dataclasses import replace

import pytest

from askfirst import Example, Learner, Task, load_task
from tests import tiny
from tests.memory.conftest import notes_of

TAGS = {"red": "stop", "green": "go", "cat": "purr", "dog": "bark"}
FOOTER = "".join(f"Kind regards from all of us, {word} and all.\n" for word in tiny.FILLER)


def written(path, rows):
    path.write_text("text,label\n" + "".join(f"{row.context},{row.answer}\n" for row in rows), encoding="utf-8")
    return load_task(path, name="signals", question="Which signal?")


def test_copies_of_rows_with_random_labels_earn_no_trust(new, events, tmp_path):
    rng = random.Random(0)
    rows = [replace(row, answers=(rng.choice("abcd"),)) for row in tiny.signals(300).train]
    shouted = [replace(row, context=f"{row.context.upper()}!") for row in rows]
    assert new.learn(written(tmp_path / "t.csv", rows + shouted + rows)).scores["signals"] < 50
    assert float(re.findall(r"alone gets ([\d.]+)%", notes_of(events))[0]) < 35


def test_cumulative_files_teach_each_row_once_and_score_none_that_was_taught(new, tmp_path):
    rows = tiny.signals(300).train
    new.learn(Task("signals", rows[:100]))
    for month in (200, 300):
        new.learn(last := written(tmp_path / f"{month}.csv", rows[:month]))
    unseen = set(last.test) - set(rows[:100])
    assert len(last.test) > len(unseen) > 0
    assert new.history.stages[-1].coverage["signals"].rows == len(unseen)
    assert Learner.open(tmp_path / "new").evaluate().coverage["signals"].rows == len(unseen)
    assert new._workspace.answerer().model.memory.sums["Which signal?"].centres.rows.sum() == 300 - len(unseen)


def test_a_test_file_s_rows_that_are_trained_on_are_not_scored(new):
    task = tiny.signals()
    [stage] = new.learn(replace(task, test=task.test + task.train[:9])).stages
    assert stage.coverage["signals"].rows == new.evaluate().coverage["signals"].rows == len(task.test)


@pytest.mark.parametrize("form", [f"{FOOTER}{{}}", f"{{}}\n{FOOTER}", f"{FOOTER * 9}{{}}\n{FOOTER * 9}"], ids=len)
@pytest.mark.parametrize("learned_so", [False, True])
def test_a_text_is_found_within_boilerplate(new, form, learned_so):
    task = tiny.signals(96)
    train, test = ([replace(row, context=form.format(row.context)) for row in own] for own in (task.train, task.test))
    assert new.learn(Task("signals", train if learned_so else task.train, test)).scores["signals"] > 90


def test_a_chat_s_newest_turn_counts_most(new):
    new.learn(tiny.signals(96))
    turns = ["user: big old wet new red\nassistant: one far low"] * 900
    assert new.ask("\n".join([*turns, "user: big old wet new green"])) == "go"


def test_a_correction_holds_for_its_text_and_the_newest_one_decides(new):
    new.learn(task := tiny.signals(96))
    row, *others = task.test
    for label in ("wait", "go"):
        new.learn(Task("signals", [replace(row, answers=(label,))]))
        assert new.ask(row.context) == label
    assert [new.ask(one.context) for one in others] == [one.answer for one in others]


def tagged(seed, known=("red", "green", "cat", "dog")):
    rng = random.Random(seed)
    texts = [
        [*rng.sample(["red", "green", "cat", "dog"], rng.randint(1, 2)), *rng.sample(tiny.FILLER, 3)]
        for _ in range(200)
    ]
    rows = [{"text": " ".join(words), "labels": [TAGS[word] for word in words if word in known]} for words in texts]
    return load_task(rows, name="tags", question="Which tags?")


def test_sets_of_labels_have_a_probability_for_each(new):
    assert new.learn(tagged(0)).scores["tags"] > 90
    both, odd = new.ask_many(["red cat big old wet", "blue hen fox"], top=4, abstain=0.01)
    assert (both.answer, odd.answer) == ("purr; stop", None)
    assert {label for label, probability in both.top if probability > 0.5} == {"stop", "purr"} and len(both.top) == 4


def test_a_label_that_comes_late_is_not_absent_from_the_earlier_rows(new):
    for month in range(3):
        new.learn(tagged(month, known=("red", "green")))
    new.learn(tagged(3))
    assert new.evaluate(tagged(4)).scores["tags"] > 90


def test_a_set_with_no_label_is_an_answer(new):
    new.learn(tagged(0, known=("red", "green")))
    assert new.ask("cat dog big old wet") == "(none)"


def test_only_exact_sums_keep_a_single_row_s_vector(tmp_path):
    def likeness(**settings):
        learner = Learner.create(tmp_path / str(len(settings)), method="memory", **settings)
        learner.learn(tiny.signals(), Task("signals", [Example("Which signal?", "fox hen", ("yelp",))]))
        memory = learner._workspace.answerer().model.memory
        [vector], centres = memory.encoder.load().vectors(["fox hen"]), memory.sums["Which signal?"].centres
        return abs(centres.vectors - vector).max(1).min()

    assert likeness(exact_sums=True) < 1e-6 and likeness() > 0.05


@pytest.mark.parametrize(
    "form",
    [
        "{}\n\nOn Monday, Support wrote:\n> {}\n> {}",
        "{}\n-----Original Message-----\n{}\n{}",
        "On Monday, Support wrote:\n> {1}\n> {2}\n{0}",
    ],
)
def test_a_reply_counts_for_more_than_the_mail_that_it_quotes(new, form):
    new.learn(tiny.signals(96))
    assert new.ask(form.format("big old wet new green", "big old wet new red", "one far low hot red")) == "go"


def test_labels_that_differ_only_in_case_are_one(new):
    first, later = tiny.signals(), tiny.signals(seed=1, labels={"red": "STOP", "green": "Go"})
    new.learn(replace(first, train=(*first.train, *later.train[:4])), later)
    assert set(new.history.task("signals").labels) == {"stop", "go", "wait"}


def test_a_task_of_sets_divides_the_cells_of_its_later_files(new, tmp_path):
    new.learn(tagged(0))
    (file := tmp_path / "tags.csv").write_text('text,tags\nred cat big old wet,"stop, purr"\ndog big old wet,bark\n')
    assert new.evaluate(file).scores == {"tags": 100}
