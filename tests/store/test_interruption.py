"""A `learn` that is killed, interrupted or out of disk loses nothing, and the same call finishes it."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from askfirst import InputError, Learner
from askfirst.events import Note, Progress
from askfirst.lm.engine import training
from askfirst.lm.engine.processes import Processes
from askfirst.store.folder import ModelFolder
from askfirst.store.unfinished import FolderCheckpointer
from tests import tiny

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")


def learn_more(path, listener=lambda event: None, **options):
    learner = Learner.open(path, precision="fp32", listener=listener)
    return learner.learn(tiny.animals(16), tiny.signals(8), epochs=1, lr=1e-3, **options)


def answers(path):
    return list(Learner.open(path, precision="fp32").ask_many(["big red", "old cat"], task="colours"))


def stored_weights(path):
    return ModelFolder(path).versions[-1].checksums["model.safetensors"]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """The folder before, the answers after each number of stages, and the final weights of an undisturbed run."""
    folder = tmp_path_factory.mktemp("story")
    base = tiny.save_base(folder / "base", spread=0.1)
    settings = {"epochs": 20, "lr": 5e-3, "lm_weight": 1.0, "gamma": 0.5, "dropout": 0.05, "top_up_rounds": 1}
    Learner.create(
        folder / "before", base=base, method="aqf-rq-plus", precision="fp32", keep_versions=2, **settings
    ).learn(tiny.colours(32))
    after, expected = shutil.copytree(folder / "before", folder / "after"), {1: answers(folder / "before")}

    def note_answers(event):
        if hasattr(event, "stage"):
            expected[len(expected) + 1] = answers(after)

    assert learn_more(after, note_answers).stages[0].replay["colours"].kept
    return folder / "before", expected, stored_weights(after)


@pytest.fixture(autouse=True)
def checkpoint_every_step(story, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)


def assert_whole_and_resumable(path, story, **options):
    _, expected, weights = story
    assert answers(path) == expected[len(ModelFolder(path).history().stages)]
    learn_more(path, **options)
    assert stored_weights(path) == weights
    assert len(ModelFolder(path).history().stages) == 3
    assert not list(path.rglob("unfinished"))


def at_the_nth_flush(number, act):
    """Every write is flushed before and after its rename, so the flushes are all the states a folder passes through."""
    calls, flush = count(), os.fsync
    return lambda descriptor: act() if next(calls) == number else flush(descriptor)


def killed_at(path, number):
    def child():
        os.fsync = at_the_nth_flush(number, lambda: os.kill(os.getpid(), signal.SIGKILL))
        learn_more(path)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode in {0, -signal.SIGKILL}
    return process.exitcode != 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_point_loses_nothing(story, tmp_path):
    stages_found = []
    for number in count(0, 3):
        path = shutil.copytree(story[0], tmp_path / str(number))
        if not killed_at(path, number):
            break
        stages_found.append(len(ModelFolder(path).history().stages))
        assert_whole_and_resumable(path, story)
        shutil.rmtree(path)
    assert len(stages_found) > 12
    assert {1, 2} <= set(stages_found)


def test_ctrl_c_resumes_inside_the_stage_and_leaves_no_replay(story, tmp_path):
    path, events = shutil.copytree(story[0], tmp_path / "model"), []

    def interrupt(event):
        if isinstance(event, Progress) and (event.activity, event.done) == ("learning animals", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn_more(path, interrupt)
    assert any((path / "generated" / "unfinished").iterdir())
    assert_whole_and_resumable(path, story, listener=events.append)
    assert Note("Resuming after step 2.") in events


def test_an_interrupted_repeat_does_not_repeat_what_it_finished(story, tmp_path):
    path = shutil.copytree(story[0], tmp_path / "model")

    def interrupt(event):
        if hasattr(event, "stage"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn_more(path, interrupt, again=True)
    assert_whole_and_resumable(path, story, again=True)


@pytest.mark.parametrize("number", [0, 9, 16, 20, 22, 24, 26])
def test_a_write_that_finds_no_space_loses_nothing(story, tmp_path, monkeypatch, number):
    path, failures, events = shutil.copytree(story[0], tmp_path / "model"), [], []

    def fail():
        failures.append(number)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", at_the_nth_flush(number, fail))
        try:
            learn_more(path, events.append)
        except InputError as error:
            events.append(Note(str(error)))
    assert failures
    assert any("No space left" in event.text for event in events if isinstance(event, Note))
    assert_whole_and_resumable(path, story)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", str(disk)]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", str(disk)], check=True)


@pytest.mark.parametrize("when", ["before", "replaying colours", "scoring animals"])
def test_a_really_full_disk_loses_nothing(story, small_disk, when):
    path, filler = shutil.copytree(story[0], small_disk / "model"), small_disk / "filler"

    def fill():
        with filler.open("ab") as file:
            file.write(bytes(max(0, shutil.disk_usage(small_disk).free - 20_000)))

    if when == "before":
        fill()
    with pytest.raises(InputError, match="Free some space"):
        learn_more(path, lambda event: getattr(event, "activity", "") == when and fill())
    assert answers(path) == story[1][1]
    filler.unlink()
    assert_whole_and_resumable(path, story)


def test_lora_resumes_to_the_same_adapters(base, tmp_path):
    def interrupt(event):
        if isinstance(event, Progress) and event.done == 3:
            raise KeyboardInterrupt

    settings = {"base": base, "lora": 2, "epochs": 3, "probes": False, "precision": "fp32"}
    Learner.create(tmp_path / "whole", **settings).learn(tiny.colours(16))
    with pytest.raises(KeyboardInterrupt):
        Learner.create(tmp_path / "cut", listener=interrupt, **settings).learn(tiny.colours(16))
    events = []
    Learner.open(tmp_path / "cut", precision="fp32", listener=events.append).learn(tiny.colours(16))
    assert Note("Resuming after step 2.") in events
    whole, cut = (ModelFolder(tmp_path / name).versions[-1].checksums for name in ("whole", "cut"))
    assert cut["adapters.safetensors"] == whole["adapters.safetensors"]


def test_a_new_model_resumes_a_repeat_too(base, tmp_path):
    def interrupt(event):
        if hasattr(event, "stage"):
            raise KeyboardInterrupt

    Learner.create(tmp_path / "model", base=base, method="aqf-rq-plus", probes=False)
    with pytest.raises(KeyboardInterrupt):
        learn_more(tmp_path / "model", interrupt, again=True)
    assert [stage.task for stage in learn_more(tmp_path / "model", again=True).stages] == ["signals"]


def test_undo_works_on_a_really_full_disk(story, small_disk):
    path = shutil.copytree(story[0], small_disk / "model")
    Learner.open(path).learn(tiny.signals(8), epochs=1, probes=False)
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).total))
    assert shutil.disk_usage(small_disk).free == 0
    Learner.open(path).undo()
    assert answers(path) == story[1][1]


@pytest.fixture
def signal_in_third_step(monkeypatch):
    """Sends the given signals between the third step's backward pass and its update. No other checkpoint is due."""

    def arrange(*numbers):
        calls, backpropagate = count(1), training.backpropagate

        def signalled(*arguments, **options):
            loss = backpropagate(*arguments, **options)
            for number in numbers if next(calls) == 3 else ():
                signal.raise_signal(number)
            return loss

        monkeypatch.setattr(training, "CHECKPOINT_SECONDS", float("inf"))
        monkeypatch.setattr(training, "backpropagate", signalled)

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield arrange
    for number, handler in before.items():
        signal.signal(number, handler)


def test_ctrl_c_inside_a_step_saves_the_whole_step(story, tmp_path, signal_in_third_step):
    path, events = shutil.copytree(story[0], tmp_path / "model"), []
    signal_in_third_step(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        learn_more(path, events.append)
    assert events[-1] == Note("Saved a checkpoint after step 3.")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_whole_and_resumable(path, story, listener=events.append)
    assert Note("Resuming after step 3.") in events


def test_a_second_ctrl_c_stops_at_once_and_saves_no_half_step(story, tmp_path, signal_in_third_step):
    path = shutil.copytree(story[0], tmp_path / "model")
    signal_in_third_step(signal.SIGINT, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        learn_more(path)
    assert not list(path.glob("unfinished/*/*.safetensors"))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_caller_s_handler_runs_after_the_checkpoint_and_may_let_training_go_on(story, tmp_path, signal_in_third_step):
    path, checkpoints = shutil.copytree(story[0], tmp_path / "model"), []

    def handler(number, frame):
        checkpoints.append([file.name for file in path.glob("unfinished/*/*.safetensors")])

    signal.signal(signal.SIGTERM, handler)
    signal_in_third_step(signal.SIGTERM, signal.SIGTERM)
    learn_more(path)
    assert checkpoints == [["model.safetensors"]]
    assert signal.getsignal(signal.SIGTERM) is handler
    assert stored_weights(path) == story[2]


def test_a_thread_that_may_set_no_handler_still_learns(story, tmp_path):
    path = shutil.copytree(story[0], tmp_path / "model")
    with ThreadPoolExecutor() as pool:
        pool.submit(learn_more, path).result()
    assert stored_weights(path) == story[2]


@pytest.mark.parametrize(("key", "notes"), [("same", 0), ("other", 1)])
def test_a_checkpoint_that_cannot_be_used_is_not_dropped_in_silence(tmp_path, key, notes):
    events, folder = [], tmp_path / "unfinished"
    FolderCheckpointer("same", folder, None, Processes(), events.append)
    (folder / "model.safetensors").touch()
    FolderCheckpointer(key, folder, None, Processes(), events.append)
    assert len(events) == notes and (folder / "model.safetensors").exists() != bool(notes)
