"""Which commit of askfirst is running."""

import os
import subprocess
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]


def stated_commit() -> str | None:
    """The commit that the user names, for a copy of the source without a repository, such as one on a cluster."""
    return os.environ.get("ASKFIRST_COMMIT") or None


def current_commit() -> str | None:
    return stated_commit() or _checked_out()


@cache
def _checked_out() -> str | None:
    try:
        # An installed copy may lie inside some other project's repository, which does not track it.
        _git("ls-files", "--error-unmatch", "__init__.py")
        changed = _git("status", "--porcelain", "--untracked-files=no", ".")
        return _git("rev-parse", "--short=12", "HEAD") + ("+changes" if changed else "")
    except (OSError, subprocess.SubprocessError):
        return None


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=_PACKAGE, capture_output=True, text=True, check=True, timeout=30).stdout.strip()
