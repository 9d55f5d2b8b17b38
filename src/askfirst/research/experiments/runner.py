"""Run a grid: every run through the cache and into its result files."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.learning.loop import Checks
from askfirst.lm.engine.hardware import Runtime, choose_hardware, keep_freed_memory
from askfirst.lm.engine.processes import Processes
from askfirst.research.experiments import results
from askfirst.research.experiments.cache import BusyError, StageCache
from askfirst.research.experiments.cached_run import CachedRun, Shared
from askfirst.research.experiments.commit import current_commit
from askfirst.research.experiments.definition import Experiment
from askfirst.research.experiments.grid import Cell
from askfirst.research.experiments.keys import Keys
from askfirst.research.experiments.plans import RunPlan, make_plans
from askfirst.research.experiments.results import Predictions, Run, Samples
from askfirst.research.experiments.untrained import cached_untrained, score_untrained
from askfirst.store.files import writing_to
from askfirst.store.folder import ModelFolder

_WAIT_SECONDS = 1.0


@dataclass(frozen=True)
class Finished:
    """The runs that finished, and a description and a cause for each that did not."""

    runs: list[Run]
    failures: list[tuple[str, str]] = field(default_factory=list)


class Runner:
    """A grid that is ready to run. Making one reads the data and checks the base, to refuse early all that it can."""

    def __init__(
        self,
        experiment: Experiment,
        cells: Sequence[Cell],
        *,
        cache: StageCache | None = None,
        guard: bool = False,
        device: str = "auto",
        precision: str = "auto",
        trust_remote_code: bool = False,
        data_dir: Path | None = None,
        listener: Listener = ignore,
    ) -> None:
        hardware, self._plugins = choose_hardware(device, precision), experiment.plugins
        keys = Keys(hardware, experiment.plugins, trust_remote_code)
        checks = Checks(guard=guard or experiment.guard, each_epoch=experiment.score_each_epoch)
        runtime = Runtime(hardware, Processes(), trust_remote_code)
        self.shared = Shared(cache or StageCache(), keys, runtime, checks, listener, current_commit())
        plans = make_plans(experiment, cells, data_dir, listener)
        _check_names(plans)
        self.runs = [CachedRun(keys.pinned(plan), self.shared) for plan in plans]

    def run(self, out: Path, *, untrained: bool = True) -> Finished:
        """Each run's files are written into `out` as soon as it ends. The untrained model is scored last."""
        if ModelFolder.is_at(out):
            raise InputError(f"{out} holds a model. Choose another folder for --out.")
        with writing_to(out):
            out.mkdir(parents=True, exist_ok=True)
        saved = results.saved_names(out)
        names = {cached: saved.get(cached.plan.name, cached.plan.name) for cached in self.runs}
        for cached in self.runs:
            if _replaces_other_examples(cached.plan, out, names[cached]):
                advice = "To keep both, stop and choose another --out."
                self.shared.listener(Note(f"{cached.plan} will replace a run in {out} on other examples. {advice}"))
        keep_freed_memory()
        self.shared.listener(Note(f"Running on {self.shared.runtime}."))
        results_of: dict[CachedRun, Run] = {}
        broken: dict[str, Exception] = {}

        def learn(cached: CachedRun) -> None:
            # A stage that failed would fail again in each run that shares it, perhaps after hours.
            if known := next((broken[entry.key] for entry in cached.entries if entry.key in broken), None):
                raise known
            try:
                cached.complete()
            except BusyError:
                raise
            except Exception as error:
                # The frames hold the model, which the next run needs the memory of.
                traceback.clear_frames(error.__traceback__)
                broken[cached.at.key if cached.at else ""] = error
                raise
            results_of[cached] = self._save(cached, out, names[cached])

        def add_untrained(cached: CachedRun) -> None:
            score_untrained(cached.plan, self.shared)
            results_of[cached] = self._save(cached, out, names[cached])

        failures = self._each(self.runs, learn, announce=True)
        if untrained and results_of:
            self.shared.listener(Note("Scoring the untrained model."))
            failures += self._each(list(results_of), add_untrained, announce=False)
        self.shared.cache.prune()
        return Finished([results_of[cached] for cached in self.runs if cached in results_of], failures)

    def _each(self, runs: list[CachedRun], work: Callable[[CachedRun], None], announce: bool) -> list[tuple[str, str]]:
        """Pass over what other workers are doing, and come back to it until it is done, by them or by us."""
        failures, listener, told = [], self.shared.listener, False
        while runs:
            waiting = []
            for cached in runs:
                if announce:
                    listener(Note(f"Run {self.runs.index(cached) + 1} of {len(self.runs)}: {cached.plan}"))
                try:
                    work(cached)
                except BusyError:
                    waiting.append(cached)
                except Exception as error:
                    failures.append((str(cached.plan), _cause(error)))
                    listener(Note(f"{cached.plan} failed: {_cause(error)}"))
            if waiting and not told:
                listener(Note(f"Other workers are busy with {len(waiting)} of the runs. Joining in as they allow."))
            if waiting == runs:
                time.sleep(_WAIT_SECONDS)
            runs, announce, told = waiting, False, True
        return failures

    def _save(self, cached: CachedRun, out: Path, name: str) -> Run:
        plan = cached.plan
        stages = [cached.stage(index) for index in range(len(plan.stages))]
        untrained = cached_untrained(plan, self.shared)
        run = Run(
            settings=results.portable(plan.settings),
            order=[task.name for task in plan.tasks],
            stream=plan.stream,
            metrics={task.name: task.metric for task in plan.tasks},
            commits=list(dict.fromkeys(stage.training.commit for stage in stages if stage.training.commit)),
            plugins=list(self._plugins),
            untrained={name: found.score for name, found in untrained.items()},
            stages=[results.without_paths(stage.record) for stage in stages],
        )
        predictions = Predictions(
            tests=plan.test_digests,
            untrained={name: found.answers for name, found in untrained.items()},
            stages=[stage.answers for stage in stages],
        )
        with suppress(InputError):
            before, answered = results.load(out, name, Run), results.load(out, name, Predictions)
            if before and answered and _answers(answered) == _answers(predictions):
                run.rescored = before.rescored
        samples = Samples(samples=[sample for stage in stages for sample in stage.training.samples])
        results.save(out, name, predictions, samples, run)
        return run


def _replaces_other_examples(plan: RunPlan, out: Path, name: str) -> bool:
    with suppress(InputError):
        if before := results.load(out, name, Run):
            return [stage.digests for stage in before.stages] != [list(stage.digests) for stage in plan.stages]
    return False


def _answers(predictions: Predictions) -> object:
    return predictions.tests, [stage.final for stage in predictions.stages]


def _check_names(plans: Sequence[RunPlan]) -> None:
    named: dict[str, RunPlan] = {}
    for plan in plans:
        if named.setdefault(plan.name, plan) is not plan:
            raise InputError(
                f"Two runs of {plan} would be saved under one name, which tells apart neither two base folders of the "
                "same name nor settings that change no result. Rename one folder, or give such a setting one value."
            )


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (at {frame.filename}, line {frame.lineno})"
