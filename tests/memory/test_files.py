"""The memory's files, which a model's versions share."""

from dataclasses import replace

import pytest

from askfirst import InputError, Learner, Task
from askfirst.store.folder import ModelFolder
from askfirst.store.models import load_model
from tests import tiny

RED = "big old wet new red"


def task(number, seed=0):
    return Task(
        f"t{number}", [replace(one, question=f"Q{number}?") for one in tiny.signals(24, 2 * number + seed).train]
    )


def shared_files(path):
    return {file.name: file.stat().st_mtime_ns for file in (path / "memory").iterdir()}


@pytest.fixture
def learner(tmp_path):
    learner = Learner.create(tmp_path, method="memory", keep_versions=2)
    learner.learn(task(0), task(1))
    return Learner.open(tmp_path)


def test_a_question_s_sums_are_written_only_when_they_change(learner, tmp_path):
    before = shared_files(tmp_path)
    learner.rename("t0", "first")
    assert shared_files(tmp_path) == before and len(before) == 2
    learner.learn(task(1, seed=1))
    assert before.items() < shared_files(tmp_path).items() and len(shared_files(tmp_path)) == 3
    learner.undo()
    assert shared_files(tmp_path) == before


def test_a_purge_leaves_no_file_of_the_question(learner, tmp_path):
    learner.forget(task="t0", purge=True)
    assert set(shared_files(tmp_path)) == set(ModelFolder(tmp_path).versions[0].shared)
    assert len(shared_files(tmp_path)) == 1


@pytest.mark.parametrize("state", ["is missing", "is not as it was written"])
def test_a_damaged_file_is_named_and_undo_goes_back_to_a_whole_version(learner, tmp_path, state):
    file = tmp_path / "memory" / ModelFolder(tmp_path).versions[-1].shared[-1]
    file.unlink() if state == "is missing" else file.write_bytes(file.read_bytes()[:-1])
    (theirs := tmp_path / "memory" / "model.safetensors").touch()
    with pytest.raises(InputError, match=f"memory/{file.name} {state}.*askfirst undo"):
        learner.learn(task(2))
    learner.undo()
    assert learner.learn(task(2)).stages and theirs.exists()


def test_a_version_that_is_pruned_while_it_is_read_gives_way_to_the_next(learner, tmp_path, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        other.forget(task="t0", purge=True)
        return load_model(*arguments)

    other = Learner.open(tmp_path)
    monkeypatch.setattr("askfirst.store.models.load_model", overtaken)
    assert learner.ask(RED, task="t1") == "stop"
