"""Score the predictions that runs have kept by another metric. No model is loaded."""

from collections.abc import Sequence
from pathlib import Path

from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.experiments import results
from askfirst.experiments.plans import Plan
from askfirst.experiments.results import Predictions, Run
from askfirst.tasks import score
from askfirst.tasks.metrics import metric_named


def rescore_runs(plans: Sequence[Plan], out: Path, metric: str, listener: Listener = ignore) -> list[Run]:
    """Add the scores to each run's result in `out`, beside those by the tasks' own metrics."""
    metric, runs = metric_named(metric), []
    for plan in plans:
        run, kept = results.load(out, plan.name, Run), results.load(out, plan.name, Predictions)
        if run is None or kept is None:
            continue
        if kept.tests != {part.task.name: part.test for part in plan.parts}:
            raise InputError(
                f"The test data has changed since {plan} answered it. Put the old data back, or run it again."
            )
        tasks = {part.task.name: part.task for part in plan.parts}
        run.rescored[metric] = [
            {
                task: score(metric, answers, tasks[task].test, benchmark=tasks[task].is_benchmark)
                for task, answers in stage.final.items()
            }
            for stage in kept.stages
        ]
        results.save(out, plan.name, run)
        runs.append(run)
    if not runs:
        raise InputError(f"{out} holds no predictions of these runs. Give the --scale and options that made it.")
    if len(runs) < len(plans):
        listener(Note(f"{len(plans) - len(runs)} of the {len(plans)} runs have no predictions in {out}."))
    return runs
