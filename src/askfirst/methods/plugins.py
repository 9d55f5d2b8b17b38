"""A researcher's own Python file, which registers recipes or metrics through `askfirst.extend`."""

import hashlib
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from askfirst.errors import InputError

_LOADED: dict[Path, str] = {}


def load_plugin(path: Path) -> str:
    """Run the file, unless it has not changed since it was last run, and return its SHA-256."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the plug-in {path}: {error.strerror}. Check the path.") from None
    sha = hashlib.sha256(source).hexdigest()
    name = f"askfirst_plugin_{sha[:16]}"
    if _LOADED.get(path.resolve()) != sha:
        # Dataclasses look their module up by name while the file runs.
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise InputError(_explain(path, error)) from error
        _LOADED[path.resolve()] = sha
    return sha


def load_plugins(paths: Iterable[Path] | None) -> tuple[str, ...]:
    return tuple(map(load_plugin, paths or ()))


def _explain(path: Path, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    place = f" at line {lines[-1]}" if lines else ""
    if isinstance(error, InputError):
        return f"The plug-in {path} failed{place}: {error}"
    return f"The plug-in {path} failed{place}: {type(error).__name__}: {error}. Correct the file and try again."
