"""Each run with its data read: the stages that it will go through."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.experiments.blurring import blurred
from askfirst.experiments.definition import Experiment, TaskOptions, located
from askfirst.experiments.grid import Cell, TaskChoice
from askfirst.experiments.results import Stream, run_name
from askfirst.experiments.scales import OF_THE_METHOD
from askfirst.experiments.variants import variant_of
from askfirst.method.recipes import recipe_for
from askfirst.settings import Settings
from askfirst.tasks import MissingQuestionError, Task, digest, load_task
from askfirst.tasks.benchmarks import benchmark_named


@dataclass(frozen=True)
class Part:
    """The subset of a task that is learned, with the digests of its two splits."""

    task: Task
    train: str
    test: str

    @classmethod
    def of(cls, task: Task) -> "Part":
        return cls(task, digest(task.train), digest(task.test))


@dataclass(frozen=True)
class Step:
    """One stage. Its settings are the run's, with its task's own limits."""

    parts: tuple[Part, ...]
    settings: Settings

    @property
    def tasks(self) -> list[Task]:
        return [part.task for part in self.parts]

    @property
    def name(self) -> str:
        return "+".join(task.name for task in self.tasks)


@dataclass(frozen=True)
class Plan:
    """`swept` spells out the settings in which the grid's runs differ, beyond those of the method."""

    steps: tuple[Step, ...]
    stream: Stream
    swept: tuple[str, ...] = ()

    @property
    def settings(self) -> Settings:
        return self.steps[-1].settings

    @property
    def parts(self) -> list[Part]:
        return [part for step in self.steps for part in step.parts]

    @property
    def name(self) -> str:
        return run_name([(step.name, step.settings) for step in self.steps], self.stream)

    def __str__(self) -> str:
        order, settings = " > ".join(step.name for step in self.steps), self.settings
        variant = variant_of(settings)
        auto = "γ auto" if variant.gamma is not None and settings.gamma is None else ""
        details = ", ".join(filter(None, [*self.swept, auto, f"seed {settings.seed}", str(self.stream)]))
        return f"{variant} on {order} ({details})"


def make_plans(experiment: Experiment, cells: Sequence[Cell], data_dir: Path | None, listener: Listener) -> list[Plan]:
    """Read every task once, so that bad data is refused before the first stage."""

    @cache
    def whole(written: str, source: str, options: TaskOptions) -> Task:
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
            if not task.dev:
                raise InputError(
                    f'{task.name} has no dev examples. Use split = "test", or make its source a TOML file of its own '
                    'with lines such as train = "tickets.csv" and dev = "dev.csv".'
                )
            task = replace(task, test=task.dev)
        if not task.test:
            raise InputError(f"{task.name} has no test examples to be scored on. Give it a test file, or more rows.")
        task.split("train")
        for note in task.notes:
            listener(Note(note))
        return task

    @cache
    def part(choice: TaskChoice, seed: int) -> Part:
        task = whole(choice.written, choice.source, choice.options)
        return Part.of(task.subset(choice.limit, choice.test_limit, seed))

    def step(settings: Settings, choices: Sequence[TaskChoice]) -> Step:
        limits = {"limit": choices[0].limit, "test_limit": choices[0].test_limit}
        return Step(tuple(part(choice, settings.seed) for choice in choices), settings.updated(limits))

    named = [name for name in Settings.model_fields if name not in {*OF_THE_METHOD, "seed"}]
    varying, plans = [name for name in named if len({getattr(cell.settings, name) for cell in cells}) > 1], []
    for cell in cells:
        groups = [cell.tasks] if recipe_for(cell.settings).joint else [(choice,) for choice in cell.tasks]
        with located(cell.place):
            swept = tuple(f"{name}={getattr(cell.settings, name)}" for name in varying)
            plan = _blurred(Plan(tuple(step(cell.settings, group) for group in groups), experiment.stream, swept))
            names = [part.task.name for part in plan.parts]
            if len(set(names)) < len(names):
                raise InputError(f"The order {', '.join(names)} has one task twice. Name each copy under [tasks].")
        plans.append(plan)
    return plans


def _blurred(plan: Plan) -> Plan:
    if not plan.stream.blur or len(plan.steps) == 1:
        return plan
    chunks = blurred([part.task for part in plan.parts], plan.stream.blur, plan.settings.seed)
    steps = [Step((Part.of(chunk),), step.settings) for chunk, step in zip(chunks, plan.steps, strict=True)]
    return replace(plan, steps=tuple(steps))
