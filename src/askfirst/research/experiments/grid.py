"""The runs that an experiment asks for at a scale, and narrowing them to some."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from askfirst.errors import InputError
from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records.settings import Settings
from askfirst.research.experiments.definition import Block, Experiment, TaskTable, check_settings, located
from askfirst.research.experiments.scales import Scale, scale_named
from askfirst.research.experiments.variants import Variant, variant_of

_LIMITS = ("limit", "test_limit")


@dataclass(frozen=True)
class TaskChoice:
    """A task as the experiment names it, and where and how much of it to read."""

    written: str
    source: str
    options: TaskTable
    limit: int | None
    test_limit: int | None


@dataclass(frozen=True)
class Cell:
    """One run to be made."""

    settings: Settings
    tasks: tuple[TaskChoice, ...]
    place: str


@dataclass(frozen=True)
class Narrowing:
    """A choice among a grid's runs. An empty field keeps all, as does one that has no effect on a run."""

    methods: Collection[str] = ()
    formats: Collection[str] = ()
    begins: Collection[str] = ()
    gammas: Collection[float] = ()
    orders: Collection[Sequence[str]] = ()


def expand(experiment: Experiment, scale: str, overrides: Mapping[str, Any] | None = None) -> list[Cell]:
    """Every run, in the order listed. `overrides` replace the file's settings, which replace the scale's."""
    chosen, overrides = scale_named(scale), dict(overrides or {})
    check_settings(overrides)
    cells: dict[tuple[object, ...], Cell] = {}
    for block in experiment.blocks:
        with located(block.place):
            for cell in _cells(experiment, block, chosen, overrides):
                variant = variant_of(cell.settings)
                # A variant shows `auto` as 0.2, though it replays more for a small task.
                gamma = None if variant.gamma is None else cell.settings.gamma
                others = cell.settings.model_copy(update={"begin": None, "gamma": gamma})
                cells.setdefault((variant, others, cell.tasks), cell)
    return list(cells.values())


def narrow(cells: Sequence[Cell], only: Narrowing) -> list[Cell]:
    choices: list[tuple[str, Collection[Any], Callable[[Variant], object]]] = [
        ("method", only.methods, lambda variant: variant.method),
        ("format", only.formats, lambda variant: variant.format),
        ("begin", only.begins, lambda variant: variant.begin),
        ("gamma", only.gammas, lambda variant: variant.gamma),
    ]
    kept = list(cells)
    for name, wanted, read in choices:
        _check_present(name, wanted, [read(variant_of(cell.settings)) for cell in cells])
        kept = [cell for cell in kept if not wanted or read(variant_of(cell.settings)) in {None, *wanted}]
    if only.orders:
        for order in only.orders:
            if not any(_follows(cell, order) for cell in cells):
                _check_present("order", [",".join(order)], [",".join(_order(cell)) for cell in cells])
        kept = [cell for cell in kept if any(_follows(cell, order) for order in only.orders)]
    if not kept:
        raise InputError("No run of this experiment has all of those choices together. Leave one of them out.")
    return kept


def _cells(experiment: Experiment, block: Block, scale: Scale, overrides: dict[str, Any]) -> list[Cell]:
    given = block.settings | overrides
    axes = {name: values if isinstance(values, list) else [values] for name, values in (scale.settings | given).items()}
    cells = []
    for values in product(*axes.values()):
        settings = Settings().updated(dict(zip(axes, values, strict=True)))
        places = {
            name: (Path() if name in overrides else experiment.path.parent) / getattr(settings, name)
            for name in ("base", "encoder")
        }
        folders = {name: str(place.resolve()) for name, place in places.items() if place.is_dir()}
        settings = with_format(settings.updated(folders))
        for order in block.orders:
            tasks = []
            for written in order:
                options = experiment.tasks.get(written, TaskTable())
                source = options.source or scale.instead.get(written, written)
                limits = settings.model_dump(include=set(_LIMITS))
                limits |= {name: size for name, size in scale.tasks.get(source, {}).items() if name not in given}
                limits |= options.model_dump(include=set(_LIMITS) - overrides.keys(), exclude_none=True)
                tasks.append(TaskChoice(written, source, options, **limits))
            cells.append(Cell(settings, tuple(tasks), block.place))
    return cells


def _order(cell: Cell) -> list[str]:
    return [task.written for task in cell.tasks]


def _follows(cell: Cell, order: Sequence[str]) -> bool:
    """Whether the run has this order. Tasks that are learned all at once belong with every order of them."""
    return sorted(_order(cell)) == sorted(order) if recipe_for(cell.settings).joint else _order(cell) == list(order)


def _check_present(name: str, wanted: Collection[object], present: Sequence[object]) -> None:
    known = dict.fromkeys(str(value) for value in present if value is not None)
    for value in wanted:
        if value not in present:
            remedy = f"Its runs have {', '.join(known)}." if known else f"Leave --{name} out."
            raise InputError(f"No run of this experiment has --{name} {value}. {remedy}")
