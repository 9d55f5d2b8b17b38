"""Run a grid: every run through the cache and into its result files."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from askfirst.engine.hardware import choose_hardware, keep_freed_memory
from askfirst.engine.team import Team
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.experiments import results
from askfirst.experiments.cache import BusyError, StageCache
from askfirst.experiments.chain import Bench, Chain
from askfirst.experiments.commit import current_commit
from askfirst.experiments.definition import Experiment
from askfirst.experiments.grid import Cell
from askfirst.experiments.keys import Keys
from askfirst.experiments.plans import Plan, make_plans
from askfirst.experiments.results import Predictions, Run, Samples
from askfirst.experiments.untrained import cached_untrained, score_untrained
from askfirst.method.student import Runtime
from askfirst.store.files import writing_to
from askfirst.store.folder import ModelFolder

_WAIT_SECONDS = 1.0


@dataclass(frozen=True)
class Finished:
    """`failures` has a description and a cause for each run that did not finish."""

    runs: list[Run]
    failures: list[tuple[str, str]] = field(default_factory=list)


class Runner:
    """Making one reads the data and checks the base, so all that can be refused early is."""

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
        self.bench = Bench(
            cache or StageCache(),
            keys,
            Runtime(hardware, Team(), trust_remote_code),
            listener,
            current_commit(),
            guard or experiment.guard,
            experiment.score_each_epoch,
        )
        plans = make_plans(experiment, cells, data_dir, listener)
        _check_names(plans)
        self.chains = [Chain(keys.pinned(plan), self.bench) for plan in plans]

    def run(self, out: Path, *, untrained: bool = True) -> Finished:
        """Each run's files are written into `out` as soon as it ends. The untrained model is scored last."""
        if ModelFolder.is_at(out):
            raise InputError(f"{out} holds a model. Choose another folder for --out.")
        with writing_to(out):
            out.mkdir(parents=True, exist_ok=True)
        keep_freed_memory()
        self.bench.listener(Note(f"Running on {self.bench.runtime}."))
        runs: dict[Chain, Run] = {}
        broken: dict[str, Exception] = {}

        def learn(chain: Chain) -> None:
            # A stage that failed would fail again in each run that shares it, perhaps after hours.
            if known := next((broken[entry.key] for entry in chain.entries if entry.key in broken), None):
                raise known
            try:
                chain.complete()
            except BusyError:
                raise
            except Exception as error:
                # The frames hold the model, which the next run needs the memory of.
                traceback.clear_frames(error.__traceback__)
                broken[chain.at.key if chain.at else ""] = error
                raise
            runs[chain] = self._save(chain, out)

        def add_untrained(chain: Chain) -> None:
            score_untrained(chain.plan, self.bench)
            runs[chain] = self._save(chain, out)

        failures = self._each(self.chains, learn, announce=True)
        if untrained and runs:
            self.bench.listener(Note("Scoring the untrained model."))
            failures += self._each(list(runs), add_untrained, announce=False)
        self.bench.cache.prune()
        return Finished([runs[chain] for chain in self.chains if chain in runs], failures)

    def _each(self, chains: list[Chain], work: Callable[[Chain], None], announce: bool) -> list[tuple[str, str]]:
        """Pass over what other workers are doing, and come back to it until it is done, by them or by us."""
        failures, listener, told = [], self.bench.listener, False
        while chains:
            waiting = []
            for chain in chains:
                if announce:
                    listener(Note(f"Run {self.chains.index(chain) + 1} of {len(self.chains)}: {chain.plan}"))
                try:
                    work(chain)
                except BusyError:
                    waiting.append(chain)
                except Exception as error:
                    failures.append((str(chain.plan), _cause(error)))
                    listener(Note(f"{chain.plan} failed: {_cause(error)}"))
            if waiting and not told:
                listener(Note(f"Other workers are busy with {len(waiting)} of the runs. Joining in as they allow."))
            if waiting == chains:
                time.sleep(_WAIT_SECONDS)
            chains, announce, told = waiting, False, True
        return failures

    def _save(self, chain: Chain, out: Path) -> Run:
        plan = chain.plan
        stages, untrained = [chain.stage(index) for index in range(len(plan.steps))], cached_untrained(plan, self.bench)
        run = Run(
            settings=results.portable(plan.settings),
            order=[part.task.name for part in plan.parts],
            stream=plan.stream,
            metrics={part.task.name: part.task.metric for part in plan.parts},
            commits=list(dict.fromkeys(stage.commit for stage in stages if stage.commit)),
            plugins=list(self._plugins),
            untrained={name: found.score for name, found in untrained.items()},
            stages=[results.without_paths(stage.record) for stage in stages],
        )
        predictions = Predictions(
            tests={part.task.name: part.test for part in plan.parts},
            untrained={name: found.answers for name, found in untrained.items()},
            stages=[stage.answers for stage in stages],
        )
        with suppress(InputError):
            before, answered = results.load(out, run.name, Run), results.load(out, run.name, Predictions)
            if before and answered and _answers(answered) == _answers(predictions):
                run.rescored = before.rescored
        samples = Samples(samples=[sample for stage in stages for sample in stage.samples])
        results.save(out, run.name, predictions, samples, run)
        return run


def _answers(predictions: Predictions) -> object:
    return predictions.tests, [stage.final for stage in predictions.stages]


def _check_names(plans: Sequence[Plan]) -> None:
    named: dict[str, Plan] = {}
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
