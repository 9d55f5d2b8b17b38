import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from askfirst.data import Example, Task, demo_tasks, digest, near_duplicate_labels
from askfirst.data.copies import CopyIndex
from askfirst.errors import InputError


def task_of(pairs, **fields):
    return Task("t", tuple(Example("q", context, (answer,)) for context, answer in pairs), **fields)


@pytest.mark.parametrize("answers", ["yes", ["yes"], ("yes",)])
def test_an_answer_is_taken_whole_however_it_is_given(answers):
    assert Example("q", "c", answers).answers == ("yes",)


def test_a_task_takes_lists_of_examples_but_none_without_an_answer():
    assert Task("t", [Example("q", "c", "a")]).split("all") == (Example("q", "c", ("a",)),)
    with pytest.raises(InputError, match="test example of t, about 'c', has no answer"):
        Task("t", (), [Example("q", "c", ())])


def test_a_rare_label_is_still_a_label(tickets):
    task = task_of(tickets[1:])
    assert (len(task.labels), task.labels["legal"], task.question) == (8, 1, "q")


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(lambda n: (f"text {n}", f"reply {n}"), id="free text"),
        pytest.param(lambda n: (f"text {n}", f"we will write back to you in {n % 3} days"), id="stock sentences"),
        pytest.param(lambda n: (f"{n}: I am {['Ann', 'Bob', 'Cy'][n % 3]}.", ["Ann", "Bob", "Cy"][n % 3]), id="fields"),
        pytest.param(lambda n: (f"text {n}", f"AC-12-345{n // 2}"), id="account numbers"),
        pytest.param(lambda n: (f"text {n}", f"user{n % 4}@example.org"), id="addresses"),
        pytest.param(lambda n: (f"text {n}", ["None", "food: thai;"][n % 2]), id="dialogue states"),
        pytest.param(lambda n: (f"text {n}", "nobody" if n > 4 else f"name {'abcde'[n]}"), id="mostly one answer"),
    ],
)
def test_what_might_be_someones_data_is_never_a_label(row):
    assert task_of(map(row, range(200))).labels == {}


def test_a_subset_is_seeded_and_keeps_the_question_and_every_label(tickets):
    task = task_of(tickets[1:])
    small = task.subset(10, None, seed=1)
    assert small.train == task.subset(10, None, seed=1).train != task.subset(10, None, seed=2).train
    assert (len(small.train), small.labels.keys()) == (10, task.labels.keys())
    assert small.labels == Counter(example.answer for example in small.train)
    assert task.subset(1, None, seed=0).question == "q"
    with pytest.raises(InputError, match="--limit"):
        task.subset(0, None, seed=0)


def test_a_changed_subset_keeps_the_verdict_of_the_whole_task_and_counts_its_own_rows(tickets):
    task = task_of(tickets[1:])
    small = task.subset(8, None, seed=0)
    assert Task("t", small.train).labels == {}
    assert replace(small, test=task.train).labels == dict.fromkeys(task.labels, 1)
    merged = [replace(e, answers=("law",)) if e.answer in ("legal", "privacy") else e for e in small.train]
    assert replace(small, train=merged).labels == Counter(example.answer for example in merged)
    assert replace(task.subset(1, None, seed=0), name="other").question == "q"


def test_a_changed_subset_gains_no_question_or_labels_that_the_whole_task_lacks():
    rows = [Example("q", f"text {n}", ("no",)) for n in range(100)]
    rows += [Example(f"q{n}", f"other {n}", (f"reply {n}",)) for n in range(100)]
    assert (Task("t", rows[:100]).question, Task("t", rows[:100]).labels) == ("q", {"no": 100})
    small = replace(Task("t", rows).subset(150, None, seed=0), train=rows[:100])
    assert (small.question, small.labels) == (None, {})


@pytest.mark.parametrize(("limit", "kept"), [(10, 9), (1, 3)])
def test_a_test_subset_takes_whole_dialogues_in_order(limit, kept):
    turns = tuple(Example("q", f"{n:02}", ("None",), group=str(n // 3)) for n in range(30))
    test = Task("t", (), turns).subset(None, limit, seed=0).test
    assert len(test) == kept
    assert set(Counter(turn.group for turn in test).values()) == {3}
    assert list(test) == sorted(test, key=turns.index)


def test_a_missing_split_names_those_that_exist(tickets):
    with pytest.raises(InputError, match=r"no dev examples.*--split train"):
        task_of(tickets[1:]).split("dev")
    with pytest.raises(InputError, match="train, dev, test, all"):
        task_of(tickets[1:]).split("valid")


def test_the_digest_sees_where_one_part_ends():
    assert digest([Example("ab", "c", ("d",))]) == digest([Example("ab", "c", ("d",))])
    assert digest([Example("ab", "c", ("d",))]) != digest([Example("a", "bc", ("d",))])


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("Billing", "billing"),
        ("lost_card", "lost card"),
        ("refunds", "refund"),
        ("deliveries", "delivery"),
        ("taxes", "tax"),
        ("purchases", "purchase"),
        ("biling", "billing"),
        ("shpiping", "shipping"),
        ("cafe\u0301", "café"),
    ],
)
def test_near_duplicate_labels(new, old):
    assert near_duplicate_labels([new, "legal"], [old, "legal"]) == [(new, old)]


def test_labels_that_differ_on_purpose_are_not_near_duplicates():
    assert near_duplicate_labels(["tier 2", "cat", "unpaid", "1.0", "C++"], ["tier 1", "car", "paid", "10", "C"]) == []


@pytest.mark.parametrize(
    ("context", "copied"),
    [
        ("MY CARD 4417 was charged twice on the ninth of May!", True),
        ("my card 4418 was charged twice on the ninth of May", True),
        ("我的包裹已经三天没有更新啦", True),
        (" ".join(f"w{n}" for n in range(20, 33)), True),
        ("May of ninth the on twice charged was 4417 card my", False),
        ("my card was stolen", False),
        ("", False),
    ],
)
def test_copies(context, copied):
    long = " ".join(f"w{n}" for n in range(60))
    inputs = ["my card 4417 was charged twice on the ninth of May", "我的包裹已经三天没有更新了", long]
    index = CopyIndex(Example("q", text, ("a",)) for text in inputs)
    assert index.copies(Example("another question", context, ("b",))) is copied


def test_a_free_question_is_part_of_the_input():
    index = CopyIndex([Example("who ran there?", "Ann ran", ("Ann",)), Example("who sat?", "Bob sat", ("Bob",))])
    assert index.copies(Example("who ran there?", "Ann ran", ("x",)))
    assert not index.copies(Example("what was done?", "Ann ran", ("x",)))


def test_demo_tasks_are_fixed_and_test_on_unseen_inputs():
    tasks = demo_tasks()
    assert tasks == demo_tasks()
    assert [(task.name, len(task.labels)) for task in tasks] == [("route", 4), ("extract", 0), ("describe", 0)]
    assert len({task.question for task in tasks} - {None}) == 3
    for task in tasks:
        assert (len(task.train), len(task.test)) == (160, 40)
        assert not {example.context for example in task.train} & {example.context for example in task.test}


def test_importing_loads_no_heavy_library():
    heavy = "{'torch', 'pyarrow', 'openpyxl', 'rouge_score', 'pooch', 'numpy', 'pandas'}"
    code = f"import sys, askfirst.data; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
