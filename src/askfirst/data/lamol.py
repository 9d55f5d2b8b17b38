"""Benchmarks in the form that LAMOL, L2KD and AQF-RQ keep them: `<task>_to_squad-<split>-v2.0.json`."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from askfirst.data.benchmarks import benchmark_named
from askfirst.data.benchmarks.catalog import CATALOG
from askfirst.data.example import Example
from askfirst.data.files.json_files import document_at
from askfirst.data.files.shapes import squad_records
from askfirst.errors import InputError

_NAME = re.compile(r"(.+)_to_squad-(train|dev|test)-v2\.0\.json(\.gz)?")
DIALOGUE_FILE = "woz.en_answers.json"


@dataclass(frozen=True)
class LamolFile:
    path: Path
    task: str
    split: str

    @classmethod
    def at(cls, path: Path | None) -> "LamolFile | None":
        if path is not None and (match := _NAME.fullmatch(path.name)):
            return cls(path, benchmark_named(match[1]) or match[1], match[2])
        return None

    @property
    def metric(self) -> str | None:
        """The benchmark's metric, if it is a benchmark that we know."""
        return CATALOG[self.task].metric if self.task in CATALOG else None

    def sibling(self, split: str) -> Path | None:
        path = self.path.with_name(self.path.name.replace("_to_squad-train-", f"_to_squad-{split}-"))
        return path if self.split == "train" and path.is_file() else None


def in_dialogues(path: Path, examples: tuple[Example, ...]) -> tuple[Example, ...] | None:
    """WOZ test turns in dialogue order with their dialogues, or None if the file that says so is absent or differs.

    That file lists `[["<language>_<dialogue>_<turn>", answer]]` for the test questions in the order of their ids.
    """
    try:
        turns = [entry[0] for entry in document_at(path.with_name(DIALOGUE_FILE))]
        ids = [record["id"] for record in squad_records(str(path), document_at(path))]
        in_id_order = [examples[row] for row in sorted(range(len(ids)), key=ids.__getitem__)]
        placed = []
        for example, (turn, answer) in zip(in_id_order, turns, strict=True):
            if "".join(answer.lower().split()) != "".join(example.answer.lower().split()):
                return None
            dialogue, _, number = turn.rpartition("_")
            placed.append((dialogue, int(number), example))
    except (InputError, LookupError, TypeError, ValueError, AttributeError):
        return None
    placed.sort(key=lambda entry: entry[:2])
    return tuple(replace(example, group=dialogue) for dialogue, _, example in placed)
