"""Score the predictions that runs have kept by another metric. No model is loaded."""

from collections.abc import Sequence
from pathlib import Path

from askfirst.data import score
from askfirst.data.metrics import metric_named
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.research.experiments import results
from askfirst.research.experiments.plans import RunPlan
from askfirst.research.experiments.results import Predictions, Run


def rescore_runs(plans: Sequence[RunPlan], out: Path, metric: str, listener: Listener = ignore) -> list[Run]:
    """Add the scores to each run's result in `out`, beside those by the tasks' own metrics."""
    metric, saved, runs = metric_named(metric), results.saved_names(out), []
    for plan in plans:
        name = saved.get(plan.name, plan.name)
        run, answered = results.load(out, name, Run), results.load(out, name, Predictions)
        if run is None or answered is None:
            continue
        if answered.tests != plan.test_digests:
            raise InputError(
                f"The test data has changed since {plan} answered it. Put the old data back, or run it again."
            )
        tasks = {task.name: task for task in plan.tasks}
        run.rescored[metric] = [
            {
                task: score(metric, answers, tasks[task].test, benchmark=tasks[task].is_benchmark)
                for task, answers in stage.final.items()
            }
            for stage in answered.stages
        ]
        results.save(out, name, run)
        runs.append(run)
    if not runs:
        raise InputError(f"{out} holds no predictions of these runs. Give the --scale and options that made it.")
    if len(runs) < len(plans):
        listener(Note(f"{len(plans) - len(runs)} of the {len(plans)} runs have no predictions in {out}."))
    return runs
