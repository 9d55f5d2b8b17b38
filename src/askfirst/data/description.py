"""The small TOML file that describes a task."""

from pathlib import Path
from typing import Any

from askfirst.basics.toml_files import read_toml
from askfirst.data.benchmarks import benchmark_named
from askfirst.data.files.opening import DataFile
from askfirst.data.files.text import TextFile
from askfirst.data.source import TaskOptions
from askfirst.errors import InputError, suggest

_PATHS = ("source", "dev", "test", "data_dir")
_KEYS = ("train", "source", "dev", *TaskOptions.model_fields)
_SWITCHES = [name for name, field in TaskOptions.model_fields.items() if field.annotation is bool]
_MAX_CHARACTERS = 100_000


def read_description(path: Path) -> dict[str, Any]:
    """The arguments of `load_task` that the file gives, with `train` as `source` and paths made absolute."""
    text = TextFile(DataFile(path), None)
    if len(text.read(_MAX_CHARACTERS + 1)) > _MAX_CHARACTERS:
        raise InputError(f"{path} is too long to describe a task. Keep the examples in a data file and name it here.")
    settings: dict[str, Any] = {}
    for key, value in read_toml(path, text.encoding).items():
        name = key.replace("-", "_")
        if name not in _KEYS:
            raise InputError(f"{path} has an unknown key, {key!r}. {suggest(name.lower(), _KEYS)}")
        texts = value if name == "context_column" and isinstance(value, list) else [value]
        if not all(isinstance(one, bool if name in _SWITCHES else str) for one in texts):
            raise InputError(f"In {path}, {key} must be {'true or false' if name in _SWITCHES else 'text in quotes'}.")
        name = "source" if name == "train" else name
        if name in settings:
            raise InputError(f"{path} gives {key!r} twice, under two names. Keep one.")
        settings[name] = value
    if "source" not in settings:
        raise InputError(f'{path} names no data. Add a line such as train = "tickets.csv".')
    if not benchmark_named(settings["source"]):
        settings.setdefault("name", path.stem)
    for name in _PATHS:
        if name in settings and not (name == "source" and benchmark_named(settings[name])):
            settings[name] = path.parent / Path(settings[name].replace("\\", "/")).expanduser()
    return settings
