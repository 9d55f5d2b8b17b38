import io
import time

import pytest
from rich.console import Console

from askfirst.cli import display
from askfirst.events import Progress


@pytest.fixture
def shown(monkeypatch):
    """What standard error holds after the given events, each of which comes a minute after the last."""

    def show(*events, terminal=False):
        now, file = [0.0], io.StringIO()
        monkeypatch.setattr(time, "monotonic", lambda: now[0])
        console = Console(file=file, force_terminal=terminal, width=100, get_time=time.monotonic, _environ={})
        monkeypatch.setattr(display, "err", console)
        with display.listening() as listener:
            for event in events:
                now[0] += 60
                listener(event)
        return file.getvalue()

    return show


def test_the_time_left_of_a_resumed_stage_follows_the_slow_steps_since(shown):
    lines = shown(*(Progress("learning", done, 100, 0.5) for done in (90, 91, 92))).splitlines()
    assert lines[0] == "learning: 90 of 100, loss 0.500"
    assert lines[2] == "learning: 92 of 100, loss 0.500, 0:08:00 left"


def test_each_activity_is_timed_afresh(shown):
    fast = [Progress("learning", done, 100, 0.5) for done in (10, 50, 100)]
    for activity in ("learning", "scoring"):
        lines = shown(*fast, Progress(activity, 1, 100), Progress(activity, 2, 100)).splitlines()
        assert lines[-2:] == [f"{activity}: 1 of 100", f"{activity}: 2 of 100, 1:38:00 left"]


def test_a_terminal_gets_a_bar_with_the_name_as_plain_text(shown):
    screen = shown(Progress("[bold]{x}\x07", 1, 4), terminal=True)
    assert r"[bold]{x}\x07" in screen and "━" in screen and "1 of 4" in screen
