"""Teach one language model task after task without keeping the old tasks' data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from askfirst.errors import InputError, RetentionError

if TYPE_CHECKING:
    from askfirst.data import Example, Task, load_task
    from askfirst.learner import Learner

__all__ = ["Example", "InputError", "Learner", "RetentionError", "Task", "load_task"]
__version__: str


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading a file does not wait for torch."""
    if name == "__version__":
        return import_module("importlib.metadata").version("askfirst")
    if name not in __all__:
        raise AttributeError(f"module 'askfirst' has no attribute {name!r}")
    return getattr(import_module("askfirst.learner" if name == "Learner" else "askfirst.data"), name)
