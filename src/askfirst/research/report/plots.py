"""Plots, drawn without pyplot so that no display or global state is involved."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from askfirst.records import StageRecord, known_mean
from askfirst.research.experiments.published import DOMAINS
from askfirst.research.report import retention
from askfirst.research.report.run_tables import tasks_of
from askfirst.research.report.study import Result, grouped
from askfirst.research.report.table import text

# Text is never read as mathematics, and stays text in SVG so that a browser can show any script.
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "askfirst",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MARKERS, _ACROSS, _LONGEST_LABEL = "osD^vPX", 3, 40


@dataclass(frozen=True)
class Plot:
    """A finished plot. `files` maps each format, such as "svg", to the image in it."""

    name: str
    title: str
    files: dict[str, bytes]
    note: str = ""


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # These follow from users' task names, in a script that the font lacks or too long to lay out.
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied|Matplotlib currently does")
        yield


@_styled()
def heat_maps(results: Sequence[Result]) -> Plot:
    tasks, methods = tasks_of(results), grouped(results, lambda result: result.variant)
    tallest = max(len(result.stages) for result in results)
    size = (max(3.3, 1.3 + 0.5 * len(tasks)), 1.2 + 0.35 * tallest)
    figure, panels = _panels(len(methods), *size)
    for axes, (variant, same) in zip(panels, methods.items(), strict=True):
        stages: list[tuple[StageRecord, ...]] = list(zip(*(result.stages for result in same), strict=False))
        matrix = [[_mean(stage.scores.get(task) for stage in seeds) for task in tasks] for seeds in stages]
        axes.pcolormesh(matrix, cmap="Blues", vmin=-10, vmax=100, edgecolors="white")
        for row, scores in enumerate(matrix):
            for column, score in enumerate(scores):
                if not math.isnan(score):
                    colour = "white" if score > 55 else "black"
                    axes.text(column + 0.5, row + 0.5, f"{score:.1f}", ha="center", va="center", color=colour)
        rows = [_label("all at once" if len(seeds[0].tasks) > 1 else seeds[0].task) for seeds in stages]
        _name_ticks(axes, [at + 0.5 for at in range(len(tasks))], tasks)
        axes.set_yticks([at + 0.5 for at in range(len(rows))], rows)
        axes.set(title=_label(variant), ylim=(len(rows), len(rows) - tallest))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    note = "A row is a stage and a column a task. Seeds are averaged."
    return Plot("heat-map", "The score matrix", _images(figure), note)


@_styled()
def curves(results: Sequence[Result]) -> Plot:
    tasks, methods = tasks_of(results), grouped(results, lambda result: result.variant)
    stream = [stage.task for stage in max(results, key=lambda result: len(result.stages)).stages]
    by_epoch = any(stage.epoch_scores for result in results for stage in result.stages)
    (figure, panels), lines = _panels(len(tasks), 3.3, 2.6), {}
    for axes, task in zip(panels, tasks, strict=True):
        for number, (variant, same) in enumerate(methods.items()):
            points = _points(same, task)
            style: dict[str, Any] = {"color": f"C{number % 10}", "marker": _MARKERS[number % len(_MARKERS)], "ms": 3.5}
            if same[0].joint:
                # It has no stream, and is the level to compare the others with.
                points = dict.fromkeys([0.8, len(stream) + 0.2], list(points.values())[-1])
                style |= {"linestyle": "--", "marker": ""}
            else:
                points = _with_breaks(points, same[0], task)
            (lines[_label(variant)],) = axes.plot(list(points), list(points.values()), **style)
        _name_ticks(axes, range(1, len(stream) + 1), stream)
        axes.set(title=_label(f"{task} ({results[0].run.metrics[task]})"), ylim=(-3, 103))
        axes.set_xlim(0 if by_epoch else 0.7, len(stream) + 0.3)
        axes.grid(alpha=0.25)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(lines) / _ACROSS))
    columns = min(len(tasks), _ACROSS)
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=columns, frameon=False)
    title = "Each task over the stream" + (", after every epoch" if by_epoch else "")
    if by_epoch and results[0].order == DOMAINS:
        title = f"Figure 3: {title.lower()}"
    return Plot(
        "curves",
        title,
        _images(figure),
        "A tick marks the end of the stage that it names, and a line joins only scores on the same rows."
        + " Seeds are averaged." * (len(results) > len(methods)),
    )


def _with_breaks(points: dict[float, float], result: Result, task: str) -> dict[float, float]:
    """The curve with a gap wherever the test rows change, since a line would say that the scores can be compared."""
    covered = [stage.coverage.get(task) for stage in result.stages]
    changed = (at for at, (before, now) in enumerate(pairwise(covered), 1) if before and now and before != now)
    return dict(sorted((points | {at + 1e-3: math.nan for at in changed}).items()))


def _points(same: Sequence[Result], task: str) -> dict[float, float]:
    """The points of a task's curve: its mean score against the number of stages trained, which may be a fraction."""
    found = [
        (index + epoch / len(stage.epoch_scores or [None]), scores.get(task))
        for result in same
        for index, stage in enumerate(result.stages)
        for epoch, scores in enumerate(stage.epoch_scores or [stage.scores], 1)
    ]
    places = grouped(found, lambda point: point[0])
    return {at: _mean(score for _, score in places[at]) for at in sorted(places)}


@_styled()
def guard_scatter(pairs: Sequence[retention.Pair]) -> Plot:
    (figure, (axes,)), dots = _panels(1, 5.2, 3.6), {}
    for number, (task, same) in enumerate(grouped(pairs, lambda pair: pair.task).items()):
        estimates, true = retention.measured(same)
        dots[_label(task)] = axes.scatter(true, estimates, marker=_MARKERS[number % len(_MARKERS)], alpha=0.8)
    axes.plot([0, 100], [0, 100], "--", color="grey", linewidth=1)
    axes.set(xlabel="True retention", ylabel="Estimated retention")
    figure.legend(list(dots.values()), list(dots), loc="outside right upper", frameon=False)
    note = "On the dashed line the estimate is exact."
    return Plot("retention-plot", "Estimated and true retention", _images(figure), note)


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    across, down = min(count, _ACROSS), math.ceil(count / _ACROSS)
    figure = Figure((across * width, down * height), layout="constrained")
    return figure, [figure.add_subplot(down, across, number) for number in range(1, count + 1)]


def _images(figure: Figure) -> dict[str, bytes]:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.set_layout_engine("none")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"svg": svg.getvalue(), "pdf": pdf.getvalue()}


def _name_ticks(axes: Axes, places: Sequence[float], names: Sequence[str]) -> None:
    crowded = max(map(len, names)) * len(names) > 30
    axes.set_xticks(places, map(_label, names), rotation=30 if crowded else 0, ha="right" if crowded else "center")


def _mean(scores: Iterable[float | None]) -> float:
    """The mean of the known scores, or NaN, which is drawn as a gap."""
    return math.nan if (mean := known_mean(scores)) is None else mean


def _label(name: object) -> str:
    line = text(str(name))
    return line if len(line) <= _LONGEST_LABEL else f"{line[: _LONGEST_LABEL - 1]}…"
