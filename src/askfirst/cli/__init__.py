"""The command line: argument parsing and terminal output. Nothing is imported here that needs torch."""

import atexit
import gc
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from types import FrameType
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from askfirst.cli import (
    asking,
    changing,
    data,
    demo,
    evaluating,
    learning,
    models,
    options,
    research,
    reviewing,
    serving,
)
from askfirst.cli.display import say
from askfirst.cli.option_groups import with_groups_spelled_out
from askfirst.cli.streams import guarded_streams
from askfirst.errors import InputError, RetentionError
from askfirst.store.files import remedy_for


def _untyped(parameters: list[Any]) -> list[Any]:
    """Typer's help would show Python's types, as if a flag took a value or a repeatable option a list."""
    for option in (one for one in parameters if isinstance(one, TyperOption) and one.metavar is None):
        if option.is_flag or option.multiple:
            option.metavar = "" if option.is_flag else "<value>"
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _untyped(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _untyped(super().get_params(ctx))


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    data.inspect,
    learning.learn,
    asking.ask,
    evaluating.evaluate,
    reviewing.review,
    data.score,
    asking.replay,
    models.info,
    models.undo,
    changing.forget,
    changing.rename,
    changing.rebase,
    serving.serve,
    models.export,
    research.experiment,
    research.report,
):
    name = "eval" if command is evaluating.evaluate else command.__name__
    app.command(name, cls=_Command)(with_groups_spelled_out(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"askfirst {version('askfirst')}")
        raise typer.Exit


@app.callback()
def _askfirst(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Teach one language model task after task without keeping the old tasks' data."""


def main() -> None:
    """Exits with 0 on success, 2 for bad input, 3 when the forgetting guard refuses and 130 on an interrupt."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # Threads that spin while they wait gain little, and crawl when another program wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Importing torch makes a million objects that never die, and Python would look them over again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if not options.is_first_process():
        sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115 (open until the process ends)
    try:
        with _sigterm_as_interrupt(), guarded_streams():
            _check_arguments()
            app(prog_name="askfirst")
    except RetentionError as error:
        _fail(str(error), 3)
    except InputError as error:
        _fail(str(error), 2)
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"Cannot use {error.filename}: {error.strerror}. {remedy_for(error)}", 2)
    except (MemoryError, RuntimeError) as error:
        if "WORLD_SIZE" in os.environ and re.search("by peer|remote process exited|Broken pipe", str(error)):
            _fail("Another process has ended. The same command goes on from the last checkpoint.", 1)
        if not isinstance(error, MemoryError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        _fail("Out of memory. Try a lower --token-budget, --gradient-checkpointing, --lora or a smaller --base.", 2)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Let SIGTERM unwind the command as Ctrl-C does, and only then end the process."""
    received = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal received
        # `timeout` and some launchers send it twice, and the second must not cut the tidying short.
        if not received:
            received = True
            raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, handler if handler == signal.SIG_IGN else interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        if received:
            signal.raise_signal(signal.SIGTERM)
            # The first process of a container outlives that.
            sys.exit(128 + signal.SIGTERM)


def _check_arguments() -> None:
    for argument in sys.argv[1:]:
        # Python keeps bytes that are not text as lone surrogates, which no tokenizer or JSON file takes.
        if re.search("[\ud800-\udfff]", argument):
            raise InputError(f"The argument {argument!a} is not valid text. Convert it, or rename the file, to UTF-8.")


def _fail(message: str, status: int) -> NoReturn:
    where = "" if options.is_first_process() else f" in process {os.environ['RANK']}"
    with guarded_streams():
        say(f"Error{where}: {message}")
    sys.exit(status)
