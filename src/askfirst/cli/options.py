"""Options that several commands share."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel
from typer import Argument, Option

from askfirst.basics.declaring import declare
from askfirst.cli.option_groups import OptionGroup
from askfirst.data import TaskOptions

Model = Annotated[Path, Argument(metavar="MODEL", help="A folder that askfirst owns.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
DataDir = Annotated[
    Path | None, Option(help="Read benchmarks from this folder and download nothing. Default: $ASKFIRST_DATA.")
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file of yours that defines methods or metrics. Repeatable."),
]


_hardware = partial(declare, panel="Hardware")


class _HardwareOptions(BaseModel):
    device: str = _hardware("auto", "auto, cpu, cuda, cuda:N or mps.")
    precision: str = _hardware("auto", "auto, fp32, bf16, fp16, or to answer on a CPU int8.")
    trust_remote_code: bool = _hardware(
        False, "Let the base model run code of its own.", flags=("--trust-remote-code",)
    )


Given = dict[str, Any]
"""The values of a group's options, by name."""

hardware = partial(OptionGroup, _HardwareOptions, defaults=True)
Hardware = Annotated[Given, hardware()]
reading = partial(OptionGroup, TaskOptions)
Reading = Annotated[Given, reading()]


def is_first_process() -> bool:
    """Under torchrun every process runs the command, and one speaks."""
    return os.environ.get("RANK", "0") == "0" or (os.environ.get("WORLD_SIZE") or "1") == "1"
