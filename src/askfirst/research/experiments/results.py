"""The files of a finished run: a small result, and beside it the predictions and a few samples to read."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TypeVar

from filelock import FileLock
from pydantic import BaseModel, Field

from askfirst.basics.hashing import hash_of
from askfirst.errors import InputError
from askfirst.records import StageRecord
from askfirst.records.settings import BOOKKEEPING, Settings
from askfirst.research.experiments.variants import variant_of
from askfirst.store import migrate
from askfirst.store.files import write_text, writing_to

FORMAT_VERSION = 1
Scores = dict[str, float | None]
Answers = dict[str, list[str]]


class _ResultFile(BaseModel):
    format_version: int = FORMAT_VERSION


_Content = TypeVar("_Content", bound=_ResultFile)


class Stream(BaseModel, frozen=True):
    """The split that was scored, and the share of each task's training data that went to the other stages."""

    split: str = "test"
    blur: float = 0.0

    def __str__(self) -> str:
        """Empty for the usual stream."""
        unusual = [f"{self.split} split"] * (self.split != "test") + [f"blurred by {self.blur:.0%}"] * bool(self.blur)
        return ", ".join(unusual)


class Run(_ResultFile):
    """The result of a run. It holds no example, no generated text and no path, so it is fit to be published.

    `rescored` has, for each further metric, the scores after each stage. `removed_settings` spells out any setting that
    an earlier release ran with and this one lacks.
    """

    settings: Settings
    order: list[str]
    stream: Stream = Stream()
    metrics: dict[str, str]
    commits: list[str] = []
    plugins: list[str] = []
    untrained: Scores = {}
    rescored: dict[str, list[Scores]] = {}
    removed_settings: str = ""
    stages: list[StageRecord] = Field(min_length=1)

    @property
    def name(self) -> str:
        return run_name([(stage.task, stage.settings) for stage in self.stages], self.stream, self.removed_settings)

    @property
    def examples_hash(self) -> str:
        """A short checksum of all the training examples."""
        return hash_of([stage.digests for stage in self.stages])[:8]


class StageAnswers(BaseModel):
    """Each task's answers, in the order of its test examples."""

    final: Answers
    epochs: list[Answers] = []


class Predictions(_ResultFile):
    """All of a run's answers. `tests` are the digests of the test examples that were answered."""

    tests: dict[str, str]
    untrained: Answers = {}
    stages: list[StageAnswers]


class Reading(BaseModel):
    """A sample that the model wrote. `when` says at which point of the run."""

    when: str
    task: str
    question: str
    context: str
    answer: str


class Samples(_ResultFile):
    samples: list[Reading] = []


_SUFFIXES: dict[type[_ResultFile], str] = {Run: ".run.json", Predictions: ".predictions.json", Samples: ".samples.json"}


def run_name(stages: Sequence[tuple[str, Settings]], stream: Stream, removed_settings: str = "") -> str:
    """A file name that says what was run, and differs wherever the settings do."""
    settings = stages[-1][1]
    each = [(task, portable(own).model_dump(exclude={*BOOKKEEPING, "revision"})) for task, own in stages]
    content = hash_of(each, stream.model_dump(), removed_settings)
    words = f"{variant_of(settings)._replace(other='')}_{' '.join(task for task, _ in stages)}".replace("γ=", "")
    readable = re.sub(r"[^\w.]+", "-", words, flags=re.ASCII)[:100]
    return f"{readable}_seed{settings.seed}_{content[:8]}"


def portable(settings: Settings) -> Settings:
    """The settings with any folder cut down to its name."""
    paths = {name: PurePath(getattr(settings, name)) for name in ("base", "encoder")}
    return settings.model_copy(update={name: path.name for name, path in paths.items() if path.is_absolute()})


def without_paths(stage: StageRecord) -> StageRecord:
    """The record with every path cut down to its last name."""
    checksums: dict[str, str] = {}
    for file, sha in stage.checksums.items():
        name = PurePath(file).name
        checksums[f"{name} ({len(checksums) + 1})" if name in checksums else name] = sha
    return stage.model_copy(update={"settings": portable(stage.settings), "checksums": checksums, "request": None})


def save(folder: Path, name: str, *contents: _ResultFile) -> None:
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # Workers that share a grid all write every run.
        with FileLock(folder / ".askfirst.lock"):
            for content in contents:
                text = content.model_dump_json(indent=None if isinstance(content, Predictions) else 1)
                write_text(folder / f"{name}{_SUFFIXES[type(content)]}", text + "\n")


def load(folder: Path, name: str, kind: type[_Content]) -> _Content | None:
    """One of a run's files, or None if there is no such file."""
    path = folder / f"{name}{_SUFFIXES[kind]}"
    try:
        content = json.loads(path.read_bytes())
        if (version := content["format_version"]) <= FORMAT_VERSION:
            return kind.model_validate(migrate.run(content) if kind is Run else content)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Delete it, and run its experiment again to restore it.") from None
    raise InputError(f"{path} was written by a newer askfirst (format {version}). Upgrade askfirst.")


def saved_names(folder: Path) -> dict[str, str]:
    """For each run in `folder`, by its name, the name that its files have. Releases may name one run differently."""
    names = {}
    for path in sorted(folder.glob(f"*{_SUFFIXES[Run]}")):
        saved = path.name.removesuffix(_SUFFIXES[Run])
        with suppress(InputError):
            if (run := load(folder, saved, Run)) and (run.name not in names or run.name == saved):
                names[run.name] = saved
    return names


def find_runs(folder: Path) -> list[tuple[Run, list[Reading]]]:
    """Every run at any depth below `folder`, with its samples if they were kept."""
    found = []
    for path in sorted(folder.rglob(f"*{_SUFFIXES[Run]}")):
        name = path.name.removesuffix(_SUFFIXES[Run])
        if run := load(path.parent, name, Run):
            found.append((run, (load(path.parent, name, Samples) or Samples()).samples))
    return found
