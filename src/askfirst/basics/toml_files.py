"""Reading TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from askfirst.errors import InputError


def read_toml(path: Path, encoding: str = "utf-8") -> dict[str, Any]:
    """The content of a TOML file: a task's, an experiment's, or one of settings."""
    try:
        return tomllib.loads(path.read_text(encoding).lstrip("\ufeff"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in {encoding}: {error}. Correct it.") from None
