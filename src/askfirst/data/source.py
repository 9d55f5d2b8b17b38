"""Where a task came from: enough to read it again, and none of its examples."""

from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, field_validator

from askfirst.basics.declaring import declare

HOLD_OUT_SEED = 0
Answers = Literal["labels", "text"]
_option = partial(declare, panel="Reading a data file")


class ReadOptions(BaseModel):
    """What the user settled about a file. Whatever is None is worked out from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    question: str | None = _option(None, "The question to ask of every row.")
    question_column: str | None = _option(None, "The column of questions.")
    context_column: str | tuple[str, ...] | None = _option(
        None, "The column of texts to read. Repeat it to join several."
    )
    answer_column: str | tuple[str, ...] | None = _option(
        None, "The column of answers or labels. Repeat it for a record's fields."
    )
    sheet: str | None = _option(None, "The sheet of a workbook.")
    encoding: str | None = _option(None, "The text encoding, such as cp1252.")
    separator: str | None = _option(None, "The character between columns.")
    no_header: bool = _option(False, "The first row is data. Columns are 1, 2 and so on.", flags=("--no-header",))
    no_quoting: bool = _option(False, "Quotation marks are text, as in many TSV files.", flags=("--no-quoting",))
    lists: Literal["set", "alternatives"] | None = _option(
        None, "What a list of answers is: set or alternatives. Default: by the column's name."
    )
    answers: Literal["labels", "text", "fields"] | None = _option(
        None, "What the answers are: labels, text or fields. Default: judged from them."
    )
    from_review: bool = False

    @property
    def told(self) -> Answers | None:
        """What the user has said of whether the answers are labels."""
        return None if self.answers == "fields" else self.answers

    @property
    def field_columns(self) -> tuple[str, ...]:
        """The columns that each hold one field of a record."""
        named = self.answer_column
        return named if isinstance(named, tuple) else (named,) if named and self.answers == "fields" else ()

    @property
    def named_columns(self) -> dict[str, str | tuple[str, ...]]:
        named = self.model_dump(include={"question_column", "context_column", "answer_column"}, exclude_none=True)
        return named | ({"answer_column": self.field_columns} if self.field_columns else {})

    @field_validator("context_column", "answer_column")
    @classmethod
    def _one_spelling(cls, given: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        return given if not isinstance(given, tuple) or len(given) > 1 else next(iter(given), None)


class TaskOptions(ReadOptions):
    """The keywords of `load_task`. They are keys of a TOML description too, and those with a help text are options."""

    name: str | None = _option(None, "The task's name. Default: the file's.")
    # In Python it may also be rows in memory.
    test: Path | Any = _option(None, "A file to score on. Default: a tenth of the rows, held out.")
    metric: str | None = _option(None, "em, nf1, dsem, rouge, set-f1 or field-f1. Default: chosen from the answers.")
    train_on_all: bool = _option(
        False, "Train on every row, and hold none out.", flags=("--no-hold-out", "--train-on-all")
    )
    hold_out: bool = True
    data_dir: Path | str | None = None

    @property
    def for_reading(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})


class ReadRules(NamedTuple):
    """Narrower ways to read a file, by which a task that was learned so keeps its answers and its test rows."""

    # Only `--lists set` makes a set, nothing is a record, and a list is never refused for what it looks like.
    plain_answers: bool = False
    # HTML stays as typed, only the first of a repeated column is read, a toss-up between columns is not refused, and
    # the tenth that is held out is exact, so a row may change sides in a longer file.
    earlier_reading: bool = False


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
    # See `ReadRules`.
    earlier_reading: bool = False
    # The files are a benchmark in LAMOL's form, so the published metric definitions apply.
    converted_benchmark: bool = False
    # The turns were put into dialogues by a second file, without which the test split cannot be scored the same way.
    needs_dialogues: bool = False
    checksums: dict[str, str] = {}

    @property
    def is_benchmark(self) -> bool:
        return self.benchmark is not None or self.converted_benchmark

    @property
    def rules(self) -> ReadRules:
        return ReadRules(plain_answers=not self.structured_answers, earlier_reading=self.earlier_reading)

    def checksum_of(self, path: Path) -> str | None:
        """A file's stored SHA-256, which is listed under its name, or its whole path if two files share a name."""
        return self.checksums.get(str(path)) or self.checksums.get(path.name)
