"""What counts as a label, in a task's first file and in later ones."""

import pytest

from askfirst.data import load_task, reload_test
from askfirst.errors import InputError
from askfirst.records.describe import advice, check_extension, describe


def task_of(row, count=60, **options):
    rows = [dict(zip(("text", "label"), row(n), strict=True)) for n in range(count)]
    return load_task(rows, name="t", question="q", **options)


def code(n):
    return f"mail {n}", f"5223{n % 3}0"


def sentence(n):
    return f"mail {n}", f"we will write back to you in {n % 3} days"


@pytest.mark.parametrize(
    ("row", "count", "labels"),
    [
        (code, 60, 3),
        (code, 9, 3),
        (lambda n: (f"mail {n}" if n else "error 522300", code(n)[1]), 60, 3),
        (lambda n: (f"mail {n}", f"Cards and payments > Lost or stolen card > Step {n % 3}"), 60, 3),
        (lambda n: (f"mail {n}", f"kind {n % 200}"), 2000, 200),
    ],
)
def test_codes_paths_and_many_small_classes_are_labels(row, count, labels):
    task = task_of(row, count)
    assert (len(task.labels), task.metric) == (labels, "em")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (sentence, "more than 5 words"),
        (lambda n: (f"mail {n}", "x" * 81 + str(n % 3)), "too long"),
        (lambda n: (f"mail {n}", f"kind {n}"), "54 different answers are more than"),
        (lambda n: (f"mail {n}", f"kind {min(n, 9)}"), "come only once"),
        (lambda n: (f"mail {n} from {'abc'[n % 3]}", "abc"[n % 3]), "taken from their texts"),
        (lambda n: (f"mail {n}", f"desk{n % 3}@example.org"), "e-mail address"),
    ],
)
def test_the_part_that_decided_is_named_and_can_be_overridden(row, reason):
    task, told = task_of(row), task_of(row, answers="labels")
    assert (task.labels, reason in task.label_reason, reason in task.subset(9, 9, 0).label_reason) == ({}, True, True)
    assert (told.labels.keys(), told.metric) == ({example.answer for example in told.train}, "em")


CUSTOMERS = {
    "rare": lambda n: (f"mail {n}", f"770012{n // 2}" if n < 4 else "late"),
    "one text, often": lambda n: ("Call me!" + "!" * n, "7700123") if n < 9 else (f"mail {n}", "late"),
    "copied": lambda n: (f"mail {n}: ring 0770 01-23", "+447700123") if n < 9 else (f"mail {n}", "late"),
    "address": lambda n: (f"mail {n} by Ann@example.org", "ann@example.org") if n < 9 else (f"mail {n}", "late"),
}


@pytest.mark.parametrize("answers", [None, "labels"])
@pytest.mark.parametrize("case", CUSTOMERS)
def test_a_customers_number_is_no_label_in_a_first_file_or_a_later_one(case, answers):
    task = task_of(CUSTOMERS[case], answers=answers, train_on_all=True)
    assert task.labels == {}
    sets = task_of(lambda n: (f"mail {n}", ["late", "ab"[n % 2]]))
    for first in (task_of(code), sets):
        with pytest.raises(InputError, match=r"may be a customer's|e-mail address"):
            check_extension(task, [describe(first, [], repeated=False)])
    if answers:
        with pytest.raises(InputError, match=r"--answers labels cannot hold.*may be a customer's"):
            check_extension(task, [])


def test_a_later_file_may_have_one_row_of_a_known_code_and_three_of_a_new_one():
    known = [describe(task_of(code), [], repeated=False)]
    later = task_of(lambda n: (f"more {n}", "522300" if n == 3 else "811490"), 4)
    check_extension(later, known)
    assert "811490" in describe(later, known, repeated=False).labels


def test_a_customers_number_is_not_stored_from_a_later_file_that_mixes_questions():
    known = [describe(task_of(code), [], repeated=False)]
    rows = [{"question": "new", "text": f"more {n}", "label": "ab"[n % 2]} for n in range(40)]
    rows.append({"question": "q", "text": "ring me", "label": "7700123"})
    later = load_task(rows, name="t", train_on_all=True).subset(None, None, 0)
    assert later.labels.keys() == {"a", "b"}
    assert "7700123" not in describe(later, known, repeated=False).model_dump_json()


def test_answers_declared_as_text_never_become_labels():
    known = [describe(task_of(code, 9, answers="text"), [], repeated=False)]
    assert known[0].labels == describe(task_of(code), known, repeated=False).labels == {}
    with pytest.raises(InputError, match="first learned without labels"):
        check_extension(task_of(code, answers="labels"), known)
    with pytest.raises(InputError, match="Leave out --answers text"):
        check_extension(task_of(code, answers="text"), [describe(task_of(code), [], repeated=False)])


def test_the_override_is_read_from_toml_and_finds_its_tenth_again(write):
    write("t.csv", [("text", "label"), *map(sentence, range(60))])
    task = load_task(write("t.toml", 'train = "t.csv"\nquestion = "q"\nanswers = "labels"'))
    assert (list(task.labels.values()), reload_test(task.source)) == ([19, 18, 17], task.test)
    with pytest.raises(InputError, match="should be 'labels', 'text' or 'fields'"):
        task_of(code, answers="classes")


def test_a_test_file_takes_the_training_files_spelling_of_a_whole_number():
    test = [{"text": "a", "label": label} for label in ("1.0", "01", "1.5")]
    assert [row.answer for row in task_of(lambda n: (f"mail {n}", n % 2), test=test).test] == ["1", "01", "1.5"]


@pytest.mark.parametrize("stray", ["call 555-0199", "ann@example.org", "a remark " * 12])
def test_one_stray_cell_is_named_and_not_stored_and_the_rest_stay_labels(stray):
    task = task_of(lambda n: code(n) if n else ("a note", stray.strip()))
    first = describe(task, [], repeated=False)
    check_extension(task, [first])
    for known in ([], [first]):
        assert len(describe(task, known, repeated=False).labels) == 3
        assert "whose answer is no label" in " ".join(advice(task, known))
