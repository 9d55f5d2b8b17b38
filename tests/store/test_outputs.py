"""The one way to write an output, and the model folder's own writes."""

import errno
import multiprocessing
import os
import shutil
import signal
import stat
from itertools import count
from pathlib import Path

import pytest

from askfirst import InputError, Learner
from askfirst.research.report.writing import write_report
from askfirst.store import files
from askfirst.store.files import sole_writer, writing_output
from askfirst.store.folder import MANIFEST, ModelFolder
from tests import tiny

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs fork, links and modes"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


@pytest.fixture(scope="module")
def learned(base, tmp_path_factory):
    path = tmp_path_factory.mktemp("learned") / "model"
    Learner.create(path, base=base, method="finetune", epochs=1, probes=False).learn(tiny.colours(8), tiny.animals(8))
    return path


def write(path, text):
    with writing_output(path) as partial:
        partial.write_text(text)


def names_in(folder):
    return sorted(entry.name for entry in folder.iterdir())


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def kill_at_rename(number, work):
    def child():
        calls, rename = count(), Path.replace
        Path.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == number else rename(*paths)
        work()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def test_a_second_writer_is_refused_under_any_name_and_the_first_is_unharmed(tmp_path):
    (tmp_path / "link.csv").symlink_to("out.csv")
    with writing_output(tmp_path / "out.csv") as partial:
        partial.write_text("first")
        for name in ("out.csv", "link.csv"):
            with pytest.raises(InputError, match=f"Another process is changing .*{name}"):
                write(tmp_path / name, "second")
        write(tmp_path / "other.csv", "other")
    assert (tmp_path / "out.csv").read_text() == "first"
    assert names_in(tmp_path) == ["link.csv", "other.csv", "out.csv"]


def test_a_private_file_behind_a_link_stays_both(tmp_path):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.touch(0o400)
    link.symlink_to(target)
    with writing_output(link) as partial:
        partial.write_text("new")
        assert mode_of(partial) == 0o600
    assert (link.is_symlink(), target.read_text(), mode_of(target)) == (True, "new", 0o400)


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    with os.fdopen(os.open(tmp_path / "pipe.csv", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(tmp_path / "pipe.csv", "rows")
        assert reader.read() == "rows"


def test_the_longest_name_can_be_written_and_a_longer_one_or_a_loop_is_a_message(tmp_path):
    longest = "n" * os.pathconf(tmp_path, "PC_NAME_MAX")
    write(tmp_path / longest, "rows")
    with pytest.raises(InputError, match="shorter name"):
        write(tmp_path / f"{longest}n", "rows")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="Cannot write"):
        write(tmp_path / "loop", "rows")
    assert names_in(tmp_path) == ["loop", longest]


def test_a_killed_write_leaves_the_old_content_and_its_rerun_tidies(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    kill_at_rename(0, lambda: write(path, "lost"))
    assert path.read_text() == "old" and len(names_in(tmp_path)) > 1
    write(path, "new")
    assert (path.read_text(), names_in(tmp_path)) == ("new", ["out.csv"])


@pytest.mark.parametrize(("exists", "renames"), [(False, 0), (True, 0), (True, 3)])
def test_a_killed_export_is_finished_by_its_rerun(learned, tmp_path, exists, renames):
    learner, out = Learner.open(learned), tmp_path / "out"
    learner.export(tmp_path / "whole")
    if exists:
        out.mkdir()
    kill_at_rename(renames, lambda: learner.export(out))
    if exists:
        (out / "mine.txt").touch()
        with pytest.raises(InputError, match="already exists"):
            learner.export(out)
        (out / "mine.txt").unlink()
    learner.export(out)
    assert (names_in(out), names_in(tmp_path)) == (names_in(tmp_path / "whole"), ["out", "whole"])
    with pytest.raises(InputError, match="already exists"):
        learner.export(out)


@pytest.mark.parametrize("exists", [False, True])
def test_export_follows_a_link_and_yields_to_another_writer(learned, tmp_path, exists):
    (tmp_path / "link").symlink_to("out")
    if exists:
        (tmp_path / "out").mkdir()
    with sole_writer(tmp_path / "out"), pytest.raises(InputError, match="Another process"):
        Learner.open(learned).export(tmp_path / "link")
    Learner.open(learned).export(tmp_path / "link")
    assert (tmp_path / "out" / "model.safetensors").exists()


def test_a_report_is_an_output_too(learned, tmp_path):
    page, target = tmp_path / "page.html", tmp_path / "target.html"
    page.symlink_to(target)
    with writing_output(page) as partial, pytest.raises(InputError, match="Another process"):
        partial.touch(0o600)
        write_report(learned, page)
    assert not (tmp_path / "page_files").exists()
    table = next(write_report(learned, page).files.glob("*.csv"))
    table.chmod(0o600)
    write_report(learned, page)
    assert (mode_of(target), mode_of(table)) == (0o600, 0o600)
    assert "<html" in target.read_text()
    assert not list(tmp_path.rglob(f"*{files.PARTIAL}*"))


def hold_manifest_open(monkeypatch, refusals, winerror=5):
    """As on Windows, where replacing an open file raises PermissionError with the `winerror` 5 or 32."""
    calls, rename = count(), Path.replace

    def replace(source, target):
        if target.name == MANIFEST and next(calls) < refusals:
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = winerror
            raise error
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)


@pytest.mark.parametrize("winerror", [5, 32])
def test_a_reader_on_windows_does_not_cost_the_new_version(learned, tmp_path, monkeypatch, winerror):
    path = shutil.copytree(learned, tmp_path / "model")
    hold_manifest_open(monkeypatch, 3, winerror)
    Learner.open(path).learn(tiny.signals(8))
    assert ModelFolder(path).files().name.startswith("0003-")


def test_a_reader_that_never_lets_go_is_named_as_the_cause(learned, tmp_path, monkeypatch):
    path = shutil.copytree(learned, tmp_path / "model")
    hold_manifest_open(monkeypatch, float("inf"))
    monkeypatch.setattr(files, "_SECONDS_TO_WAIT_FOR_READERS", 0)
    with pytest.raises(InputError, match="Close any program that has it open"):
        Learner.open(path).undo()
    assert ModelFolder(path).files().name.startswith("0002-")


def test_undo_makes_its_own_room(learned, tmp_path, monkeypatch):
    path = shutil.copytree(learned, tmp_path / "model")
    newest, flush = ModelFolder(path).files(), os.fsync

    def full_while_the_version_is_there(descriptor):
        if newest.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        flush(descriptor)

    monkeypatch.setattr(os, "fsync", full_while_the_version_is_there)
    Learner.open(path).undo()
    assert ModelFolder(path).files().name.startswith("0001-")
