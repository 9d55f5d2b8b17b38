"""Each run with its data read: the stages that it will go through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from askfirst.data import MissingQuestionError, Task, digest, load_task
from askfirst.data.benchmarks import benchmark_named
from askfirst.data.holdout import hold_out
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.methods.recipes import recipe_for
from askfirst.records.settings import Settings
from askfirst.research.experiments.blurring import blurred
from askfirst.research.experiments.definition import Experiment, TaskTable, located
from askfirst.research.experiments.grid import Cell, TaskChoice
from askfirst.research.experiments.results import Stream, run_name
from askfirst.research.experiments.scales import OF_THE_METHOD
from askfirst.research.experiments.variants import variant_of
from askfirst.training.part import StagePlan


@dataclass(frozen=True)
class RunPlan:
    """One run's stages. `swept` spells out the settings in which the grid's runs differ, beyond those of the method."""

    stages: Sequence[StagePlan]
    stream: Stream
    swept: tuple[str, ...] = ()

    @property
    def settings(self) -> Settings:
        return self.stages[-1].settings

    @property
    def tasks(self) -> list[Task]:
        return self.tasks_before(len(self.stages))

    def tasks_before(self, number: int) -> list[Task]:
        return [task for stage in self.stages[:number] for task in stage.tasks]

    @property
    def test_digests(self) -> dict[str, str]:
        return {task.name: digest(task.test) for task in self.tasks}

    @property
    def name(self) -> str:
        return run_name([(stage.name, stage.settings) for stage in self.stages], self.stream)

    def __str__(self) -> str:
        order, settings = " > ".join(stage.name for stage in self.stages), self.settings
        variant = variant_of(settings)
        auto = "γ auto" if variant.gamma is not None and settings.gamma is None else ""
        details = ", ".join(filter(None, [*self.swept, auto, f"seed {settings.seed}", str(self.stream)]))
        return f"{variant} on {order} ({details})"


def make_plans(
    experiment: Experiment, cells: Sequence[Cell], data_dir: Path | None, listener: Listener
) -> list[RunPlan]:
    """Read every task once, so that bad data is refused before the first stage."""

    @cache
    def whole(written: str, source: str, options: TaskTable) -> Task:
        try:
            task = load_task(
                source if benchmark_named(source) else experiment.path.parent / Path(source).expanduser(),
                name=written if options.source else None,
                question=options.question,
                metric=options.metric,
                data_dir=data_dir,
            )
        except MissingQuestionError:
            raise InputError(
                f'{source} has no question column. Give it a question under [tasks."{written}"], or make its source '
                "a TOML file of its own, which can name the columns."
            ) from None
        if experiment.stream.split == "dev":
            task = _scored_on_dev(task)
        if not task.test:
            raise InputError(f"{task.name} has no test examples to be scored on. Give it a test file, or more rows.")
        task.split("train")
        for note in task.notes:
            listener(Note(note))
        return task

    @cache
    def subset(choice: TaskChoice, seed: int) -> Task:
        return whole(choice.written, choice.source, choice.options).subset(choice.limit, choice.test_limit, seed)

    def stages(cell: Cell) -> Iterator[StagePlan]:
        recipe, tasks = recipe_for(cell.settings), [subset(choice, cell.settings.seed) for choice in cell.tasks]
        names = [task.name for task in tasks]
        if len(set(names)) < len(names):
            raise InputError(f"The order {', '.join(names)} has one task twice. Name each copy under [tasks].")
        if experiment.stream.blur and len(recipe.groups(tasks)) > 1:
            tasks = blurred(tasks, experiment.stream.blur, cell.settings.seed)
        for number, (group, choice) in enumerate(zip(recipe.groups(tasks), cell.tasks, strict=False)):
            settings = cell.settings.updated({"limit": choice.limit, "test_limit": choice.test_limit})
            recipe.check(group)
            yield recipe.stage(group, settings, number)

    named = [name for name in Settings.model_fields if name not in {*OF_THE_METHOD, "seed"}]
    varying, plans = [name for name in named if len({getattr(cell.settings, name) for cell in cells}) > 1], []
    for cell in cells:
        with located(cell.place):
            swept = tuple(f"{name}={getattr(cell.settings, name)}" for name in varying)
            plans.append(RunPlan(list(stages(cell)), experiment.stream, swept))
    return plans


def _scored_on_dev(task: Task) -> Task:
    if task.dev:
        return replace(task, test=task.dev)
    train, held = hold_out(task.split("train"))
    if not held:
        raise InputError(f'{task.name} has no dev split, and too few rows to hold one out. Use split = "test".')
    note = f"{task.name} has no dev split, so {len(held):,} of its training rows are held out as one."
    return replace(task, train=train, test=held, notes=(*task.notes, note))
