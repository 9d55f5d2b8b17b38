"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FILES = "Reading a data file"
_HARDWARE = "Hardware"

Model = Annotated[Path, Argument(metavar="MODEL", help="A folder that askfirst owns.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
DataDir = Annotated[
    Path | None, Option(help="Read benchmarks from this folder and download nothing. Default: $ASKFIRST_DATA.")
]

Name = Annotated[str | None, Option(help="The task's name. Default: the file's.", rich_help_panel=_FILES)]
Question = Annotated[str | None, Option(help="The question to ask of every row.", rich_help_panel=_FILES)]
Test = Annotated[
    Path | None, Option(help="A file to score on. Default: a tenth of the rows, held out.", rich_help_panel=_FILES)
]
Metric = Annotated[
    str | None,
    Option(help="em, nf1, dsem, rouge, set-f1 or field-f1. Default: chosen from the answers.", rich_help_panel=_FILES),
]
QuestionColumn = Annotated[str | None, Option(help="The column of questions.", rich_help_panel=_FILES)]
ContextColumn = Annotated[
    list[str] | None, Option(help="The column of texts to read. Repeat it to join several.", rich_help_panel=_FILES)
]
AnswerColumn = Annotated[str | None, Option(help="The column of answers or labels.", rich_help_panel=_FILES)]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.", rich_help_panel=_FILES)]
Encoding = Annotated[str | None, Option(help="The text encoding, such as cp1252.", rich_help_panel=_FILES)]
Separator = Annotated[str | None, Option(help="The character between columns.", rich_help_panel=_FILES)]
# These switches are None when absent, so that a task's TOML file decides.
NoHeader = Annotated[
    bool | None,
    Option("--no-header", help="The first row is data. Columns are 1, 2 and so on.", rich_help_panel=_FILES),
]
NoQuoting = Annotated[
    bool | None, Option("--no-quoting", help="Quotation marks are text, as in many TSV files.", rich_help_panel=_FILES)
]
Lists = Annotated[
    str | None,
    Option(
        help="What a list of answers is: set or alternatives. Default: by the column's name.", rich_help_panel=_FILES
    ),
]
Answers = Annotated[
    str | None, Option(help="What the answers are: labels or text. Default: judged from them.", rich_help_panel=_FILES)
]
TrainOnAll = Annotated[
    bool | None,
    Option("--no-hold-out", "--train-on-all", help="Train on every row, and hold none out.", rich_help_panel=_FILES),
]

KeepBase = Annotated[
    str | None,
    Option(
        metavar="SHARE",
        help="The base's own texts replayed for each new example, to keep its skills. "
        "Default: 0.05 for chat under the default method, else 0.",
    ),
]
Shortcuts = Annotated[
    bool | None,
    Option(help="The default method's approximations, which save much of its time. Default: on.", show_default=False),
]

Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.", rich_help_panel=_HARDWARE)]
Precision = Annotated[
    str, Option(help="auto, fp32, bf16, fp16, or to answer on a CPU int8.", rich_help_panel=_HARDWARE)
]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Let the base model run code of its own.", rich_help_panel=_HARDWARE)
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file of yours that defines methods or metrics. Repeatable."),
]


def is_first_process() -> bool:
    """Under torchrun every process runs the command, and one speaks."""
    return os.environ.get("RANK", "0") == "0" or (os.environ.get("WORLD_SIZE") or "1") == "1"
