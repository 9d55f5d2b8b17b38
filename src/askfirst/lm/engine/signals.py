"""Making Ctrl-C and SIGTERM wait until a training step is whole."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class HeldSignals:
    """A context in which Ctrl-C and SIGTERM wait in `signals` for their own handlers. A second Ctrl-C does not wait."""

    def __init__(self, wanted: bool) -> None:
        self.signals: list[int] = []
        # Only the main thread may set handlers.
        self._wanted = wanted and threading.current_thread() is threading.main_thread()
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM) if self._wanted else ():
            # A handler that was set outside Python, shown as None, could not be put back.
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                self._handlers[number] = signal.signal(number, self._hold)
        return self

    def __exit__(self, *error: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        waiting, self.signals = self.signals, []
        # SIGTERM goes first, since a KeyboardInterrupt would keep it from being passed on.
        for number in sorted(set(waiting), reverse=True):
            signal.raise_signal(number)

    def deliver(self) -> None:
        """Pass on the signals that wait. If their handlers let the program go on, hold the next ones too."""
        self.__exit__()
        self.__enter__()

    def _hold(self, number: int, frame: FrameType | None) -> None:
        insists = number == signal.SIGINT and number in self.signals
        self.signals.append(number)
        if insists:
            self.deliver()
