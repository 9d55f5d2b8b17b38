"""The errors that a user can act on. Each message gives the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, setting or folder cannot be used as given."""


class DivergedError(InputError):
    """Training broke down, so there is nothing worth resuming."""


class RetentionError(RuntimeError):
    """The forgetting guard refused a stage; the model is as it was before it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    known = list(known)
    near = get_close_matches(name, known, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Use one of: {', '.join(known)}."
