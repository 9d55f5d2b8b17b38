"""A model folder's history as a run, so that it can be reported beside an experiment's."""

from collections import Counter
from pathlib import Path

from askfirst.errors import InputError
from askfirst.records.relabel import current_answer
from askfirst.research.experiments.commit import stated_commit
from askfirst.research.experiments.results import Reading, Run, portable, without_paths
from askfirst.store.folder import ModelFolder

_PROBES_OF_A_TASK = 8


def run_of_model(path: Path) -> tuple[Run, list[Reading]]:
    """The run, with the model's probes as its samples, since a model keeps none of its replay."""
    folder = ModelFolder(path)
    history, probes = folder.read(lambda: (folder.history(), folder.probes()))
    if not history.stages:
        raise InputError(f"{path} has learned nothing, so there is nothing to report. Run `askfirst learn` first.")
    stages = [stage for stage in history.stages if stage.tasks or stage.epochs]
    # Forgetting trains nothing, but may change the scores.
    if history.stages[-1].scores != stages[-1].scores:
        stages.append(history.stages[-1])
    run = Run(
        settings=portable(history.settings),
        order=[task for stage in history.stages for task in stage.tasks],
        metrics={task.name: task.metric for task in history.tasks},
        # The code that is running now need not be the code that trained the model.
        commits=list(filter(None, [stated_commit()])),
        stages=list(map(without_paths, stages)),
    )
    readings = []
    for task, made in probes.items():
        # One probe of each answer comes before a second of any.
        seen: Counter[str] = Counter()
        ranked = []
        for probe in made:
            if (answer := current_answer(probe.answer, history.task(task))) is not None:
                ranked.append((seen[answer], probe.model_copy(update={"answer": answer})))
                seen[answer] += 1
        first = sorted(ranked, key=lambda pair: pair[0])[:_PROBES_OF_A_TASK]
        readings += [Reading(when="probe", task=task, **probe.model_dump()) for _, probe in first]
    return run, readings
