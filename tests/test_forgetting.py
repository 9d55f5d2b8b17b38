"""What `forget` must leave alone, and what a purge must not leave."""

import shutil
from dataclasses import replace

import pytest

from askfirst import Example, InputError, Learner, Task, load_task
from askfirst.records import Probe
from askfirst.records.editing import Edit, spells
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.serve.running import Server
from tests.tiny import spelt_in

RED, BLUE = "big old wet new red", "big old wet new blue"
LABELS = {"red": "stop", "green": "go", "blue": "zq"}


def task(name, question="Which signal?", labels=LABELS, seed=0):
    made = tiny.signals(48, seed, labels)
    return Task(name, *([replace(one, question=question) for one in rows] for rows in (made.train, made.test)))


def in_file(path, made):
    path.parent.mkdir(exist_ok=True)
    return load_task(tiny.write_csv(path, made.train), name=made.name)


@pytest.fixture
def events():
    return []


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def learner(path, events):
    return Learner.create(path, method="memory", listener=events.append)


def test_another_task_keeps_a_label_of_the_same_name(learner):
    learner.learn(task("pets", "Which pet?"), task("tickets", seed=1))
    learner.forget(label="zq", task="pets")
    learner.forget(task="pets")
    assert learner.ask(BLUE) == "zq" and learner.history.stages[-1].coverage["tickets"].labels == 3


def test_a_task_that_was_learned_again_outlasts_the_one_that_saw_it_go(learner):
    learner.learn(task("a", "Which pet?"), task("b", seed=1))
    learner.forget(task="a")
    learner.learn(task("a", "Which pet?"))
    learner.forget(task="b")
    assert learner.learn(task("a", "Which pet?", seed=2)).scores == {"a": 100}


def test_a_file_that_went_to_the_wrong_task_can_be_given_to_the_right_one(learner):
    april = task("april", labels={"cat": "purr", "dog": "bark"})
    learner.learn(task("tickets"), april)
    learner.forget(task="april")
    learner.learn(replace(april, name="tickets"))
    assert learner.ask("big old wet new cat") == "purr"


def test_a_new_task_does_not_bring_a_forgotten_label_back_to_its_question(learner, path):
    learner.learn(task("march"))
    learner.forget(label="zq", purge=True)
    learner.learn(task("april", seed=1))
    assert learner.ask(BLUE) != "zq" and not spelt_in(path, "zq")


@pytest.mark.parametrize("file", ["zq/rows.csv", "rows [1]/with_zq2024.csv"])
def test_a_purge_takes_a_former_name_out_of_paths_and_still_finds_their_rows(learner, path, tmp_path, file):
    learner.learn(in_file(tmp_path / file, task("a")), in_file(tmp_path / "b.csv", task("b", "Who?", tiny.SIGNALS)))
    learner.learn(replace(task("a", seed=1), test=()), rename={"zq": "vip"})
    learner.forget(label="vip")
    before = learner.evaluate().coverage
    learner.forget(label="vip", purge=True)
    assert not spelt_in(path, "zq") and learner.evaluate().coverage == before and before["a"].rows


def test_a_label_of_a_forgotten_task_can_be_purged(learner, path):
    learner.learn(task("a"), task("b", "Who?", tiny.SIGNALS))
    learner.forget(task="a")
    learner.forget(label="zq", purge=True)
    assert not spelt_in(path, "zq")


@pytest.mark.parametrize("name", ["a", "new"])
def test_a_forgotten_label_does_not_return_in_another_spelling(learner, name):
    learner.learn(task("a"))
    learner.forget(label="zq")
    learner.learn(task(name, labels=LABELS | {"blue": "Z Q"}, seed=1))
    assert set(learner.history.task(name).labels) == {"stop", "go"}


def test_an_unrelated_task_keeps_the_probes_that_have_a_forgotten_label_as_a_word(learner):
    learner.learn(task("a", labels=LABELS | {"blue": "big"}), task("b", "Who?", tiny.SIGNALS))
    probes = {name: [Probe(question="?", context="big red", answer="stop")] for name in "ab"}
    assert Edit.forgetting_label(learner.history, "big", None).of_probes(probes) == {"a": [], "b": probes["b"]}


def test_a_purged_task_leaves_the_file_names_of_the_others(learner, path, tmp_path):
    second = in_file(tmp_path / "after_zulu.csv", task("b", "Who?", seed=1))
    learner.learn(in_file(tmp_path / "zulu.csv", task("zulu")), second)
    learner.forget(task="zulu", purge=True)
    assert not spelt_in(path, "zulu")


@pytest.mark.parametrize(("change", "answer"), [({"rename": {"zq": "wait"}}, "wait"), ({"retire": ["zq"]}, None)])
def test_a_purged_name_that_another_task_once_had_still_acts_there(learner, path, change, answer):
    learner.learn(task("a"), task("b", "Who?", seed=1))
    learner.learn(task("b", "Who?", seed=2), **change)
    learner.forget(label="zq", task="a", purge=True)
    assert not spelt_in(path, "zq")
    learner.learn(task("b", "Who?", seed=3), **change)
    assert set(learner.history.task("b").labels) == {"stop", "go", answer} - {None}
    assert learner.history.task("b").labels.get("wait", 48) == 48 and not spelt_in(path, "zq")


def test_a_purge_reaches_the_real_examples_of_other_tasks(base, path):
    others = tiny.colours(8).train
    told = Task("told", [*others, Example("Which colour?", "ZQ said red", ("red",))])
    learner = Learner.create(path, base=base, method="lamol-real", epochs=1, probes=False)
    learner.learn(task("a"), told)
    learner.forget(label="zq", purge=True)
    assert ModelFolder(path).real_data()["told"] == others and not spelt_in(path, "zq")


@pytest.mark.parametrize("what", [{"label": "zq"}, {"task": "zulu"}])
@pytest.mark.parametrize("killed", [False, True])
def test_a_purge_finishes_what_a_plain_or_a_killed_forget_began(learner, path, monkeypatch, what, killed):
    learner.learn(task("zulu"), task("b", "Who?", tiny.SIGNALS))
    with monkeypatch.context() as patch:
        if killed:
            patch.setattr(ModelFolder, "_sweep", lambda self: None)
            with pytest.raises(InputError, match="Cannot delete"):
                learner.forget(**what, purge=True)
        else:
            learner.forget(**what)
    [name] = what.values()
    assert spelt_in(path, name)
    learner.forget(**what, purge=True)
    assert not spelt_in(path, name) and len(ModelFolder(path).versions) == 1


@pytest.mark.parametrize("what", [{"label": "zx"}, {"task": "zulu"}, {"label": "stop"}])
def test_a_purge_of_a_name_that_was_never_forgotten_deletes_nothing(learner, path, what):
    learner.learn(task("zulu"), task("b", "Who?", {"cat": "purr", "dog": "bark"}), rename={})
    learner.learn(task("zulu", seed=1), rename={"stop": "halt"})
    learner.rename("zulu", "a")
    with pytest.raises(InputError):
        learner.forget(**what, purge=True)
    assert len(ModelFolder(path).versions) == 3


def test_a_task_that_is_left_with_a_rare_label_answers_and_is_served(path, tmp_path):
    rare = Example("Which signal?", "fox", ("yelp",))
    learner = Learner.create(path, method="memory", encoder=tiny.save_encoder(tmp_path / "encoder"))
    learner.learn(Task("a", (*task("a", labels={"red": "stop", "green": "go"}).train, rare)))
    learner.forget(label="stop")
    learner.forget(label="go")
    with Server(shutil.copytree(path, tmp_path / "desk")) as server:
        status, found = server.call("/ask", {"context": RED})
    assert (status, found["answer"], found["familiarity"]) == (200, "yelp", 0)


@pytest.mark.parametrize(
    ("text", "name", "spelt"),
    [
        ("AcmeLtd_2024.csv", "acme ltd", True),
        ("acmeltd.csv", "Acme Ltd", True),
        ("客户张伟.csv", "张伟", True),
        ("logo/ago.csv", "go", False),
        ("2021.csv", "1", False),
    ],
)
def test_what_spells_a_name(text, name, spelt):
    assert spells(text, name) == spelt
