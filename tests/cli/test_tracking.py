"""What trackers are sent, and what a process other than the first says."""

import posixpath
import re
import sys

import pytest
from accelerate import tracking as trackers
from accelerate.utils import LoggerType

from askfirst.cli.tracking import tracking
from askfirst.errors import InputError
from askfirst.events import Progress, ignore
from askfirst.records.settings import Settings


@pytest.fixture
def logged(monkeypatch, tmp_path):
    """Sends events to the named tracker, whose service is replaced by a list of (metric, step)."""

    def send(tracker, events):
        records = []

        class Recorder(trackers.GeneralTracker):
            name, requires_logging_directory, tracker = None, False, None

            def __init__(self, project):
                super().__init__()
                assert ("'" in project) == (tracker != "mlflow")

            def log(self, values, step):
                records.extend((metric, step) for metric in values)

        Recorder.name = tracker
        monkeypatch.setitem(trackers.LOGGER_TYPE_TO_CLASS, tracker, Recorder)
        monkeypatch.setattr(trackers, "get_available_trackers", lambda: [LoggerType(tracker)])
        with tracking([tracker], tmp_path, "bob's model", Settings(), "cpu", ignore) as listener:
            for event in events:
                listener(event)
        return records

    return send


def training(task, steps, every=1, first=1):
    """The events of a stage whose loss is read back `every` so many steps."""
    losses = {done: 1.0 if done % every == 0 or done == steps else None for done in range(first, steps + 1)}
    return [Progress(f"learning {task}", done, steps, loss) for done, loss in losses.items()]


@pytest.mark.parametrize(
    ("events", "steps"),
    [
        (training("a", 2) + training("b", 3), [1, 2, 3, 4, 5]),
        ([*training("a", 60, 25), Progress("scoring", 9, 9), *training("a", 30, 25)], [25, 50, 60, 85, 90]),
        (training("a", 9, first=8) + training("b", 1), [8, 9, 10]),
    ],
    ids=["cpu", "gpu", "resumed"],
)
def test_a_trackers_step_is_the_training_step(logged, events, steps):
    assert [step for _, step in logged("tensorboard", events)] == steps


def test_mlflow_gets_names_that_it_accepts_and_can_tell_apart(logged):
    tasks = ["woz.en", "sst+woz", "sst&woz", "sst_woz", "a/../b", "a//b", "etc.", "कि", "की", "x" * 300, "x" * 301]
    events = [event for task in tasks for event in training(task, 1)]
    names = [name for name, _ in logged("mlflow", events)]
    for name in names:
        # The rules of mlflow.utils.validation, with those for Windows.
        assert re.fullmatch(r"[/\w.\- ]{1,250}", name) and posixpath.normpath(name) == name == name.rstrip(". ")
    assert len(set(names)) == len(tasks)
    assert names[0] == "loss/learning woz.en"
    assert [name for name, _ in logged("tensorboard", events)] == [f"loss/learning {task}" for task in tasks]


def test_a_tracker_is_not_started_without_the_promised_group(logged, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(InputError, match="no group of processes"):
        logged("tensorboard", [])


@pytest.mark.parametrize(("size", "start"), [("2", "Error in process 1: "), ("1", "Error: ")])
def test_an_error_on_any_rank_is_printed(askfirst, monkeypatch, tmp_path, size, start):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", size)
    # The command line silences the results of the other processes by replacing this.
    monkeypatch.setattr(sys, "stdout", sys.stdout)
    assert askfirst("info", tmp_path / "absent", code=2).err.startswith(start)
