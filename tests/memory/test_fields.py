"""Records in the label memory, through the Python API and the command line."""

import csv
import io
import json
import random
from dataclasses import replace
from itertools import pairwise, product

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askfirst import InputError, Learner, RetentionError, load_task
from askfirst.memory.fields import spans
from askfirst.memory.fields.word_lesson import _packed, _ridge, _unpacked
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.cli.conftest import askfirst  # noqa: F401
from tests.memory.conftest import notes_of

TEXT = "big red old 42 wet hen"
WHOLE = {"animal": "hen", "colour": "red", "count": 42}


def rows_of(count=120, seed=0, fields=("animal", "colour", "count"), **more):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        record = {
            "animal": rng.choice(tiny.ANIMALS),
            "colour": rng.choice(tiny.COLOURS),
            "count": rng.randrange(10, 99),
        }
        words = [*map(str, record.values()), *rng.sample(tiny.FILLER, 3)]
        answer = {name: record[name] for name in fields} | {name: rule(record) for name, rule in more.items()}
        rows.append({"text": " ".join(rng.sample(words, len(words))), "answer": answer})
    return rows


def task_of(rows, **options):
    return load_task(rows, name="orders", question="Which details?", **options)


def asked(learner, text=TEXT):
    return json.loads(learner.ask(text))


def test_copied_values_come_with_their_places_and_labels_beside_them(new, tmp_path):
    more = {"signal": lambda record: tiny.SIGNALS[record["colour"]], "pet": lambda record: record["animal"] == "cat"}
    assert new.learn(task_of(rows_of(200, **more))).scores["orders"] > 95
    [found] = Learner.open(tmp_path / "new").ask_many([TEXT])
    assert json.loads(found.answer) == WHOLE | {"signal": "stop", "pet": False}
    assert [(one.field, TEXT[one.start : one.end]) for one in found.spans] == [
        ("colour", "red"),
        ("count", "42"),
        ("animal", "hen"),
    ]
    assert found.field_confidence.keys() == json.loads(found.answer).keys()
    assert 0.3 < found.confidence <= min(found.field_confidence.values())
    assert new.evaluate().field_reports["orders"]["colour"].recall == 100


def test_a_text_with_no_value_gets_an_empty_record(new):
    new.learn(task_of(rows_of()))
    assert [one.answer for one in new.ask_many(["big old wet", "", "  "])] == ["{}"] * 3


def test_a_field_may_have_several_values(new):
    pairs = product(tiny.ANIMALS, tiny.ANIMALS, tiny.FILLER)
    rows = [{"text": f"{a} {word} big {b}", "answer": {"animals": sorted({a, b})}} for a, b, word in pairs]
    new.learn(task_of(rows))
    assert (asked(new, "fox old big cat"), asked(new, "fox old big fox")) == (
        {"animals": ["fox", "cat"]},
        {"animals": ["fox"]},
    )


def test_a_field_that_a_file_does_not_mark_is_not_learned_as_absent(new):
    for seed in range(3):
        new.learn(task_of(rows_of(seed=seed, fields=["animal"])))
    for seed in range(3, 6):
        new.learn(task_of(rows_of(seed=seed, fields=["colour", "count"])))
        assert asked(new) == WHOLE


def test_values_that_are_not_in_their_text_are_counted_and_not_learned_as_absent(new, events):
    rows = rows_of(200)
    for row in (reds := [row for row in rows if row["answer"]["colour"] == "red"][:50]):
        row["answer"]["colour"] = "crimson"
    new.learn(task_of(rows, train_on_all=True))
    assert f"not in their text: colour ({len(reds)})" in notes_of(events) and asked(new) == WHOLE


def test_the_order_of_the_files_and_repeats_change_nothing(tmp_path):
    def weights(name, *files):
        learner = Learner.create(tmp_path / name, method="memory", exact_sums=True)
        learner.learn(*(task_of(rows, train_on_all=True) for rows in files))
        return learner._workspace.answerer().model.memory.sums["Which details?"].words.weights

    first, second = rows_of(40), rows_of(40, seed=1)
    numpy.testing.assert_allclose(weights("a", first, second + first), weights("b", (second + first) * 2), atol=2e-3)


def test_a_value_is_found_far_into_a_long_text(new):
    new.learn(task_of(rows_of()))
    text = (
        "Kind regards from all of us.\n" * 3 + "".join(f"Big old {word} far low wet.\n" for word in tiny.FILLER) + TEXT
    )
    [found] = new.ask_many([text])
    assert json.loads(found.answer) == WHOLE and text[found.spans[-1].start :] == "hen"


def test_a_field_is_renamed_merged_and_forgotten(new, tmp_path):
    new.learn(task_of(rows_of(signal=lambda record: tiny.SIGNALS[record["colour"]])))
    new.rename("colour", "shade", label=True)
    new.rename("signal", "light", label=True)
    assert asked(new) == {"animal": "hen", "shade": "red", "count": 42, "light": "stop"}
    assert new.learn(task_of(rows_of(seed=1))).scores["orders"] > 80
    with pytest.raises(InputError, match="can merge"):
        new.rename("light", "shade", label=True)
    new.forget(label="shade", purge=True)
    new.forget(label="light", purge=True)
    assert asked(new) == {"animal": "hen", "count": 42} and new.evaluate().scores["orders"] > 95
    stored = "".join(file.read_text() for file in (tmp_path / "new").rglob("*.json"))
    assert not any(name in stored for name in ("shade", "colour", "light", "stop"))


def test_slipped_and_swapped_columns_are_refused(new):
    new.learn(task_of(rows_of()))
    rows = rows_of(seed=1)
    slipped = [row | {"answer": after["answer"]} for row, after in pairwise(rows)]
    with pytest.raises(RetentionError, match="'count', its value is not in the text"):
        new.learn(task_of(slipped))
    swapped = [row | {"answer": {"animal": row["answer"]["colour"], "colour": row["answer"]["animal"]}} for row in rows]
    with pytest.raises(RetentionError, match="columns have changed places"):
        new.learn(task_of(swapped))


def test_a_free_field_needs_the_weights_and_they_give_only_that(new, base):
    rows = [row | {"answer": row["answer"] | {"note": f"note {at}"}} for at, row in enumerate(rows_of())]
    with pytest.raises(InputError, match="its field 'note' is free text"):
        new.learn(task_of(rows))
    new.learn(task_of(rows), method="aqf-rq-memory", base=base, epochs=1, probes=False)
    assert asked(new).items() >= WHOLE.items()


def test_only_learning_reads_the_moment(new, tmp_path):
    new.learn(task_of(rows_of()))
    (tmp_path / "new" / "memory" / ModelFolder(tmp_path / "new").versions[-1].shared[-1]).write_bytes(b"cut")
    learner = Learner.open(tmp_path / "new")
    assert asked(learner) == WHOLE
    with pytest.raises(InputError, match="is not as it was written"):
        learner.learn(task_of(rows_of(seed=1)))


def test_a_spreadsheet_gets_a_column_for_each_field(askfirst, tmp_path):  # noqa: F811
    def written(name, rows):
        lines = [
            ",".join(["text", *WHOLE]),
            *(",".join(map(str, [row["text"], *row["answer"].values()])) for row in rows),
        ]
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    model, march, june = tmp_path / "m", written("march.csv", rows_of()), written("june.csv", rows_of(seed=1))
    fields = ["--question", "Which details?", "--answer-column", "animal", "--answer-column", "colour"]
    assert "the text has its values in 100%" in " ".join(askfirst("inspect", march, *fields).out.split())
    askfirst("learn", model, march, "--method", "memory", "--name", "orders", *fields)
    askfirst("learn", model, june, "--name", "orders", "--answer-column", "count")
    [row, *_] = csv.DictReader(io.StringIO(askfirst("ask", model, "--input", march).out))
    assert all(row[name] == row[f"input_{name}"] for name in WHOLE) and len(json.loads(row["spans"])) == 3
    assert json.loads(askfirst("ask", model, TEXT, "--json").out)["spans"][0].items() > {"start": 4, "end": 7}.items()
    assert "Precision" in askfirst("eval", model).out


def test_the_regression_is_the_plain_one():
    features, wanted = (numpy.random.default_rng(0).random((50, width), numpy.float32) for width in (20, 8))
    moment = _unpacked(_packed(numpy.asfortranarray(features.T @ features)), 20)
    plain = numpy.linalg.solve(features.T @ features + 0.35 * numpy.eye(20), features.T @ wanted)
    numpy.testing.assert_allclose(_ridge(moment, features.T @ wanted), plain, atol=1e-3)


@given(seed=st.integers(0, 999), words=st.integers(1, 5))
def test_the_spans_are_the_best_of_all_readings(seed, words):
    scores = numpy.random.default_rng(seed).random((words, 3, 4)) ** 4 / 2
    gains = 0.4 * scores + 0.6 * scores.sum(2, keepdims=True) - (0.7 - scores.sum((1, 2), keepdims=True))

    def gain(first, beyond, field):
        roles = (
            [spans.SINGLE] if beyond == first + 1 else [spans.BEGIN, *[spans.INSIDE] * (beyond - first - 2), spans.END]
        )
        return gains[range(first, beyond), field, roles].sum() - 0.3

    def best(first):
        choices = product(range(first + 1, words + 1), range(3))
        return max(best(first + 1), *(gain(first, *one) + best(one[0]) for one in choices)) if first < words else 0

    found = spans.best_spans(scores, numpy.zeros(3), numpy.zeros(words))
    assert sum(gain(one.first, one.beyond, one.column) for one in found) == pytest.approx(best(0))
    assert all(one.gain >= 0 for one in found)


def test_forgetting_a_task_leaves_another_its_field_of_the_same_name(new):
    new.learn(task_of(rows_of(60)), replace(task_of(rows_of(600, seed=1)), name="more"))
    new.forget(task="more")
    assert asked(new) == WHOLE


def test_a_few_new_rows_do_not_take_a_task_from_the_weights(new, base):
    new.learn(task_of(rows_of(60)), method="aqf-rq-plus", base=base, epochs=1, probes=False)
    new.learn(task_of(rows_of(2, seed=1)), method="aqf-rq-memory")
    [found] = new.ask_many([TEXT])
    assert found.weights_alone is not None and not found.spans


def test_a_known_field_under_a_new_name_is_refused(new):
    new.learn(task_of(rows_of()))
    pets = task_of(rows_of(seed=1, fields=["count"], pet=lambda record: record["animal"]))
    with pytest.raises(RetentionError, match="--rename 'animal=pet'"):
        new.learn(pets)
    new.learn(pets, rename={"animal": "pet"})
    assert asked(new)["pet"] == "hen"


def test_a_field_of_numbers_takes_words_once_a_file_has_them(new):
    new.learn(task_of(rows_of(40, fields=["count"])))
    words = [{"text": f"{one} {word} far", "answer": {"count": one}} for one in tiny.ANIMALS for word in tiny.FILLER]
    new.learn(task_of(words))
    assert asked(new, "fox old far") == {"count": "fox"}


def test_tasks_that_share_a_question_keep_their_fields_apart(new):
    lights = [{"text": row.context, "answer": {"x": row.answer}} for row in tiny.signals(120).train]
    pets = [
        {"text": f"{one} {a} {b}", "answer": {"pet": one}}
        for one, a, b in product(tiny.ANIMALS, *[tiny.FILLER[:6]] * 2)
    ]
    new.learn(replace(task_of(pets), name="pets"), task_of(lights))
    assert (asked(new, "hen big old"), asked(new, "big old wet new red")) == ({"pet": "hen"}, {"x": "stop"})
    with pytest.raises(InputError, match="'x' is of another kind"):
        new.learn(replace(task_of([row | {"answer": {"x": row["answer"]["pet"]}} for row in pets]), name="third"))
