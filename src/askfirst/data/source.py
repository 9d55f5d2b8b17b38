"""Where a task came from: enough to read it again, and none of its examples."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

HOLD_OUT_SEED = 0
Answers = Literal["labels", "text"]


class ReadOptions(BaseModel):
    """What the user settled about a file. Whatever is None is worked out from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    question: str | None = None
    question_column: str | None = None
    context_column: str | tuple[str, ...] | None = None
    answer_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    no_header: bool = False
    no_quoting: bool = False
    lists: Literal["set", "alternatives"] | None = None
    answers: Answers | None = None

    @property
    def named_columns(self) -> dict[str, str | tuple[str, ...]]:
        return self.model_dump(include={"question_column", "context_column", "answer_column"}, exclude_none=True)

    @field_validator("context_column")
    @classmethod
    def _one_spelling(cls, given: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        return given if not isinstance(given, tuple) or len(given) > 1 else next(iter(given), None)


class TaskSource(BaseModel):
    """A benchmark's name, or the absolute paths of a user's files with the options that read them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    benchmark: str | None = None
    data_dir: str | None = None
    path: str | None = None
    test_path: str | None = None
    options: ReadOptions = ReadOptions()
    # Set when the test split is a tenth of `path`; with neither this nor `test_path` it is all of `path`.
    hold_out_seed: int | None = None
    # That tenth is worked out again at each reading, and another one would hold rows that were trained on.
    held_out_digest: str | None = None
    # Every row of `path` was trained on, so there is no test split.
    trained_on_all: bool = False
    # The test answers were read as sets or records. Otherwise they are read again as plain text.
    structured_answers: bool = False
    # Read by format 1 or 2: HTML as typed, only the first of a repeated column, and a narrower rule for labels.
    earlier_reading: bool = True
    # The files are a benchmark in LAMOL's form, so the published metric definitions apply.
    converted_benchmark: bool = False
    # The turns were put into dialogues by a second file, without which the test split cannot be scored the same way.
    needs_dialogues: bool = False
    checksums: dict[str, str] = {}

    @property
    def is_benchmark(self) -> bool:
        return self.benchmark is not None or self.converted_benchmark

    def checksum_of(self, path: Path) -> str | None:
        """A file's stored SHA-256, which is listed under its name, or its whole path if two files share a name."""
        return self.checksums.get(str(path)) or self.checksums.get(path.name)
