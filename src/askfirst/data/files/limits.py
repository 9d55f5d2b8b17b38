"""Limits on what is read, far above real use, so that a wrong or hostile file is refused and not loaded."""

from askfirst.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_ROWS = 10_000_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_JSON_DEPTH = 100
MAX_EXPANSION = 200
# Repetitive rows compress very well, so any ratio is allowed up to this size.
FREE_EXPANSION_BYTES = 2**28


def check_size(name: str, size: int, *, packed: int, streaming: bool) -> None:
    """Refuse content of `size` bytes from a file of `packed` bytes, if it is too large or expands too much."""
    if size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{name} expands to more than the limit of {MAX_EXPANSION} times its size. "
            "If it is the right file, save it as plain CSV or JSON Lines."
        )
    if size > MAX_FILE_BYTES and not streaming:
        raise InputError(f"{name} holds more than the limit of {MAX_FILE_BYTES:,} bytes. Split it into smaller files.")


def check_rows(name: str, rows: int, *, streaming: bool) -> None:
    if rows > MAX_ROWS and not streaming:
        raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows or lines. Split it into smaller files.")
