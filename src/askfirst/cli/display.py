"""Terminal output. Results go to `out`; progress and notes go to standard error."""

import json
import math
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
from askfirst.records import REBASE, StageRecord, duration, mean_score

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SECONDS_BETWEEN_LOG_LINES = 30


def visible(text: str) -> str:
    """Spell out control characters, so that a user's text cannot move the cursor or reorder a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    err.print(visible(text), soft_wrap=True)


def print_json(value: object) -> None:
    print(json_text(value))


def json_text(value: object, *, ensure_ascii: bool = True) -> str:
    """`value` as strict JSON, which has no NaN or Infinity: they become null."""
    finite = json.loads(json.dumps(value, default=str), parse_constant=lambda name: None)
    return json.dumps(finite, ensure_ascii=ensure_ascii)


def table(columns: Sequence[str], rows: Iterable[Iterable[object]], title: str | None = None) -> Table:
    """A table for the terminal. Cells are plain text, a float is shown as a score, and None as "n/a"."""
    heads = (Column(Text(visible(name)), overflow="fold") for name in columns)
    caption = Text(visible(title), style="bold") if title else None
    result = Table(*heads, box=box.SIMPLE_HEAD, show_edge=False, title=caption, title_justify="left")
    result.collapse_padding, result.pad_edge = True, False
    result.show_header, result.min_width = any(columns), min(len(title or ""), 78)
    for row in rows:
        result.add_row(*(Text(_cell(cell)) for cell in row))
    return result


def stage_table(stage: StageRecord) -> Table:
    names = list(dict.fromkeys([*stage.scores, *stage.replay, *stage.retention]))
    replay, retention = stage.replay.items(), stage.retention.items()
    columns: dict[str, dict[str, object]] = {
        "Score": {**stage.scores},
        "Weights alone": {**stage.weights_alone},
        "Agreement" if stage.task == REBASE else "Est. retention": {name: found.estimate for name, found in retention},
        "Memory's retention": {**stage.memory_retention},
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
    training = f"{epochs}, loss {stage.loss:.3f}" if stage.epochs else "no training"
    title = f"After {stage.task}: {training}, {duration(stage.seconds)}"
    return table(["Task", *shown], rows, title)


def stage_name(stage: StageRecord, stages: Sequence[StageRecord]) -> str:
    """A stage's name in a table: its task, with its file if several stages taught that task."""
    if stage.checksums and sum(other.task == stage.task for other in stages) > 1:
        return f"{stage.task} ({next(iter(stage.checksums))})"
    return stage.task


def score_matrix(stages: Sequence[StageRecord], title: str | None = None) -> Table:
    names = list(stages[-1].scores)
    rows = [[stage_name(s, stages), *(s.scores.get(name, "") for name in names), mean_score(s.scores)] for s in stages]
    return table(["After", *names, "mean"], rows, title)


@contextmanager
def listening() -> Iterator[Listener]:
    """Give a listener that shows the library's progress, notes and finished stages on standard error."""
    progress = _ProgressDisplay()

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


class _ProgressDisplay:
    """The progress of one activity at a time: a bar in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(20),
            bars.TextColumn("{task.fields[status]}"),
            console=err,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            # Rich's own window of 30 seconds would give no estimate for slower steps.
            speed_estimate_period=math.inf,
        )
        self._bar.add_task("", status="")
        self._logged = time.monotonic()

    def show(self, event: Progress) -> None:
        (task,), activity = self._bar.tasks, visible(event.activity)
        if (activity, event.total) != (task.description, task.total) or event.done < task.completed:
            self._bar.reset(task.id, description=activity, total=event.total)
        self._bar.update(task.id, completed=event.done)
        status = f"{event.done:,} of {event.total:,}"
        if event.loss is not None:
            status += f", loss {event.loss:.3f}"
        # The first few of a batch of samples say little about the rest.
        steady = event.loss is not None or task.percentage >= 20 or (task.elapsed or 0) > _SECONDS_BETWEEN_LOG_LINES
        if event.stage_seconds_left:
            status += f", {duration(event.stage_seconds_left)} left in this stage"
        elif steady and task.time_remaining:
            status += f", {duration(task.time_remaining)} left"
        self._bar.update(task.id, status=status)
        if task.finished:
            self.close()
        elif err.is_terminal:
            self._bar.start()
        if not err.is_terminal and time.monotonic() - self._logged >= _SECONDS_BETWEEN_LOG_LINES:
            self._logged = time.monotonic()
            say(f"{activity}: {status}")

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return format(value, ".1f" if isinstance(value, float) else ",")
    return "n/a" if value is None else visible(str(value))
