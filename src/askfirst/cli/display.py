"""Terminal output. Results go to `out`; progress and notes go to standard error."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from askfirst.events import Event, Listener, Note, Progress
from askfirst.records import StageRecord, duration, mean_score

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SECONDS_BETWEEN_LOG_LINES = 30


def visible(text: str) -> str:
    """Control characters spelled out, so that users' text cannot move the cursor or reorder a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    err.print(visible(text), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value))


def table(columns: Sequence[str], rows: Iterable[Iterable[object]], title: str | None = None) -> Table:
    """Cells are shown as plain text; a float is a score, and None is a figure that is not known."""
    heads = (Column(Text(visible(name)), overflow="fold") for name in columns)
    caption = Text(visible(title), style="bold") if title else None
    result = Table(*heads, box=box.SIMPLE_HEAD, show_edge=False, title=caption, title_justify="left")
    result.show_header, result.min_width = any(columns), min(len(title or ""), 78)
    for row in rows:
        result.add_row(*(Text(_cell(cell)) for cell in row))
    return result


def stage_table(stage: StageRecord) -> Table:
    names = list(dict.fromkeys([*stage.scores, *stage.replay]))
    replay, retention = stage.replay.items(), stage.retention.items()
    columns: dict[str, dict[str, object]] = {
        "Score": {**stage.scores},
        "Est. retention": {name: found.estimate for name, found in retention},
        "Replayed": {name: f"{n.kept} of {n.asked}" if n.asked else n.kept for name, n in replay},
        "Generated": {name: n.generated for name, n in replay if n.generated},
        "Correspond": {
            name: f"{n.corresponding} of {n.first_round}" for name, n in replay if n.corresponding is not None
        },
        "Recites": {name: f"{share:.0f}%" for name, share in stage.copied.items()},
    }
    shown = {head: cells for head, cells in columns.items() if cells}
    rows: list[list[object]] = [[name, *(cells.get(name, "") for cells in shown.values())] for name in names]
    if len(stage.scores) > 1:
        rows.append(["mean", mean_score(stage.scores)])
    rows += [[f"{name} (watched)", f"{before:.1f} -> {after:.1f}"] for name, (before, after) in stage.watched.items()]
    epochs = f"{stage.epochs} epoch{'s' * (stage.epochs > 1)}"
    title = f"After {stage.task}: {epochs}, loss {stage.loss:.3f}, {duration(stage.seconds)}"
    return table(["Task", *shown], rows, title)


def stage_name(stage: StageRecord, stages: Sequence[StageRecord]) -> str:
    """Stages that extend one task are told apart by their files."""
    if stage.checksums and sum(other.task == stage.task for other in stages) > 1:
        return f"{stage.task} ({next(iter(stage.checksums))})"
    return stage.task


def score_matrix(stages: Sequence[StageRecord], title: str | None = None) -> Table:
    names = list(stages[-1].scores)
    rows = [[stage_name(s, stages), *(s.scores.get(name, "") for name in names), mean_score(s.scores)] for s in stages]
    return table(["After", *names, "mean"], rows, title)


@contextmanager
def listening() -> Iterator[Listener]:
    """Shows events on standard error: a bar in a terminal, and a line now and then in a log."""
    progress = _Bar() if err.is_terminal else _Log()

    def listener(event: Event) -> None:
        if isinstance(event, Progress):
            progress.show(event)
        elif isinstance(event, Note):
            say(event.text)
        else:
            err.print("", stage_table(event.stage), "")

    try:
        yield listener
    finally:
        progress.close()


class _Log:
    """Estimates the time left from the pace since an activity's first event."""

    def __init__(self) -> None:
        self._first = self._last = Progress("", 0, 0)
        self._began = self._shown = time.monotonic()

    def show(self, event: Progress) -> None:
        status = self._status(event)
        if time.monotonic() - self._shown >= _SECONDS_BETWEEN_LOG_LINES:
            self._shown = time.monotonic()
            say(f"{event.activity}: {status}")

    def close(self) -> None:
        pass

    def _status(self, event: Progress) -> str:
        if (event.activity, event.total) != (self._last.activity, self._last.total) or event.done < self._last.done:
            self._first, self._began = event, time.monotonic()
        self._last, parts = event, [f"{event.done:,} of {event.total:,}"]
        if event.loss is not None:
            parts.append(f"loss {event.loss:.3f}")
        done, elapsed = event.done - self._first.done, time.monotonic() - self._began
        # The first few of a batch of samples say little about the rest.
        if done and (event.loss is not None or done >= event.total / 5 or elapsed > _SECONDS_BETWEEN_LOG_LINES):
            parts.append(f"{duration(elapsed / done * (event.total - event.done))} left")
        return ", ".join(parts)


class _Bar(_Log):
    def __init__(self) -> None:
        super().__init__()
        activity, status = (bars.TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("what", "status"))
        self._bars = bars.Progress(
            activity,
            bars.BarColumn(20),
            status,
            console=err,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        self._task = self._bars.add_task("", what="", status="")

    def show(self, event: Progress) -> None:
        what, status = visible(event.activity), self._status(event)
        self._bars.update(self._task, completed=event.done, total=event.total, what=what, status=status)
        if event.done < event.total:
            self._bars.start()
        else:
            self.close()

    def close(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()


def _cell(value: object) -> str:
    if value is None:
        return "n/a"
    return (
        f"{value:.1f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else visible(str(value))
    )
