"""An experiment's TOML file, checked before anything trains."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from askfirst.basics.toml_files import read_toml
from askfirst.errors import InputError, suggest
from askfirst.methods.plugins import load_plugins
from askfirst.records.settings import Settings
from askfirst.research.experiments.results import Stream

_BUNDLE = Path(__file__).with_name("bundled")
BUNDLED = {path.stem: path for path in sorted(_BUNDLE.glob("*.toml"))}

_Order = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]
_Checked = TypeVar("_Checked", bound=BaseModel)


class _TomlTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class TaskTable(_TomlTable):
    """One [tasks.NAME] table. `source` is a benchmark, a data file or a TOML file; without it, NAME is the source."""

    source: str | None = None
    question: str | None = None
    metric: str | None = None
    limit: int | None = Field(None, ge=1)
    test_limit: int | None = Field(None, ge=1)


class _Orders(_TomlTable):
    orders: list[_Order] = []


class _ExperimentFile(_Orders):
    plugins: list[str] = []
    guard: bool = False
    score_each_epoch: bool = False
    split: Literal["dev", "test"] = "test"
    blur: float = Field(0, ge=0, lt=1)
    settings: dict[str, Any] = {}
    tasks: dict[str, dict[str, Any]] = {}
    runs: list[dict[str, Any]] = Field(min_length=1)


@dataclass(frozen=True)
class Block:
    """One [[runs]] table, over [settings]. A setting given as a list takes each value in turn."""

    place: str
    settings: dict[str, Any]
    orders: list[list[str]]


@dataclass(frozen=True)
class Experiment:
    """An experiment as it was read. `plugins` are the checksums of the plug-ins that were loaded for it."""

    path: Path
    blocks: list[Block]
    tasks: dict[str, TaskTable]
    plugins: tuple[str, ...]
    guard: bool
    score_each_epoch: bool
    stream: Stream


def find_experiment(name_or_file: str | Path) -> Path:
    if str(name_or_file) in BUNDLED:
        return BUNDLED[str(name_or_file)]
    if not Path(name_or_file).is_file():
        raise InputError(
            f"{name_or_file} is neither a file nor a bundled experiment. {suggest(str(name_or_file), BUNDLED)}"
        )
    return Path(name_or_file)


def read_experiment(name_or_file: str | Path, more_plugins: Sequence[Path] = ()) -> Experiment:
    """Read a bundled experiment or a file, and run its plug-ins."""
    path = find_experiment(name_or_file)
    content = read_toml(path)
    with located(str(path)):
        file = _check(_ExperimentFile, content)
        plugins = load_plugins(_find_plugin(plugin, path.parent) for plugin in file.plugins)
    plugins += load_plugins(more_plugins)
    with located(f"{path}, [settings]"):
        check_settings(file.settings)
    blocks = []
    for number, table in enumerate(file.runs, 1):
        place = f"{path}, [[runs]] number {number}"
        with located(place):
            check_settings(table, besides="orders")
            orders = _check(_Orders, {"orders": table.pop("orders", file.orders)}).orders
            if not orders:
                raise InputError('There are no tasks to learn. Add a line such as orders = [["sst", "srl"]].')
        blocks.append(Block(place, file.settings | table, orders))
    tasks, used = {}, dict.fromkeys(name for block in blocks for order in block.orders for name in order)
    for name, table in file.tasks.items():
        with located(f"{path}, [tasks.{name}]"):
            if name not in used:
                raise InputError(f"No order has a task called {name!r}. {suggest(name, used)}")
            tasks[name] = _check(TaskTable, table)
    stream = Stream(split=file.split, blur=file.blur)
    return Experiment(path, blocks, tasks, plugins, file.guard, file.score_each_epoch, stream)


def check_settings(table: dict[str, Any], besides: str | None = None) -> None:
    known = [*Settings.model_fields, *filter(None, [besides])]
    for name, values in table.items():
        if name not in known:
            raise InputError(f"There is no setting {name!r}. {suggest(name, known)}")
        if values == []:
            raise InputError(f"{name} is an empty list. Give it a value, or leave it out.")
        if name != besides:
            for value in values if isinstance(values, list) else [values]:
                Settings().updated({name: value})


@contextmanager
def located(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from error


def _find_plugin(name: str, folder: Path) -> Path:
    """The file beside the experiment, or else in the bundle, so that a copy of a bundled experiment finds it."""
    return next((place / name for place in (folder, _BUNDLE) if (place / name).is_file()), folder / name)


def _check(model: type[_Checked], table: dict[str, Any]) -> _Checked:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and is the more useful thing to be told.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        moved = key in Settings.model_fields
        remedy = "Put it under [settings] or [[runs]]." if moved else suggest(key, model.model_fields)
        raise InputError(f"There is no key {key!r} here. {remedy}")
    if key == "runs":
        raise InputError('There is no table of runs. Add [[runs]], and under it a line such as method = "aqf-rq".')
    example = ' Write it as orders = [["sst", "srl"], ["srl", "sst"]].' if key == "orders" else ""
    raise InputError(f"{key} cannot hold {problem['input']!r}. {problem['msg'].replace('Input', 'It', 1)}.{example}")
