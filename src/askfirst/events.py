"""What the library tells its caller while it works. It never prints."""

from collections.abc import Callable
from dataclasses import dataclass

from askfirst.records import StageRecord


@dataclass(frozen=True)
class Progress:
    """How far an activity has come, and, if it is known, how long the whole stage has left."""

    activity: str
    done: int
    total: int
    loss: float | None = None
    stage_seconds_left: float | None = None


@dataclass(frozen=True)
class Note:
    """Something that the user should know."""

    text: str


@dataclass(frozen=True)
class StageFinished:
    """A stage has been learned and saved."""

    stage: StageRecord


Event = Progress | Note | StageFinished
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The default listener."""


def ticker(listener: Listener, activity: str) -> Callable[[int, int], None]:
    """The `(done, total)` callback that the engine takes."""
    return lambda done, total: listener(Progress(activity, done, total))
