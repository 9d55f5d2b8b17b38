"""The researcher's commands: `experiment` and `report`."""

import tomllib
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from askfirst.cli import display, options
from askfirst.cli.display import listening, say, table
from askfirst.errors import InputError
from askfirst.records import duration, mean_score
from askfirst.records.settings import BOOKKEEPING, Settings
from askfirst.research.experiments.cache import DEFAULT_GIGABYTES, StageCache

if TYPE_CHECKING:
    from askfirst.research.experiments.estimate import Estimate
    from askfirst.research.experiments.results import Run

_ONLY = "Narrowing the grid (each may be repeated)"
_CACHE = "The stage cache"


def experiment(
    name: Annotated[
        str,
        Argument(
            metavar="NAME_OR_FILE",
            help="A TOML file, or headline, full-size, table2 to table5, figure3, plus, ablation, long-stream, "
            "intents, standard-4, standard-15 or blurred.",
        ),
    ],
    out: Annotated[Path | None, Option(help="The folder for the results. Needed for a real run.")] = None,
    scale: Annotated[str, Option(help="smoke, small or paper.")] = "small",
    base: Annotated[str | None, Option(help="A hub name or a folder. Default: the scale's.")] = None,
    seed: Annotated[list[int] | None, Option(help="Run with this seed instead of the file's. Repeatable.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting in every run. Repeatable.")
    ] = None,
    guard: Annotated[bool, Option("--guard", help="Also estimate retention from probes, as `learn` does.")] = False,
    untrained: Annotated[bool, Option(help="Score the untrained model after the runs.")] = True,
    dry_run: Annotated[bool, Option("--dry-run", help="List the stages to train, with their time and disk.")] = False,
    show: Annotated[bool, Option("--show", help="Print the experiment's file, to copy and edit.")] = False,
    rescore: Annotated[
        str | None, Option(metavar="METRIC", help="Train nothing: score the predictions in --out by this metric.")
    ] = None,
    method: Annotated[list[str] | None, Option(help="Only this method.", rich_help_panel=_ONLY)] = None,
    format: Annotated[list[str] | None, Option(help="Only this format.", rich_help_panel=_ONLY)] = None,
    begin: Annotated[list[str] | None, Option(help="Only task or gen.", rich_help_panel=_ONLY)] = None,
    gamma: Annotated[
        list[float] | None, Option(help="Only this share; auto counts as 0.2.", rich_help_panel=_ONLY)
    ] = None,
    order: Annotated[list[str] | None, Option(help="Only this order, as srl,woz,sst.", rich_help_panel=_ONLY)] = None,
    cache: Annotated[
        Path | None, Option(help="Default: $ASKFIRST_CACHE, or your user's cache folder.", rich_help_panel=_CACHE)
    ] = None,
    cache_gb: Annotated[
        float, Option(min=0, envvar="ASKFIRST_CACHE_GB", help="The size that it is pruned to.", rich_help_panel=_CACHE)
    ] = DEFAULT_GIGABYTES,
    plugins: options.Plugins = None,
    data_dir: options.DataDir = None,
    *,
    hardware: options.Hardware,
) -> None:
    """Run a grid of methods and task orders, training no stage twice."""
    from askfirst.research.experiments.definition import find_experiment, read_experiment
    from askfirst.research.experiments.grid import Narrowing, expand, narrow

    if show:
        print(find_experiment(name).read_text(encoding="utf-8", errors="replace"), end="")
        return
    if dry_run and rescore:
        raise InputError("--rescore trains nothing, so it has no --dry-run. Leave one of them out.")
    if out is None and not dry_run:
        raise InputError("There is no folder for the results. Give one with --out.")
    chosen = read_experiment(name, plugins or ())
    overrides = dict(map(_change, changes or ())) | ({"base": base} if base else {}) | ({"seed": seed} if seed else {})
    orders = [[task.strip() for task in tasks.split(",")] for tasks in order or ()]
    only = Narrowing(method or (), format or (), begin or (), gamma or (), orders)
    cells = narrow(expand(chosen, scale, overrides), only)

    with listening() as listener:
        if rescore and out:
            from askfirst.research.experiments.plans import make_plans
            from askfirst.research.experiments.rescore import rescore_runs

            _print_runs(rescore_runs(make_plans(chosen, cells, data_dir, listener), out, rescore, listener), rescore)
            return

        from askfirst.research.experiments.estimate import estimate
        from askfirst.research.experiments.runner import Runner

        stages = StageCache(cache, cache_gb)
        runner = Runner(chosen, cells, cache=stages, guard=guard, data_dir=data_dir, listener=listener, **hardware)
        if dry_run or out is None:
            _print_settings([stage.settings for run in runner.runs for stage in run.plan.stages])
            _print_estimate(estimate(runner), len(cells), cache_gb)
            return
        try:
            finished = runner.run(out, untrained=untrained)
        except KeyboardInterrupt:
            say("Interrupted. Every finished stage is cached, and the same command goes on from the last checkpoint.")
            raise
    if finished.runs:
        _print_runs(finished.runs)
        say(f"The results are in {out}. For tables and plots: askfirst report {out}")
    for run, cause in finished.failures:
        say(f"Failed: {run}: {cause}")
    if finished.failures:
        raise Exit(1)


def report(
    source: Annotated[Path, Argument(metavar="MODEL_OR_DIR", help="A model, or a folder with results at any depth.")],
    out: Annotated[
        Path | None, Option(help="The page to write. Default: DIR/report.html, or MODEL-report.html beside a model.")
    ] = None,
) -> None:
    """Write one HTML page, and beside it the tables as Markdown, CSV and LaTeX and the plots as files."""
    from askfirst.research.report.writing import write_report

    written = write_report(source, out)
    display.out.print(display.visible(str(written.page)), soft_wrap=True)
    say(f"The tables and plots are in {written.files}.")


def _change(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text} has no value. Write it as KEY=VALUE, such as --set lr=1e-4.")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        parsed = value
    return key.strip().replace("-", "_"), parsed


def _print_runs(runs: Sequence["Run"], metric: str | None = None) -> None:
    from askfirst.data.metrics import metric_named
    from askfirst.research.report.study import studies

    for study in studies((run, ()) for run in runs):
        rows = []
        for result in study.results:
            scores = result.run.rescored[metric_named(metric)][-1] if metric else result.stages[-1].scores
            each = ", ".join(f"{task} {score:.1f}" for task, score in scores.items() if score is not None)
            rows.append([result.variant, result.seed, each, mean_score(scores)])
            if result.stages[-1].weights_alone and not metric:
                rows.append(["  its weights alone", "", "", result.final_of_weights])
        display.out.print(table(["Method", "Seed", f"Final {metric or 'scores'}", "Mean"], rows, study.title), "")


def _print_settings(stages: Sequence[Settings]) -> None:
    """Each setting with all the values that it takes in the grid."""
    values = {name: dict.fromkeys(getattr(one, name) for one in stages) for name in Settings.model_fields}
    rows = [
        (name, ", ".join("not set" if value is None else str(value) for value in own))
        for name, own in values.items()
        if name not in BOOKKEEPING
    ]
    display.out.print(table(["Setting", "Value"], rows), "")


def _print_estimate(found: "Estimate", runs: int, limit: float) -> None:
    rows = [
        ["" if place else run, stage.task, duration(stage.seconds), f"{stage.bytes / 1e6:,.0f} MB"]
        for run, stages in groupby(found.pending, lambda stage: stage.run)
        for place, stage in enumerate(stages)
    ]
    if rows:
        display.out.print(table(["Run", "Stage", "Time", "Disk"], rows))
    seconds, size = sum(stage.seconds for stage in found.pending), sum(stage.bytes for stage in found.pending)
    lines = [f"Runs: {runs}. Stages: {found.stages}, of which {found.distinct} differ and {len(rows)} need training."]
    if rows:
        lines += [
            f"Time: about {duration(seconds)}, without the guard, the label memory and the untrained model's scores.",
            f"Disk: {size / 1e9:,.1f} GB of weights, pruned to {limit:g} GB, "
            f"and up to {3 * max(stage.bytes for stage in found.pending) / 1e9:,.1f} GB for a checkpoint.",
        ]
    display.out.print("\n".join(lines), soft_wrap=True)
